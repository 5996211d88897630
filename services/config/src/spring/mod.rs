//! Spring Cloud Config's HTTP API, under `/config`.

mod actions;
#[cfg(test)]
pub(crate) mod fuzz;
mod refresh;
pub(crate) mod render;
mod route;

use std::sync::Arc;

use axum::{
    extract::Request,
    response::{IntoResponse, Response},
    routing::{MethodRouter, any},
};
use http::{HeaderMap, Method, header};
use weft_proto::{Error, ErrorKind, admin::TokenKind};
use weft_server::control::Caller;

pub(crate) use self::refresh::Refresher;
use self::route::Route;
use crate::{
    catalog::Catalog,
    format::Format,
    query::Asked,
    reply::{Read, Shape},
};

pub(crate) const PREFIX: &str = "config";
const STALE: &str = "x-weft-stale";
const JSON: &str = "application/json";
const JSON_WITH_ORIGINS: &str = "application/vnd.spring-cloud.config-server.v2+json";
const TEXT: &str = "text/plain;charset=UTF-8";
const BYTES: &str = "application/octet-stream";

pub(crate) fn handler(catalog: Arc<Catalog>) -> MethodRouter {
    any(async move |request: Request| {
        answer(&catalog, request).await.unwrap_or_else(|error| {
            let mut refusal = Response::default();
            refusal.extensions_mut().insert(error);
            refusal
        })
    })
}

fn has(headers: &HeaderMap, name: header::HeaderName, media_type: &str) -> bool {
    headers
        .get_all(name)
        .iter()
        .flat_map(|value| value.to_str())
        .any(|value| value.to_ascii_lowercase().contains(media_type))
}

fn reply(content_type: &'static str, body: impl Into<axum::body::Body>) -> Response {
    // Replies hold secrets, and text that a browser must not take for a page.
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (headers, body.into()).into_response()
}

async fn answer(catalog: &Catalog, request: Request) -> Result<Response, Error> {
    let (mut head, body) = request.into_parts();
    let caller = head
        .extensions
        .remove::<Caller>()
        .ok_or_else(|| ErrorKind::Internal.because("the request passed no access check"))?;
    let segments = route::segments(&head.uri.path()[PREFIX.len() + 2..])?;
    let segments: Vec<&str> = segments.iter().map(|segment| &**segment).collect();
    let is_reader = caller.identity.as_ref().is_some_and(|identity| identity.kind == TokenKind::Reader);
    let refuse = |error| Ok(actions::refusal(&error, &head.headers));
    match (&head.method, &segments[..]) {
        (&Method::POST, ["monitor"]) => Box::pin(actions::monitor(catalog, &head.headers, body)).await,
        _ if is_reader => Err(ErrorKind::Forbidden.because("a reader's token reads no config")),
        (&Method::POST, [action @ ("encrypt" | "decrypt"), rest @ ..]) if rest.len() <= 2 => {
            Box::pin(actions::cipher(catalog, &caller, action, rest.first().copied(), &head.headers, body))
                .await
                .or_else(refuse)
        }
        (&Method::GET | &Method::HEAD, ["encrypt", "status"]) => actions::status(catalog).or_else(refuse),
        (&Method::GET | &Method::HEAD, _) => {
            let route = Route::parse(&segments, head.uri.query().unwrap_or_default())?;
            get(catalog, &caller, route, &head.headers).await
        }
        _ => Err(route::unknown()),
    }
}

async fn get(
    catalog: &Catalog,
    caller: &Caller,
    route: Route<'_>,
    headers: &HeaderMap,
) -> Result<Response, Error> {
    let Route { application, profiles, label, mut shape, mut keep_placeholders } = route;
    let content_type = match &mut shape {
        Shape::Environment { with_origins } => {
            *with_origins = has(headers, header::ACCEPT, JSON_WITH_ORIGINS);
            if *with_origins { JSON_WITH_ORIGINS } else { JSON }
        }
        Shape::File(_) if has(headers, header::ACCEPT, BYTES) => {
            keep_placeholders = true;
            BYTES
        }
        Shape::Merged(Format::Json) => JSON,
        _ => TEXT,
    };
    let asked = Asked::by(caller, application.into(), profiles.into(), label.into());
    let read = Read { asked, shape, keep_encrypted: false, keep_placeholders };
    let body = catalog.read(&read).await?.body.clone();
    if matches!(read.shape, Shape::Environment { .. }) && catalog.owners.settings.refresh_spring {
        refresh::remember(&catalog.owners.records, &read.asked);
    }
    let is_binary = matches!(read.shape, Shape::File(_)) && str::from_utf8(&body).is_err();
    let stale = catalog.is_stale().then_some([(STALE, "true")]);
    Ok((stale, reply(if is_binary { BYTES } else { content_type }, body)).into_response())
}
