//! `POST /api/SERVICE/METHOD`: turns JSON into the gRPC call that the command line makes, as the same caller.

use std::time::Duration;

use axum::{
    extract::Request,
    response::{IntoResponse, Response},
    routing::post,
};
use bytes::Bytes;
use http::header::{AUTHORIZATION, CACHE_CONTROL, CONTENT_TYPE, TE, X_CONTENT_TYPE_OPTIONS};
use http_body_util::{BodyExt, Full};
use prost_reflect::{DynamicMessage, MethodDescriptor, Value};
use tokio::time;
use tonic::{Code, Status};
use tower::ServiceExt;
use weft_client::Control;
use weft_proto::{Error, ErrorKind};
use weft_server::control::{Access, Services, is_cross_site};
use weft_wire::{grpc, request_id};

use crate::json;

const MAX_REQUEST_BYTES: usize = 1 << 20;
const CALL_TIME: Duration = Duration::from_secs(30);

/// None of these gives a secret away.
const METHODS: &[(&str, &[&str])] = &[
    ("weft.admin.v1.AdminService", &["GetOwnToken"]),
    (
        "weft.admin.v1.MonitorService",
        &[
            "ListNodes",
            "ListMeshRoutes",
            "ListTraffic",
            "GetTraffic",
            "ListGuards",
            "ListFailures",
            "ListEvents",
        ],
    ),
    (
        "weft.discovery.v1.DiscoveryService",
        &["ListServices", "ListInstances", "SetOutOfService", "ForceBreaker", "ListForcedBreakers"],
    ),
    (
        "weft.config.v1.ConfigService",
        &[
            "ListApplications",
            "GetConfig",
            "GetStatus",
            "ListWatchers",
            "ListVersions",
            "Diff",
            "Rollback",
            "ListCommits",
            "PinCommit",
            "Unpin",
        ],
    ),
    ("weft.queue.v1.DelayQueueService", &["Stats", "ListDead", "RequeueDead"]),
];

/// Adds the console's API. It calls `local` where that has the service, and otherwise `remote`, which must add no token.
pub fn serve_api(mut services: Services, local: &Services, remote: Option<&Control>) -> Services {
    for &(service, methods) in METHODS {
        let channel =
            if local.names().contains(&service) { Some(local.unguarded()) } else { remote.cloned() };
        for &method in methods {
            let channel = channel.clone();
            let handler = async move |request: Request| {
                let reply = time::timeout(CALL_TIME, relay(service, method, channel, request)).await;
                reply
                    .unwrap_or_else(|_| Err(ErrorKind::TimedOut.because("the mesh does not answer")))
                    .unwrap_or_else(refusal)
            };
            services = services.http(&format!("/api/{service}/{method}"), Access::ADMIN, post(handler));
        }
    }
    services
}

/// The port writes it out.
fn refusal(error: Error) -> Response {
    let mut response = Response::default();
    response.extensions_mut().insert(error);
    response
}

async fn relay(
    service: &str,
    method: &str,
    channel: Option<Control>,
    request: Request,
) -> Result<Response, Error> {
    check_is_from_console(&request)?;
    let channel = channel.ok_or_else(|| {
        ErrorKind::NoRoute.because(format!(
            "this process does not run {service}: start it with --mesh naming one that does"
        ))
    })?;
    let method = json::POOL
        .get_service_by_name(service)
        .and_then(|service| service.methods().find(|own| own.name() == method));
    let method = method.ok_or_else(|| ErrorKind::Internal.because("the method is not in the API"))?;

    let (head, body) = request.into_parts();
    let body = axum::body::to_bytes(body, MAX_REQUEST_BYTES).await;
    let message =
        read(&method, &body.map_err(|_| ErrorKind::TooLarge.because("a request has at most 1 MiB"))?)?;
    let mut call = http::Request::post(format!("/{service}/{}", method.name()))
        .version(http::Version::HTTP_2)
        .header(CONTENT_TYPE, "application/grpc")
        .header(TE, "trailers")
        .body(tonic::body::Body::new(Full::new(message)))
        .map_err(|error| ErrorKind::Internal.because(error.to_string()))?;
    for name in [&AUTHORIZATION, &request_id::HEADER] {
        call.headers_mut().extend(head.headers.get(name).map(|value| (name.clone(), value.clone())));
    }
    // They say who is calling.
    *call.extensions_mut() = head.extensions;

    let reply = DynamicMessage::decode(method.output(), unary(channel, call).await?);
    let reply = reply.map_err(|error| ErrorKind::Internal.because(error.to_string()))?;
    let headers = [
        (CONTENT_TYPE, "application/json"),
        (CACHE_CONTROL, "no-store"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    Ok((headers, json::of_dynamic(&reply).to_string()).into_response())
}

fn check_is_from_console(request: &Request) -> Result<(), Error> {
    if is_cross_site(request.uri(), request.headers()) {
        return Err(ErrorKind::Forbidden.because("this port does not answer pages from other sites"));
    }
    // A form cannot send this type, and a script of another site must ask first, and gets no leave.
    match request.headers().get(CONTENT_TYPE) {
        Some(kind) if kind.as_bytes().starts_with(b"application/json") => Ok(()),
        _ => Err(ErrorKind::NotGrpc.because("the console's API takes application/json")),
    }
}

/// The request as a gRPC message.
fn read(method: &MethodDescriptor, json: &[u8]) -> Result<Bytes, Error> {
    let mut reader = serde_json::Deserializer::from_slice(json);
    let message = DynamicMessage::deserialize(method.input(), &mut reader)
        .and_then(|message| reader.end().map(|()| message));
    let mut message = message.map_err(|error| ErrorKind::BadRequest.because(error.to_string()))?;
    // Only the methods that could show one have this field.
    let _ = message.try_set_field_by_name("hide_secrets", Value::Bool(true));
    let mut framed = Vec::new();
    grpc::put_message(&mut framed, &message);
    Ok(framed.into())
}

async fn unary(channel: Control, call: http::Request<tonic::body::Body>) -> Result<Bytes, Error> {
    let Ok(response) = channel.oneshot(call).await;
    let (head, body) = response.into_parts();
    let body = body
        .collect()
        .await
        .map_err(|status| ErrorKind::BackendFailed.because(status.message().to_owned()))?;
    match Status::from_header_map(body.trailers().unwrap_or(&head.headers)) {
        Some(status) if status.code() == Code::Ok => {
            let message = body.to_bytes();
            Ok(message.slice(grpc::PREFIX_BYTES.min(message.len())..))
        }
        Some(status) => Err(Error::from(&status)),
        None => Err(ErrorKind::BackendFailed.because("the reply has no gRPC status")),
    }
}
