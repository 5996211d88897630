//! What is kept of one attempt: a count for its service's version, and a span if the call is traced.

use std::{ops::Deref, sync::Arc, time::Duration};

use tokio::time::Instant;
use tonic::Code;
use tracing::{Span, field::Empty};
use weft_proto::clip;
use weft_resilience::Vitals;
use weft_wire::trace;

use super::{Call, Ending, Meter, Tally};
use crate::transport::Endpoint;

/// An endpoint as an instance of one service.
#[derive(Clone)]
pub struct Backend(Arc<(Endpoint, Option<Arc<Meter>>)>);

/// An attempt that has not ended. If it is dropped so, it has timed out or been cancelled.
pub(crate) struct Record {
    tally: Option<Arc<Tally>>,
    span: Option<Box<Span>>,
    started: Instant,
    overdue: Option<Instant>,
}

impl Backend {
    pub(super) fn new(endpoint: Endpoint, meter: Option<Arc<Meter>>) -> Self {
        Self(Arc::new((endpoint, meter)))
    }

    /// Its service, where attempts are counted.
    pub fn service(&self) -> Option<&Arc<str>> {
        self.0.1.as_ref().map(|meter| &meter.service)
    }
}

impl Deref for Backend {
    type Target = Endpoint;

    fn deref(&self) -> &Endpoint {
        &self.0.0
    }
}

impl AsRef<Vitals> for Backend {
    fn as_ref(&self) -> &Vitals {
        self.0.0.as_ref()
    }
}

impl PartialEq for Backend {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Record {
    pub(super) fn begin(backend: &Backend, service: &str, limit: Option<Duration>, call: &mut Call) -> Self {
        call.attempts += 1;
        call.backend = Some(backend.clone());
        let started = if call.attempts == 1 { call.admitted } else { Instant::now() };
        let tally = backend.0.1.as_ref().map(|meter| meter.lanes.get(call.lane, Tally::default).clone());
        let span = call.span.is_some().then(|| Box::new(span(backend, service, call)));
        let overdue = limit.map(|limit| started + limit).into_iter().chain(call.overdue()).min();
        Self { tally, span, started, overdue }
    }

    /// Only the first end counts.
    pub(crate) fn end(&mut self, ending: Ending, cause: &str) {
        let ending = ending.timed_out_if(self.overdue);
        if let Some(tally) = self.tally.take() {
            tally.count(ending.code, ending.at - self.started, ending.has_failed());
        }
        if let Some(span) = self.span.take() {
            trace::conclude(&span, ending.code, ending.has_failed().then_some(cause));
        }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.tally.is_some() || self.span.is_some()
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        if self.is_open() {
            self.end(Ending::now(Code::Cancelled), "");
        }
    }
}

#[cold]
fn span(backend: &Backend, service: &str, call: &mut Call) -> Span {
    let head = &call.head;
    let name = if call.is_grpc { head.uri.path().trim_start_matches('/') } else { head.method.as_str() };
    let span = tracing::info_span!(
        target: trace::TARGET,
        parent: call.span.as_deref().and_then(Span::id),
        "attempt",
        otel.name = clip(name),
        otel.kind = "client",
        otel.status_description = Empty,
        rpc.system = call.is_grpc.then_some("grpc"),
        server.address = backend.address().host(),
        server.port = i64::from(backend.address().port()),
        weft.service = service,
        weft.version = backend.0.1.as_ref().map(|meter| &*meter.version).filter(|version| !version.is_empty()),
        weft.attempt = i64::from(call.attempts),
    );
    trace::inject(&span, &mut call.head.headers);
    span
}
