//! The calls on one topic, in short.

use std::sync::Arc;

use futures_util::stream;
use tempfile::TempDir;
use tokio::sync::mpsc;
use tonic::Streaming;
use weft_client::{Control, queue::Queue};
use weft_proto::queue::delay_queue_service_client::DelayQueueServiceClient;

use super::*;

#[derive(Clone)]
pub struct Caller {
    pub queue: Queue,
    pub topic: String,
    pub(super) _folder: Arc<TempDir>,
}

fn receipts(jobs: &[Job]) -> Vec<String> {
    jobs.iter().map(|job| job.receipt.clone()).collect()
}

impl Caller {
    pub fn api(&self) -> DelayQueueServiceClient<Control> {
        self.queue.service()
    }

    pub fn topic(&self) -> String {
        self.topic.clone()
    }

    /// For another topic of the same test.
    pub fn beside(&self, name: &str) -> Self {
        Self { topic: format!("{}.{name}", self.topic), ..self.clone() }
    }

    /// Its body is its id.
    pub fn job(&self, id: &str) -> NewJob {
        NewJob::text(&self.topic, id).id(id)
    }

    pub fn wire_job(&self, id: &str) -> WireJob {
        WireJob { topic: self.topic(), id: id.to_owned(), ..WireJob::default() }
    }

    pub async fn push(&self, job: NewJob) -> PushedJob {
        self.queue.push(job).await.unwrap()
    }

    pub async fn push_all(&self, jobs: impl IntoIterator<Item = NewJob>) -> Vec<PushOutcome> {
        self.queue.push_all(jobs).await.unwrap().iter().map(PushedJob::outcome).collect()
    }

    pub async fn push_numbered(&self, count: usize) -> Vec<String> {
        let ids = numbered(count);
        for some in ids.chunks(1000) {
            self.push_all(some.iter().map(|id| self.job(id))).await;
        }
        ids
    }

    /// Without the client's ids and retries.
    pub async fn push_once(&self, jobs: Vec<WireJob>) -> Result<Vec<PushedJob>, Status> {
        Ok(self.api().push(PushRequest { jobs }).await?.into_inner().jobs)
    }

    pub async fn try_pop(&self, count: i32, wait: Duration) -> Result<Vec<Job>, Status> {
        let request = PopRequest { topic: self.topic(), count, wait: span(wait) };
        Ok(self.api().pop(request).await?.into_inner().jobs)
    }

    /// Does not wait.
    pub async fn pop(&self, count: i32) -> Vec<Job> {
        self.try_pop(count, Duration::ZERO).await.unwrap()
    }

    /// Waits for one job.
    pub async fn take(&self) -> Job {
        self.try_pop(1, PATIENCE).await.unwrap().pop().expect("no job came")
    }

    /// Waits for this many.
    pub async fn take_all(&self, count: usize) -> Vec<Job> {
        let mut jobs = Vec::new();
        while jobs.len() < count {
            let more = self.try_pop((count - jobs.len()).min(1000) as i32, PATIENCE).await.unwrap();
            assert!(!more.is_empty(), "only {} of {count} jobs came", jobs.len());
            jobs.extend(more);
        }
        jobs
    }

    /// Pushes a job and takes it.
    pub async fn hold(&self, job: NewJob) -> Job {
        self.push(job).await;
        self.take().await
    }

    /// Each of these three gives the stale receipts.
    pub async fn finish(&self, jobs: &[Job]) -> Vec<String> {
        let request = FinishRequest { receipts: receipts(jobs) };
        self.api().finish(request).await.unwrap().into_inner().stale_receipts
    }

    pub async fn fail(&self, jobs: &[Job], how: FailRequest) -> Vec<String> {
        let request = FailRequest { receipts: receipts(jobs), ..how };
        self.api().fail(request).await.unwrap().into_inner().stale_receipts
    }

    pub async fn extend(&self, jobs: &[Job], ttr: Option<Duration>) -> Vec<String> {
        let request = ExtendRequest { receipts: receipts(jobs), ttr: ttr.and_then(span) };
        self.api().extend(request).await.unwrap().into_inner().stale_receipts
    }

    /// Takes this many jobs, and makes them dead.
    pub async fn bury(&self, count: usize) {
        for jobs in self.take_all(count).await.chunks(1000) {
            assert_eq!(self.fail(jobs, FailRequest { give_up: true, ..because("hopeless") }).await, NONE);
        }
    }

    pub async fn try_get(&self, id: &str) -> Result<Job, Status> {
        let request = GetRequest { topic: self.topic(), id: id.to_owned() };
        Ok(self.api().get(request).await?.into_inner().job.unwrap())
    }

    pub async fn get(&self, id: &str) -> Job {
        self.try_get(id).await.unwrap()
    }

    pub async fn cancel(&self, id: &str, force: bool) -> Result<(), Status> {
        self.api().cancel(CancelRequest { topic: self.topic(), id: id.to_owned(), force }).await.map(drop)
    }

    pub async fn reschedule(&self, id: &str, delay: Option<Duration>) -> Result<SystemTime, Status> {
        let when = delay.and_then(span).map(reschedule_request::When::Delay);
        let request = RescheduleRequest { topic: self.topic(), id: id.to_owned(), when };
        Ok(time(self.api().reschedule(request).await?.into_inner().due_time))
    }

    pub async fn pause(&self) {
        self.api().pause(PauseRequest { topic: self.topic() }).await.unwrap();
    }

    pub async fn resume(&self) {
        self.api().resume(ResumeRequest { topic: self.topic() }).await.unwrap();
    }

    pub async fn stats(&self) -> TopicStats {
        let request = StatsRequest { topic: self.topic(), ..StatsRequest::default() };
        self.api().stats(request).await.unwrap().into_inner().topics.remove(0)
    }

    /// Delayed, ready, reserved and dead.
    pub async fn counts(&self) -> [u32; 4] {
        let TopicStats { delayed, ready, reserved, dead, .. } = self.stats().await;
        [delayed, ready, reserved, dead]
    }

    pub async fn reaches(&self, counts: [u32; 4]) {
        eventually(&format!("the counts are {counts:?}"), async || self.counts().await == counts).await;
    }

    pub async fn try_consume(&self, first: ConsumeRequest) -> Result<Consumer, Status> {
        let (requests, mut unsent) = mpsc::unbounded_channel();
        requests.send(first).unwrap();
        let replies = self.api().consume(stream::poll_fn(move |cx| unsent.poll_recv(cx))).await?;
        Ok(Consumer { requests: Some(requests), replies: replies.into_inner() })
    }

    pub async fn consume(&self, count: i32) -> Consumer {
        self.try_consume(ConsumeRequest { topic: self.topic(), ..more(count) }).await.unwrap()
    }
}

/// No receipt is stale.
pub const NONE: [&str; 0] = [];

pub fn because(reason: &str) -> FailRequest {
    FailRequest { reason: reason.to_owned(), ..FailRequest::default() }
}

pub fn more(count: i32) -> ConsumeRequest {
    ConsumeRequest { count, ..ConsumeRequest::default() }
}

/// An open Consume stream.
pub struct Consumer {
    pub requests: Option<mpsc::UnboundedSender<ConsumeRequest>>,
    pub replies: Streaming<ConsumeResponse>,
}

impl Consumer {
    pub fn send(&self, request: ConsumeRequest) {
        self.requests.as_ref().unwrap().send(request).unwrap();
    }

    /// Exactly this many must come.
    pub async fn receive(&mut self, count: usize) -> Vec<Job> {
        let mut jobs = Vec::new();
        while jobs.len() < count {
            jobs.extend(self.replies.message().await.unwrap().expect("the stream ended").jobs);
        }
        assert_eq!(jobs.len(), count);
        jobs
    }

    pub async fn is_silent(&mut self) -> bool {
        timeout(MOMENT, self.replies.message()).await.is_err()
    }
}
