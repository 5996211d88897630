//! The ids that mark every line that is logged within a call.

use http::HeaderValue;
use opentelemetry::TraceId;
use tokio::task::futures::TaskLocalFuture;
use weft_wire::request_id;

use super::Value;

// A span would do the same, at the price of an allocation and a lock on every call.
tokio::task_local! {
    static CURRENT: Ids;
}

/// A call's ids.
#[derive(Clone)]
pub struct Ids {
    /// Its request id.
    pub request: HeaderValue,
    /// Its trace, if it has one.
    pub trace: Option<TraceId>,
}

impl Ids {
    /// Runs a call under these ids.
    pub fn scope<F: Future>(self, call: F) -> TaskLocalFuture<Self, F> {
        CURRENT.scope(self, call)
    }

    pub(super) fn current() -> Option<Self> {
        CURRENT.try_with(Clone::clone).ok()
    }

    /// As fields of a line.
    pub fn fields(&self) -> impl Iterator<Item = (&'static str, Value<'_>)> {
        let trace = self.trace.map(|trace| ("trace_id", Value::Text(trace.to_string().into())));
        [("request_id", request_id::text(&self.request).into())].into_iter().chain(trace)
    }
}
