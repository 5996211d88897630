//! gRPC for curl and browsers. A call in JSON or gRPC-Web becomes a gRPC call before it is routed, so it
//! takes the same route and the same way as any other, and its reply is turned back at the very end.

mod cors;
mod grpc_web;
mod json;
mod rebinding;
mod resolve;
mod upload;

use std::sync::Arc;

use http::{HeaderValue, Method, Response, Uri, Version, header, request::Parts};
use weft_client::call::{Call, Reply};
use weft_proto::Error;
use weft_wire::grpc;

pub(crate) use self::{
    cors::Cors,
    json::{Api, Paths},
    rebinding::is_local_cleartext,
};
use self::{cors::Permit, grpc_web::GrpcWeb, json::JsonCall, resolve::resolve};
use crate::{
    observe::Translation,
    routing::{Probe, Route, Table},
};

/// What is particular to a call that did not come as gRPC.
pub(crate) struct Web {
    dialect: Option<Dialect>,
    permit: Option<Permit>,
}

enum Dialect {
    GrpcWeb(GrpcWeb),
    Json(JsonCall),
    Preflight,
}

/// Finds the route of a call that is not gRPC, and gives it a gRPC call's head if it stands for one.
pub(crate) fn route(
    table: &Table,
    call: &mut Call,
    fears_rebinding: bool,
) -> (Result<Arc<Route>, Error>, Option<Box<Web>>) {
    let cors_of = |route: &Result<&Arc<Route>, Error>| {
        route.as_ref().map_or(table.cors.clone(), |route| route.cors.clone())
    };
    if let Some(method) = cors::preflight_method(&call.head) {
        let (route, dialect) = resolve(table, Probe::preflight(&call.head, &method));
        let cors = cors_of(&route);
        // A plain HTTP backend may have rules of its own.
        if cors.is_some() || dialect.is_some() || route.as_ref().is_ok_and(|route| !route.leads_to_http()) {
            let permit = cors.map(|cors| cors.permit(&call.head.headers));
            return (route.cloned(), Some(Box::new(Web { dialect: Some(Dialect::Preflight), permit })));
        }
    }
    let (route, dialect) = resolve(table, Probe::of(&call.head));
    let (permit, mut route) = (cors_of(&route).map(|cors| cors.permit(&call.head.headers)), route.cloned());
    let is_origin_listed = permit.as_ref().is_some_and(Permit::is_granted);
    if fears_rebinding && !is_origin_listed {
        route = route.and_then(|route| rebinding::check(&route, &call.head).map(|()| route));
    }
    match &dialect {
        Some(Dialect::GrpcWeb(web)) => become_grpc(call, web.content_type_for_backend()),
        Some(Dialect::Json(json)) => {
            route = route.and_then(|route| json::vet(&call.head, is_origin_listed).map(|()| route));
            let mut uri = std::mem::take(&mut call.head.uri).into_parts();
            uri.path_and_query = json.path().parse().ok();
            call.head.uri = Uri::from_parts(uri).unwrap_or_default();
            become_grpc(call, HeaderValue::from_static("application/grpc"));
            // The gateway reads and writes these messages itself.
            call.head.headers.remove("grpc-accept-encoding");
            call.head.headers.remove("grpc-encoding");
        }
        _ => {}
    }
    (route, (dialect.is_some() || permit.is_some()).then(|| Box::new(Web { dialect, permit })))
}

/// The route that a request would take, in whatever form it is meant.
pub(crate) fn find<'a>(table: &'a Table, head: &Parts) -> Result<&'a Arc<Route>, Error> {
    if grpc::is_grpc(&head.headers) { table.find(Probe::of(head)) } else { resolve(table, Probe::of(head)).0 }
}

fn become_grpc(call: &mut Call, content_type: HeaderValue) {
    let length = call.head.headers.remove(header::CONTENT_LENGTH);
    call.head.extensions.insert(upload::Length(length.and_then(|length| length.to_str().ok()?.parse().ok())));
    for name in [header::ACCEPT_ENCODING, header::EXPECT] {
        call.head.headers.remove(name);
    }
    call.head.headers.insert(header::CONTENT_TYPE, content_type);
    call.head.headers.insert(header::TE, HeaderValue::from_static("trailers"));
    (call.head.method, call.head.version, call.is_grpc) = (Method::POST, Version::HTTP_2, true);
}

impl Web {
    /// The answer to a browser that only asks whether it may call. It needs no token, and uses no quota.
    pub(crate) fn preflight(&self, call: &Call) -> Option<Response<Reply>> {
        matches!(self.dialect, Some(Dialect::Preflight))
            .then(|| cors::answer_preflight(self.permit.as_ref(), call))
    }

    /// Gives the call a gRPC body. It comes after authentication and quotas, since it is costly.
    pub(crate) async fn translate_request(&self, call: &mut Call) -> Result<(), Error> {
        match &self.dialect {
            Some(Dialect::GrpcWeb(web)) => web.translate_request(call).await,
            Some(Dialect::Json(json)) => json.translate_request(call).await,
            _ => Ok(()),
        }
    }

    pub(crate) async fn translate_reply(
        &self,
        call: &mut Call,
        response: Response<Reply>,
        translation: Option<Translation>,
    ) -> Response<Reply> {
        let mut response = match &self.dialect {
            Some(Dialect::GrpcWeb(web)) => web.translate_reply(response),
            Some(Dialect::Json(json)) => json.translate_reply(call, response, translation).await,
            _ => response,
        };
        self.permit.iter().for_each(|permit| permit.mark(response.headers_mut()));
        response
    }

    pub(crate) fn is_json(&self) -> bool {
        matches!(self.dialect, Some(Dialect::Json(_)))
    }
}
