//! Turns an error of Weft's own into a reply in the caller's protocol.

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode, header};
use weft_proto::Error;

use crate::{Body, request_id};

/// A trailers-only reply for a gRPC caller, and `{"code", "message", "requestId"}` for any other.
pub fn refusal(error: &Error, is_grpc: bool, id: &HeaderValue) -> Response<Body> {
    let id_text = request_id::text(id);
    let mut response = if is_grpc {
        error.to_status(id_text).into_http()
    } else {
        let json =
            serde_json::json!({"code": error.kind.code(), "message": error.message, "requestId": id_text});
        let mut response = Response::new(Bytes::from(json.to_string()).into());
        *response.status_mut() = StatusCode::from_u16(error.kind.http_status()).unwrap_or_default();
        response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if response.status() == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    };
    if let Some(wait) = error.retry_after {
        let seconds = wait.as_secs() + u64::from(wait.subsec_nanos() > 0);
        response.headers_mut().insert(header::RETRY_AFTER, seconds.into());
    }
    response.headers_mut().insert(&request_id::HEADER, id.clone());
    response
}
