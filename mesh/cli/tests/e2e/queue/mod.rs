//! The delay queue in the mesh. What it does with jobs is tested in its own crate, on every store.

mod access;
mod commands;
mod crashes;
mod flood;
mod lifecycle;
pub mod servers;
mod stores;

use weft_client::queue::Queue;
use weft_proto::queue::{Job, PopRequest, StatsRequest, TopicStats};

use crate::support::*;

impl Weft {
    /// Runs `weft queue` with these words.
    async fn queue_command(&self, words: &str) -> Output {
        self.run(&Vec::from_iter(["queue"].into_iter().chain(words.split(' ')))).await
    }
}

async fn pop(queue: &Queue, topic: &str, count: i32, wait: Duration) -> Result<Vec<Job>, Status> {
    let request = PopRequest { topic: topic.to_owned(), count, wait: wait.try_into().ok() };
    Ok(queue.service().pop(request).await?.into_inner().jobs)
}

/// Delayed, ready, reserved and dead.
async fn counts(queue: &Queue, topic: &str) -> Result<[u32; 4], Status> {
    let request = StatsRequest { topic: topic.to_owned(), ..StatsRequest::default() };
    let TopicStats { delayed, ready, reserved, dead, .. } =
        queue.service().stats(request).await?.into_inner().topics.remove(0);
    Ok([delayed, ready, reserved, dead])
}

fn receipts(jobs: &[Job]) -> Vec<String> {
    jobs.iter().map(|job| job.receipt.clone()).collect()
}
