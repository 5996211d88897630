//! The whole `weft` command with a stage of its own: `cargo run --example stage -- up --demo`.

use std::{process::ExitCode, sync::Arc};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{HeaderValue, Response, StatusCode};
use weft_client::call::{Call, Reply};
use weft_gateway::{Identity, Next, Stage};
use weft_proto::{Error, ErrorKind};

struct Doorman;

impl Stage for Doorman {
    /// A real stage would check a credential here, rather than believe a header.
    fn before(&self, call: &mut Call) -> Result<(), Error> {
        let header = |name| call.head.headers.get(name).and_then(|value| value.to_str().ok());
        let Some(user) = header("x-demo-user").map(str::to_owned) else { return Ok(()) };
        if user == "mallory" {
            return Err(ErrorKind::Forbidden.because("this user may not come in"));
        }
        let roles = header("x-demo-roles")
            .into_iter()
            .flat_map(|roles| roles.split(','))
            .map(|role| role.trim().to_owned())
            .collect();
        call.head.extensions.insert(Identity { user, roles });
        Ok(())
    }

    fn around<'a>(&'a self, call: &'a mut Call, next: Next<'a>) -> BoxFuture<'a, Response<Reply>> {
        Box::pin(async move {
            let started = call.started;
            let mut response = next.run(call).await;
            response.headers_mut().insert("x-took-ms", (started.elapsed().as_millis() as u64).into());
            response
        })
    }

    fn on_error(&self, call: &Call, error: &Error) -> Option<Response<Reply>> {
        let page = || Reply::complete(Bytes::from_static(b"Nothing here").into(), error.grpc_code);
        let is_lost_visitor = error.kind == ErrorKind::NoRoute && !call.is_grpc;
        is_lost_visitor.then(|| {
            Response::builder()
                .status(StatusCode::NOT_FOUND)
                .header("content-type", "text/plain")
                .body(page())
                .ok()
        })?
    }

    fn after(&self, _: &Call, response: &mut Response<Reply>) {
        response.headers_mut().insert("x-served-by", HeaderValue::from_static("weft"));
    }
}

fn main() -> ExitCode {
    weft_mesh::main_with(vec![Arc::new(Doorman)])
}
