//! What a handler gets and gives.

use std::{any::Any, error::Error, panic::AssertUnwindSafe, sync::Arc, time::SystemTime};

use futures_util::{FutureExt, future::BoxFuture};
use serde::de::DeserializeOwned;
use tracing::{Instrument, Span, field::Empty};
use weft_proto::queue::{Job, job::Content};
use weft_wire::trace::{self, TraceParent};

/// Why a handler failed. Its text is kept with the job.
pub type HandlerError = Box<dyn Error + Send + Sync>;

/// An error that no retry can mend. It makes the job dead at once.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct GiveUp(pub String);

/// A job in a handler's hands. It may have been handled before, so the handler must bear a repeat.
#[derive(Debug)]
#[non_exhaustive]
pub struct Delivery<T> {
    /// The job's id.
    pub id: String,
    /// Its body.
    pub body: T,
    /// 1 for its first delivery.
    pub attempt: u32,
    /// When it was due.
    pub due: SystemTime,
}

/// A body as it was pushed.
#[derive(Clone, Debug, PartialEq)]
pub struct Raw(pub Vec<u8>);

/// What a body can be read as: JSON into any serde type, or [`Raw`].
pub trait Body: Sized + Send + 'static {
    /// Reads one. An error fails the job.
    fn read(bytes: Vec<u8>) -> Result<Self, HandlerError>;
}

impl<T: DeserializeOwned + Send + 'static> Body for T {
    fn read(bytes: Vec<u8>) -> Result<Self, HandlerError> {
        Ok(serde_json::from_slice(&bytes)?)
    }
}

impl Body for Raw {
    fn read(bytes: Vec<u8>) -> Result<Self, HandlerError> {
        Ok(Self(bytes))
    }
}

#[derive(Clone, PartialEq)]
pub(super) struct Failure {
    pub(super) reason: String,
    pub(super) give_up: bool,
}

/// A receipt, and why its job failed if it did.
pub(super) type Verdict = (String, Option<Failure>);

pub(super) type Handler = Arc<dyn Fn(Vec<Job>) -> BoxFuture<'static, Vec<Verdict>> + Send + Sync>;

pub(super) fn erase<T: Body, F: Future<Output = Result<(), HandlerError>> + Send + 'static>(
    handle: impl Fn(Vec<Delivery<T>>) -> F + Send + Sync + 'static,
) -> Handler {
    let handle = Arc::new(handle);
    Arc::new(move |jobs| {
        let handle = handle.clone();
        Box::pin(async move {
            let (mut verdicts, mut receipts, mut deliveries) = (Vec::new(), Vec::new(), Vec::new());
            let span = span(&jobs);
            for mut job in jobs {
                let receipt = std::mem::take(&mut job.receipt);
                match guard(async { deliver(job) }).await {
                    Ok(delivery) => {
                        receipts.push(receipt);
                        deliveries.push(delivery);
                    }
                    Err(failure) => verdicts.push((receipt, Some(failure))),
                }
            }
            if !deliveries.is_empty() {
                let failure = guard(async { handle(deliveries).await }).instrument(span.clone()).await.err();
                span.record("otel.status_description", failure.as_ref().map(|failure| &*failure.reason));
                verdicts.extend(receipts.into_iter().map(|receipt| (receipt, failure.clone())));
            }
            verdicts
        })
    })
}

/// A single job's handler continues the trace of its push. A batch has a link to each.
fn span(jobs: &[Job]) -> Span {
    let Some(first) = jobs.first() else { return Span::none() };
    let span = tracing::info_span!(
        target: trace::TARGET,
        parent: None,
        "handle",
        otel.name = format_args!("process {}", first.topic),
        otel.kind = "consumer",
        otel.status_description = Empty,
        messaging.system = "weft",
        messaging.destination.name = first.topic,
        messaging.message.id = (jobs.len() == 1).then_some(&*first.id),
        messaging.batch.message_count = (jobs.len() > 1).then_some(jobs.len() as i64),
    );
    for job in jobs.iter().filter(|_| !span.is_none()) {
        if let Some(parent) = TraceParent::parse(job.traceparent.as_bytes()) {
            parent.relate(&span, &job.tracestate, jobs.len() == 1);
        }
    }
    span
}

fn deliver<T: Body>(job: Job) -> Result<Delivery<T>, HandlerError> {
    let bytes = match job.content {
        Some(Content::Body(text)) => text.into_bytes(),
        Some(Content::Data(bytes)) => bytes,
        None => Vec::new(),
    };
    let body =
        T::read(bytes).map_err(|error| format!("the body does not fit the handler's type: {error}"))?;
    Ok(Delivery {
        id: job.id,
        body,
        attempt: job.attempt.unsigned_abs(),
        due: job.due_time.unwrap_or_default().try_into()?,
    })
}

/// Turns an error or a panic into a failure.
async fn guard<T>(work: impl Future<Output = Result<T, HandlerError>>) -> Result<T, Failure> {
    let message = |panic: &(dyn Any + Send)| {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        format!("the handler panicked: {}", text.unwrap_or("no message"))
    };
    match AssertUnwindSafe(work).catch_unwind().await {
        Ok(result) => {
            result.map_err(|error| Failure { reason: format!("{error:#}"), give_up: error.is::<GiveUp>() })
        }
        Err(panic) => Err(Failure { reason: message(&*panic), give_up: false }),
    }
}
