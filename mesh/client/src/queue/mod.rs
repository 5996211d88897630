//! The delay queue: a producer, and a worker with a typed handler for each topic.
//!
//! ```no_run
//! use std::time::Duration;
//! use weft_client::queue::{Delivery, NewJob};
//!
//! # async fn run(shutdown: impl Future<Output = ()>) -> Result<(), Box<dyn std::error::Error>> {
//! let queue = weft_client::Mesh::from_env()?.queue();
//! queue.push(NewJob::json("orders.cancel", &42)?.id("order-42").delay(Duration::from_secs(1800))).await?;
//!
//! let cancel = async |job: Delivery<u64>| {
//!     println!("cancelling order {}", job.body);
//!     Ok(())
//! };
//! queue.worker().handle("orders.cancel", cancel).run(shutdown).await?;
//! # Ok(()) }
//! ```

mod acknowledger;
mod feed;
mod handler;
mod leases;
mod new_job;
mod topic_worker;
mod worker;

use std::time::Duration;

use tokio::time::{self, Instant};
use tonic::{Code, Response, Status};
pub use weft_proto::queue::{PushOutcome, PushedJob};
use weft_proto::{
    ErrorKind,
    queue::{CancelRequest, PushRequest, delay_queue_service_client::DelayQueueServiceClient},
};

pub use self::{
    handler::{Body, Delivery, GiveUp, HandlerError, Raw},
    new_job::NewJob,
    worker::Worker,
};
use crate::{Control, Mesh, backoff::Backoff, error::silence};

/// How long a call is tried again while the mesh or its store is away.
const PATIENCE: Duration = Duration::from_secs(15);
const ATTEMPT_TIME: Duration = Duration::from_secs(12);
const FIRST_PAUSE: Duration = Duration::from_millis(20);

/// A handle on the queue. Clones share their connections.
#[derive(Clone)]
pub struct Queue(DelayQueueServiceClient<Control>);

impl Mesh {
    /// The mesh's delay queue.
    pub fn queue(&self) -> Queue {
        Queue(DelayQueueServiceClient::new(self.control()))
    }
}

impl Queue {
    /// Adds a job. While the mesh is away it tries again for 15 s, which adds no second job while the
    /// first lives, since each has its id before it is sent.
    pub async fn push(&self, job: NewJob) -> Result<PushedJob, Status> {
        Ok(self.push_all([job]).await?.pop().unwrap_or_default())
    }

    /// Adds up to 1,000 jobs in one call, and gives what became of each.
    pub async fn push_all(&self, jobs: impl IntoIterator<Item = NewJob>) -> Result<Vec<PushedJob>, Status> {
        let (jobs, are_made_up): (Vec<_>, Vec<_>) = jobs.into_iter().map(NewJob::with_id).unzip();
        if jobs.is_empty() {
            return Ok(Vec::new());
        }
        let request = PushRequest { jobs };
        let pushed = self.persist(|mut client| {
            let request = request.clone();
            async move { client.push(request).await }
        });
        let mut pushed = pushed.await?.jobs;
        for (job, _) in pushed
            .iter_mut()
            .zip(are_made_up)
            .filter(|(job, is_made_up)| *is_made_up && job.outcome() == PushOutcome::Duplicate)
        {
            // Only an earlier attempt of this call can have used the id.
            job.set_outcome(PushOutcome::Created);
        }
        Ok(pushed)
    }

    /// Removes a job, and says whether it was there. It fails if a consumer holds the job.
    pub async fn cancel(&self, topic: impl Into<String>, id: impl Into<String>) -> Result<bool, Status> {
        match self.service().cancel(CancelRequest { topic: topic.into(), id: id.into(), force: false }).await
        {
            Err(status) if ErrorKind::of(&status) == Some(ErrorKind::NotFound) => Ok(false),
            reply => reply.map(|_| true),
        }
    }

    /// Starts to describe a worker.
    pub fn worker(&self) -> Worker {
        Worker::new(self.clone())
    }

    /// The generated client, for the rest of the API.
    pub fn service(&self) -> DelayQueueServiceClient<Control> {
        self.0.clone()
    }

    /// For a call that is safe to repeat.
    async fn persist<T, F: Future<Output = Result<Response<T>, Status>>>(
        &self,
        call: impl Fn(DelayQueueServiceClient<Control>) -> F,
    ) -> Result<T, Status> {
        let (started, mut backoff) = (Instant::now(), Backoff::new(FIRST_PAUSE));
        loop {
            let reply = time::timeout(ATTEMPT_TIME, call(self.service())).await;
            match reply.unwrap_or_else(|_| Err(silence().into())) {
                Err(status) if is_passing(&status) && started.elapsed() < PATIENCE => backoff.wait().await,
                reply => return reply.map(Response::into_inner),
            }
        }
    }
}

/// Whether the connection or the store failed, rather than the request.
fn is_passing(status: &Status) -> bool {
    ErrorKind::of(status) == Some(ErrorKind::BackendFailed)
        || matches!(status.code(), Code::Unavailable | Code::Unknown | Code::Internal | Code::Cancelled)
}
