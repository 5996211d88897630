//! `GatewayService`: shows the routes, for `weft routes`.

use std::sync::Arc;

use arc_swap::ArcSwap;
use tonic::{Request, Response, Status};
use weft_proto::{
    ErrorKind,
    admin::{gateway_service_server::GatewayService, *},
    page_at,
};
use weft_server::control::Access;

use crate::{
    routing::{Table, normalize},
    web,
};

pub(crate) const RULES: &[(&str, Access)] = &[("ListRoutes", Access::ADMIN), ("ExplainRoute", Access::ADMIN)];

pub(crate) struct Inspector(pub(crate) Arc<ArcSwap<Table>>);

#[tonic::async_trait]
impl GatewayService for Inspector {
    async fn list_routes(
        &self,
        request: Request<ListRoutesRequest>,
    ) -> Result<Response<ListRoutesResponse>, Status> {
        let (request, table) = (request.get_ref(), self.0.load());
        let (routes, next_page_token) =
            page_at(table.summaries().cloned(), request.page_size, &request.page_token)?;
        Ok(Response::new(ListRoutesResponse { routes, next_page_token }))
    }

    async fn explain_route(
        &self,
        request: Request<ExplainRouteRequest>,
    ) -> Result<Response<ExplainRouteResponse>, Status> {
        let ExplainRouteRequest { path, host, method, headers } = request.into_inner();
        let host = if host.is_empty() { "localhost" } else { &host };
        let method = if method.is_empty() { "POST".to_owned() } else { method.to_ascii_uppercase() };
        let call = http::Request::builder()
            .method(&*method)
            .uri(format!("http://{host}/{}", path.strip_prefix('/').unwrap_or(&path)));
        let call =
            headers.iter().take(1000).fold(call, |call, (name, value)| call.header(name, value)).body(());
        let (mut head, ()) =
            call.map_err(|error| ErrorKind::BadRequest.because(format!("not a call: {error}")))?.into_parts();

        let table = self.0.load();
        let found = normalize(&mut head.uri).and_then(|()| web::find(&table, &head));
        let mut notes = table.passed_over(&head);
        let route = found.map_err(|error| notes.push(format!("{error} ({})", error.kind.code()))).ok();
        Ok(Response::new(ExplainRouteResponse { route: route.map(|route| route.summary.clone()), notes }))
    }
}
