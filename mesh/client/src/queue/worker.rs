//! Runs handlers for jobs.

use std::time::Duration;

use tokio::{task::JoinSet, time};
use tokio_util::sync::CancellationToken;
use tonic::Status;

use super::{
    Body, Delivery, HandlerError, Queue,
    handler::{Handler, erase},
    topic_worker::{Plan, TopicWorker},
};

const DEFAULT_CONCURRENCY: usize = 16;
/// Kubernetes kills a pod 30 s after SIGTERM.
const DEFAULT_GRACE: Duration = Duration::from_secs(25);
const MAX_BATCH: usize = 1000;

/// Takes the jobs of some topics, keeps each reserved while its handler runs, and reports the result.
#[must_use]
pub struct Worker {
    queue: Queue,
    concurrency: usize,
    grace: Duration,
    /// Each with its topic and its largest batch.
    handlers: Vec<(String, usize, Handler)>,
}

impl Worker {
    pub(super) fn new(queue: Queue) -> Self {
        Self { queue, concurrency: DEFAULT_CONCURRENCY, grace: DEFAULT_GRACE, handlers: Vec::new() }
    }

    /// How many calls of each handler run at one time: 16 by default.
    pub fn concurrency(self, calls: usize) -> Self {
        Self { concurrency: calls.max(1), ..self }
    }

    /// How long a stop waits for the handlers that run: 25 s by default.
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace, ..self }
    }

    /// Handles a topic's jobs one by one. An error or a panic fails that job alone.
    pub fn handle<T, F>(
        self,
        topic: impl Into<String>,
        handler: impl Fn(Delivery<T>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        T: Body,
        F: Future<Output = Result<(), HandlerError>> + Send + 'static,
    {
        self.handle_batch(topic, 1, move |mut jobs| handler(jobs.swap_remove(0)))
    }

    /// Handles up to `size` of a topic's jobs in one call, without waiting for that many. An error or a
    /// panic fails them all. A job that has failed before comes alone, so that a bad one takes no others
    /// to the dead jobs.
    pub fn handle_batch<T, F>(
        mut self,
        topic: impl Into<String>,
        size: usize,
        handler: impl Fn(Vec<Delivery<T>>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        T: Body,
        F: Future<Output = Result<(), HandlerError>> + Send + 'static,
    {
        self.handlers.push((topic.into(), size.clamp(1, MAX_BATCH), erase(handler)));
        self
    }

    /// Works until `shutdown` completes, and then finishes the jobs that it holds. It outlasts a mesh that
    /// is away, and fails only if the mesh refuses its token or a topic.
    pub async fn run(self, shutdown: impl Future<Output = ()>) -> Result<(), Status> {
        let (stop, mut topics) = (CancellationToken::new(), JoinSet::new());
        for (topic, batch, handler) in self.handlers {
            let plan = Plan { topic, batch, concurrency: self.concurrency, handler };
            topics.spawn(TopicWorker::run(self.queue.clone(), plan, stop.clone()));
        }
        let mut refusal = tokio::select! {
            () = shutdown => None,
            Some(ended) = topics.join_next() => ended.ok().and_then(Result::err),
        };
        stop.cancel();
        match time::timeout(self.grace, topics.join_all()).await {
            Ok(results) => refusal = refusal.or(results.into_iter().find_map(Result::err)),
            Err(_) => {
                tracing::warn!("gave up on the handlers that still run; their jobs come back after their ttr")
            }
        }
        refusal.map_or(Ok(()), Err)
    }
}
