//! Answers a call whose service has failed, before any of the reply has reached the caller.

use std::sync::Arc;

use http::{HeaderName, HeaderValue, Response};
use weft_client::call::{Call, Reply, Upstream};
use weft_proto::{Error, ErrorKind};
use weft_wire::grpc::CODE_NAMES;

use crate::{fixed_reply::FixedReply, routing::Route};

static MARK: HeaderName = HeaderName::from_static("x-weft-fallback");

pub(crate) enum Fallback {
    Service(Arc<Upstream>),
    Reply(Box<FixedReply>),
}

/// Marks a reply, for the metrics.
#[derive(Clone)]
pub(crate) struct FellBack;

/// Names the failure, if it is one that a fallback is for.
pub(crate) fn cause(result: &Result<Response<Reply>, Error>, call: &Call) -> Option<&'static str> {
    use ErrorKind::{BackendFailed, BreakerOpen, NoInstance, OutOfCapacity, TimedOut};
    let cause = match result {
        Ok(response) => response.body().failure().map(|code| CODE_NAMES[code as usize]),
        Err(error) => {
            matches!(error.kind, BackendFailed | BreakerOpen | NoInstance | OutOfCapacity | TimedOut)
                .then(|| error.kind.code())
        }
    };
    cause.filter(|_| call.has_time())
}

impl Fallback {
    /// Nothing if it cannot help. The caller then gets the first failure.
    pub(crate) async fn answer(
        &self,
        route: &Route,
        failed: &Upstream,
        call: &mut Call,
        cause: &'static str,
    ) -> Option<Response<Reply>> {
        let mut response = match self {
            Self::Reply(reply) => reply.answer(call, route.schema_of(call.grpc_method())).ok()?,
            Self::Service(service) => {
                let is_safe = call.is_unsent() || call.is_replayable() && failed.is_idempotent(call);
                call.restart_clock();
                is_safe
                    .then(|| service.send(call))?
                    .await
                    .ok()
                    .filter(|response| response.body().failure().is_none())?
            }
        };
        response.headers_mut().insert(&MARK, HeaderValue::from_static(cause));
        response.extensions_mut().insert(FellBack);
        Some(response)
    }
}
