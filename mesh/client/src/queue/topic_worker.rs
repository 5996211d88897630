//! The work on one topic: jobs come from the feed, go through the handler, and on to the acknowledger.

use std::{collections::VecDeque, sync::Arc};

use tokio::{sync::mpsc, task::JoinSet};
use tokio_util::sync::CancellationToken;
use tonic::Status;
use weft_proto::queue::Job;

use super::{
    Queue,
    acknowledger::Acknowledger,
    feed::Feed,
    handler::{Handler, Verdict},
    leases::Leases,
};

/// What a stream may have outstanding.
const MAX_ROOM: usize = 100_000;

pub(super) struct Plan {
    pub(super) topic: String,
    pub(super) batch: usize,
    pub(super) concurrency: usize,
    pub(super) handler: Handler,
}

pub(super) struct TopicWorker {
    plan: Plan,
    leases: Arc<Leases>,
    room: mpsc::UnboundedSender<usize>,
    /// Jobs that came in batches too small to fill the handler's calls.
    backlog: VecDeque<Job>,
    running: JoinSet<Vec<Verdict>>,
}

impl TopicWorker {
    pub(super) async fn run(queue: Queue, plan: Plan, stop: CancellationToken) -> Result<(), Status> {
        let ((room, gained), (jobs, arriving)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let ((judged, verdicts), leases) = (mpsc::unbounded_channel(), Arc::new(Leases::default()));
        let _ = room.send(plan.concurrency.saturating_mul(plan.batch).min(MAX_ROOM));
        let feed = Feed { queue: queue.clone(), topic: plan.topic.clone(), room: gained, jobs, stop };
        let acknowledger = Acknowledger {
            queue: queue.clone(),
            topic: plan.topic.clone(),
            leases: leases.clone(),
            verdicts,
            room: room.clone(),
        };
        let worker =
            Self { plan, leases: leases.clone(), room, backlog: VecDeque::new(), running: JoinSet::new() };
        tokio::select! {
            (fed, (), ()) = async { tokio::join!(feed.run(), worker.work(arriving, judged), acknowledger.run()) } => fed,
            () = leases.keep(queue) => Ok(()),
        }
    }

    /// Ends when the feed has, and all its jobs are handled.
    async fn work(
        mut self,
        mut arriving: mpsc::UnboundedReceiver<Vec<Job>>,
        judged: mpsc::UnboundedSender<Vec<Verdict>>,
    ) {
        loop {
            tokio::select! {
                Some(jobs) = arriving.recv() => {
                    self.leases.hold(&jobs);
                    self.backlog.extend(jobs);
                }
                Some(verdicts) = self.running.join_next() => drop(judged.send(verdicts.unwrap_or_default())),
                else => return,
            }
            while self.running.len() < self.plan.concurrency
                && let Some(batch) = self.next_batch()
            {
                self.running.spawn((self.plan.handler)(batch));
            }
        }
    }

    fn next_batch(&mut self) -> Option<Vec<Job>> {
        let mut batch = Vec::<Job>::new();
        while let Some(job) = self.backlog.pop_front_if(|job| {
            batch
                .first()
                .is_none_or(|first| batch.len() < self.plan.batch && first.attempt == 1 && job.attempt == 1)
        }) {
            match self.leases.is_held(&job.receipt) {
                true => batch.push(job),
                // Its time ran out while it waited here, so it may be another consumer's by now.
                false => drop(self.room.send(1)),
            }
        }
        Some(batch).filter(|batch| !batch.is_empty())
    }
}
