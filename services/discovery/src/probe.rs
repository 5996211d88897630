//! One health check of one instance.

use http::Request;
use tonic::Code;
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};
use tower::ServiceExt;
use weft_client::Channel;
use weft_proto::discovery::{CheckKind, HealthCheck};
use weft_wire::Body;

const MAX_REASON_CHARS: usize = 200;

/// The error says why the instance is not healthy.
pub(crate) async fn probe(channel: &Channel, check: &HealthCheck) -> Result<(), String> {
    let verdict = match check.kind() {
        CheckKind::Http => over_http(channel, &check.http_path).await,
        _ => over_grpc(channel, &check.grpc_service).await,
    };
    // The reason can quote the instance, and ends up in tables and logs.
    verdict.map_err(|reason| reason.chars().filter(|c| !c.is_control()).take(MAX_REASON_CHARS).collect())
}

async fn over_grpc(channel: &Channel, service: &str) -> Result<(), String> {
    let request = HealthCheckRequest { service: service.to_owned() };
    match HealthClient::new(channel.clone()).check(request).await.map(|reply| reply.get_ref().status()) {
        Ok(ServingStatus::Serving) => Ok(()),
        Ok(status) => Err(format!("its health service says {}", status.as_str_name())),
        Err(status) => match status.code() {
            // It has no health service, guards it, or is busy. In each case it answers.
            Code::Unimplemented
            | Code::Unauthenticated
            | Code::PermissionDenied
            | Code::ResourceExhausted => Ok(()),
            Code::NotFound if service.is_empty() => Ok(()),
            Code::NotFound => Err(format!("its health service does not know {service}")),
            _ => Err(status.message().to_owned()),
        },
    }
}

async fn over_http(channel: &Channel, path: &str) -> Result<(), String> {
    let request = Request::get(path).body(Body::default()).map_err(|error| error.to_string())?;
    let Ok(response) = channel.clone().oneshot(request).await;
    match (response.extensions().get::<weft_proto::Error>(), response.status()) {
        (Some(error), _) => Err(error.to_string()),
        (None, status) if status.is_success() || status.is_redirection() => Ok(()),
        (None, status) => Err(format!("GET {path} answered {status}")),
    }
}
