//! Passes end users' calls on to the user service, on the gateway's own channel to the mesh.

use std::{
    net::IpAddr,
    sync::{Arc, LazyLock},
    time::Duration,
};

use http::{HeaderValue, Request, Response, header};
use http_body_util::{BodyExt, Full, Limited};
use tokio::time;
use tonic::{Code, Status};
use tower::ServiceExt;
use weft_client::{
    Control,
    call::{Call, Reply},
    schema::Schema,
};
use weft_proto::{Error, ErrorKind, relay};
use weft_wire::{Body, request_id};

pub(crate) const SERVICE: &str = "weft.user.v1.UserService";
const PREFIX: &str = "/weft.user.v1.UserService/";
/// Of the paths in its `google.api.http` options.
pub(crate) const HTTP_PREFIX: &str = "/weft/v1/";
const MAX_REQUEST_BYTES: usize = 16 << 10;
const UPLOAD_TIME: Duration = Duration::from_secs(10);
/// A login can wait long for its turn at hashing.
const REPLY_TIME: Duration = Duration::from_secs(120);

pub(crate) static SCHEMA: LazyLock<Arc<Schema>> = LazyLock::new(|| {
    let all = Schema::of_sets(&[weft_proto::DESCRIPTORS]).unwrap_or_default();
    Arc::new(Schema::new(all.files, |service| service == SERVICE))
});

pub(crate) struct UserRelay {
    pub(crate) control: Control,
    pub(crate) is_on_loopback: bool,
}

pub(crate) fn is_for_users(path: &str) -> bool {
    path.strip_prefix(PREFIX)
        .is_some_and(|method| !method.is_empty() && method.bytes().all(|byte| byte.is_ascii_alphabetic()))
}

impl UserRelay {
    /// The request is built anew, so that nothing of the caller's rides on the gateway's token.
    pub(crate) async fn answer(&self, call: &mut Call, origin: IpAddr) -> Result<Response<Reply>, Error> {
        if !call.is_grpc {
            return Err(ErrorKind::NotGrpc.because("the user service takes gRPC, gRPC-Web and JSON"));
        }
        let upload = call.replace_body(Body::default());
        // Whole, so that a slow caller holds nothing on the channel.
        let body = time::timeout(UPLOAD_TIME, Limited::new(upload, MAX_REQUEST_BYTES).collect())
            .await
            .ok()
            .and_then(Result::ok);
        let body = body.ok_or_else(|| {
            ErrorKind::BadRequest.because("the request has more than 16 KiB, or did not arrive in 10 s")
        })?;

        let mut request = Request::post(call.head.uri.path())
            .version(http::Version::HTTP_2)
            .header(header::CONTENT_TYPE, "application/grpc")
            .header(header::TE, "trailers")
            .header(&request_id::HEADER, call.id.clone())
            .header(relay::ORIGIN, origin.to_string());
        if let Some(mut login) = call.head.headers.remove(header::AUTHORIZATION) {
            login.set_sensitive(true);
            request = request.header(relay::AUTHORIZATION, login);
        }
        if let Some(parent) = call.trace {
            request = request.header(&weft_wire::trace::PARENT, parent.header());
        }
        if !self.is_on_loopback {
            request = request.header(relay::EXPOSED, HeaderValue::from_static("1"));
        }
        let request = request.body(tonic::body::Body::new(Full::new(body.to_bytes())));
        let request = request.map_err(|error| ErrorKind::MalformedCall.because(error.to_string()))?;
        let answered = time::timeout(REPLY_TIME, self.control.clone().oneshot(request)).await;
        let Ok(response) =
            answered.map_err(|_| ErrorKind::TimedOut.because("the user service does not answer"))?;
        match Status::from_header_map(response.headers()).filter(|status| status.code() != Code::Ok) {
            Some(status) => Err(Error::from(&status)),
            None => Ok(response.map(|body| Reply::complete(Body::new(body), Code::Ok))),
        }
    }
}
