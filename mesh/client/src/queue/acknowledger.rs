//! Reports what the handlers did. Results that come while a call is under way share the next.

use std::sync::Arc;

use futures_util::future::join_all;
use tokio::sync::mpsc;
use weft_proto::queue::{FailRequest, FinishRequest};

use super::{
    Queue,
    handler::{Failure, Verdict},
    leases::Leases,
};

const MAX_BATCH: usize = 1000;
/// The queue keeps no more.
const MAX_REASON_BYTES: usize = 1000;

pub(super) struct Acknowledger {
    pub(super) queue: Queue,
    pub(super) topic: String,
    pub(super) leases: Arc<Leases>,
    pub(super) verdicts: mpsc::UnboundedReceiver<Vec<Verdict>>,
    /// Gets the number of jobs that are off the worker's hands.
    pub(super) room: mpsc::UnboundedSender<usize>,
}

impl Acknowledger {
    /// Ends when all verdicts are in and reported.
    pub(super) async fn run(mut self) {
        let mut received = Vec::new();
        while self.verdicts.recv_many(&mut received, usize::MAX).await > 0 {
            let (mut groups, mut count) = (Vec::<(Option<Failure>, Vec<String>)>::new(), 0);
            for (receipt, failure) in received.drain(..).flatten() {
                count += 1;
                match groups.iter_mut().rfind(|(own, receipts)| *own == failure && receipts.len() < MAX_BATCH)
                {
                    Some((_, receipts)) => receipts.push(receipt),
                    None => groups.push((failure, vec![receipt])),
                }
            }
            // Before the calls, so that the next jobs can share their commit.
            let _ = self.room.send(count);
            join_all(groups.into_iter().map(|(failure, receipts)| self.report(failure, receipts))).await;
        }
    }

    async fn report(&self, failure: Option<Failure>, receipts: Vec<String>) {
        let stale = self.queue.persist(|mut client| {
            let (receipts, failure) = (receipts.clone(), failure.clone());
            async move {
                let Some(Failure { mut reason, give_up }) = failure else {
                    return Ok(client
                        .finish(FinishRequest { receipts })
                        .await?
                        .map(|reply| reply.stale_receipts));
                };
                reason.truncate(reason.floor_char_boundary(MAX_REASON_BYTES));
                Ok(client
                    .fail(FailRequest { receipts, reason, delay: None, give_up })
                    .await?
                    .map(|reply| reply.stale_receipts))
            }
        });
        let (topic, jobs) = (&self.topic, receipts.len());
        match stale.await {
            Ok(stale) if stale.is_empty() => {}
            Ok(stale) => tracing::warn!(
                topic,
                jobs = stale.len(),
                "jobs were handled, but were no longer this worker's"
            ),
            Err(status) => tracing::warn!(
                topic,
                jobs,
                cause = status.message(),
                "cannot report on jobs, which will come again"
            ),
        }
        failure
            .iter()
            .for_each(|failure| tracing::warn!(topic, jobs, reason = failure.reason, "jobs failed"));
        self.leases.release(&receipts);
    }
}
