//! The task of one topic.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::{sync::mpsc, time};
use weft_proto::{Error, queue::Job};

use super::{Message, POLL, Waiter, lane::Lane};
use crate::{
    engine::{Engine, Topic},
    name::{Receipt, TopicName},
    storage::{Demand, MAX_BATCH, weight},
};

const IDLE: Duration = Duration::from_secs(10);
/// With one more job and each job's fixed fields, a reply stays under the 4 MiB that clients accept.
const MAX_ROUND_BYTES: usize = 2 << 20;

pub(super) struct Dispatcher {
    engine: Arc<Engine>,
    name: TopicName,
    messages: mpsc::UnboundedReceiver<Message>,
    /// In the order in which they came.
    waiters: VecDeque<Waiter>,
    /// Nothing until the topic's first push.
    topic: Option<Topic>,
    lanes: Vec<Lane>,
    /// Whether the next round asks every bucket, whatever is known of it.
    must_sweep: bool,
}

#[derive(Default)]
struct Haul {
    jobs: Vec<Job>,
    bytes: usize,
    /// Jobs that are due may have been left, so nobody is told that there are none.
    is_partial: bool,
    failure: Option<Error>,
}

impl Dispatcher {
    pub(super) fn new(
        engine: Arc<Engine>,
        name: TopicName,
        messages: mpsc::UnboundedReceiver<Message>,
    ) -> Self {
        Self {
            engine,
            name,
            messages,
            waiters: VecDeque::new(),
            topic: None,
            lanes: Vec::new(),
            must_sweep: false,
        }
    }

    pub(super) async fn run(mut self) {
        let stopping = self.engine.dispatchers.stopping.clone();
        let (mut inbox, mut last_waiter) = (Vec::new(), Instant::now());
        loop {
            let (now, wake) = (Instant::now(), self.next_turn().unwrap_or(last_waiter + IDLE));
            if wake > now && self.messages.is_empty() {
                tokio::select! {
                    _ = self.messages.recv_many(&mut inbox, usize::MAX) => {}
                    () = time::sleep_until(wake.into()) => {}
                    () = stopping.cancelled() => {}
                }
            }
            inbox.extend(std::iter::from_fn(|| self.messages.try_recv().ok()));
            inbox.drain(..).for_each(|message| self.receive(message));
            self.waiters.retain(|waiter| !waiter.reply.is_closed());
            if stopping.is_cancelled() {
                self.waiters.drain(..).for_each(|waiter| drop(waiter.reply.send(Err(super::stopping()))));
            }
            if !self.waiters.is_empty() {
                let started = Instant::now();
                let haul = self.gather().await;
                self.hand_out(haul, started).await;
                last_waiter = Instant::now();
            } else if (stopping.is_cancelled() || last_waiter.elapsed() >= IDLE) && self.retire() {
                return;
            }
        }
    }

    /// Nothing if nobody waits.
    fn next_turn(&self) -> Option<Instant> {
        let deadlines = self.waiters.iter().filter_map(|waiter| waiter.deadline);
        let looks = self.lanes.iter().map(Lane::next_look).chain([Instant::now() + POLL]);
        self.waiters.front().and(deadlines.chain(looks).min())
    }

    fn receive(&mut self, message: Message) {
        match message {
            Message::Waiter(waiter) => {
                self.must_sweep |= waiter.is_hasty;
                self.waiters.push_back(waiter);
            }
            Message::Expect(bucket, time) => {
                if let Some(lane) = self.lanes.get_mut(bucket as usize) {
                    lane.expect(time);
                }
            }
        }
    }

    /// Senders hold the same lock, so no message is left behind.
    fn retire(&self) -> bool {
        let mut running = self.engine.dispatchers.running.write();
        self.messages.is_empty() && running.remove(&self.name).is_some()
    }

    async fn gather(&mut self) -> Haul {
        let mut haul = Haul::default();
        if self.topic.is_none() {
            match self.engine.find_topic(&self.name).await {
                Ok(topic) => self.topic = topic,
                Err(error) => haul.failure = Some(error),
            }
            self.lanes = self.topic.iter().flat_map(Topic::buckets).map(Lane::new).collect();
        }
        let (now, wanted) =
            (Instant::now(), self.waiters.iter().map(|waiter| waiter.count).sum::<usize>().min(MAX_BATCH));
        let mut new_failure = None;
        let mut lanes: Vec<_> =
            self.lanes.iter_mut().filter(|lane| self.must_sweep || lane.next_look() <= now).collect();
        lanes.sort_by_key(|lane| lane.priority(now));
        for lane in lanes {
            if haul.jobs.len() == wanted || haul.bytes >= MAX_ROUND_BYTES {
                haul.is_partial = true;
                break;
            }
            if let Err(cause) = lane.check_probe(&self.engine) {
                lane.failed();
                haul.failure = Some(cause);
            } else if let Err(cause) = look(&self.engine, lane, wanted, &mut haul).await {
                lane.failed();
                new_failure = Some(cause);
                break;
            }
            haul.is_partial |= lane.is_behind();
        }
        // Other buckets may be on the same node, and finding that out one by one would take a timeout each.
        if let Some(cause) = new_failure.as_ref().filter(|_| self.lanes.len() > 1) {
            self.lanes.iter_mut().for_each(|lane| lane.set_aside(self.engine.clone(), cause.clone()));
        }
        haul.failure = new_failure.or(haul.failure);
        self.must_sweep &= haul.is_partial;
        haul
    }

    async fn hand_out(&mut self, haul: Haul, started: Instant) {
        let mut jobs = VecDeque::from(haul.jobs);
        while !jobs.is_empty()
            && let Some(waiter) = self.waiters.pop_front()
        {
            let share = Vec::from_iter(jobs.drain(..waiter.count.min(jobs.len())));
            if let Err(Ok(unwanted)) = waiter.reply.send(Ok(share)) {
                unwanted.into_iter().rev().for_each(|job| jobs.push_front(job));
            }
        }
        if let Some(topic) = self.topic.as_ref().filter(|_| !jobs.is_empty()) {
            self.engine.give_back(topic, jobs.into()).await;
        }
        // One that has no deadline outlasts a failure.
        let is_over = |waiter: &Waiter| {
            waiter
                .deadline
                .is_some_and(|deadline| haul.failure.is_some() || deadline <= started && !haul.is_partial)
        };
        for waiter in std::mem::take(&mut self.waiters) {
            match is_over(&waiter) {
                true => drop(waiter.reply.send(haul.failure.clone().map_or(Ok(Vec::new()), Err))),
                false => self.waiters.push_back(waiter),
            }
        }
        self.must_sweep &= self.waiters.iter().any(|waiter| waiter.is_hasty);
    }
}

async fn look(engine: &Engine, lane: &mut Lane, wanted: usize, haul: &mut Haul) -> Result<(), Error> {
    if lane.has_lapsed_jobs() {
        engine.settle_lapsed(&lane.bucket).await?;
    }
    let demand = Demand {
        jobs: wanted - haul.jobs.len(),
        bytes: MAX_ROUND_BYTES - haul.bytes,
        token: Receipt::new_token(),
    };
    let asked = Instant::now();
    let found = engine.storage.reserve(&lane.bucket, demand).await?;
    lane.looked(asked, &found);
    engine.metrics.delivered(found.jobs.iter().map(|job| found.now - job.at));
    for job in found.jobs {
        haul.bytes += weight(&job.id, &job.reason, job.body.len());
        haul.jobs.push(job.into_delivery(&lane.bucket.topic, found.now, demand.token));
    }
    Ok(())
}
