//! `weft routes`.

use clap::Args;
use weft_proto::{
    ErrorKind,
    admin::{gateway_service_client::GatewayServiceClient, monitor_service_client::MonitorServiceClient, *},
};

use super::{PAGE_SIZE, Refused, Remote, instance::key_value};
use crate::output::{json_of, list, tell};

#[derive(Args)]
pub(super) struct Routes {
    /// Explain which route a call to this path would take, such as /shop.Orders/Get
    path: Option<String>,
    /// The call's host
    #[arg(long, default_value = "localhost", requires = "path")]
    host: String,
    /// The call's HTTP method
    #[arg(long, default_value = "POST", requires = "path")]
    method: String,
    /// A header of the call
    #[arg(long, value_name = "NAME=VALUE", value_parser = key_value, requires = "path")]
    header: Vec<(String, String)>,
}

impl Routes {
    pub(super) async fn run(self, remote: &Remote) -> anyhow::Result<()> {
        let mut gateway = GatewayServiceClient::new(remote.connect()?.control());
        let Some(path) = self.path else {
            let routes = remote.pages(async |page_token| {
                let page =
                    gateway.list_routes(ListRoutesRequest { page_size: PAGE_SIZE, page_token }).await?;
                Ok(page.map(|page| (page.routes, page.next_page_token)))
            });
            let routes = match routes.await {
                Err(error) if Refused::kind_of(&error) == Some(ErrorKind::NoRoute) => reported(remote).await,
                routes => routes,
            };
            list(["ROUTE", "MATCH", "TO"], routes?, |route| {
                [route.name, route.matches, route.destination + if route.learned { " (learned)" } else { "" }]
            });
            return Ok(());
        };
        let request = ExplainRouteRequest {
            path,
            host: self.host,
            method: self.method,
            headers: self.header.into_iter().collect(),
        };
        let explained = remote.ask(gateway.explain_route(request)).await?;
        let mut text = explained.route.as_ref().map_or("No route".to_owned(), |route| {
            format!("Route: {}\n  {} goes to {}", route.name, route.matches, route.destination)
        });
        text.extend(explained.notes.iter().map(|note| format!("\n  {note}")));
        tell(text, || json_of(&explained));
        Ok(())
    }
}

/// For a mesh whose gateways run elsewhere.
async fn reported(remote: &Remote) -> anyhow::Result<Vec<Route>> {
    let mut monitor = MonitorServiceClient::new(remote.connect()?.control());
    let pages = remote.pages(async |page_token| {
        let request = ListMeshRoutesRequest { page_size: PAGE_SIZE, page_token, ..Default::default() };
        let page = monitor.list_mesh_routes(request).await?;
        Ok(page.map(|page| {
            (page.routes.into_iter().filter_map(|listed| listed.route).collect(), page.next_page_token)
        }))
    });
    pages.await
}
