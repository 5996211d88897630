//! Keeps the jobs that a worker holds from running out of time.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    task::JoinSet,
    time::{self, Instant},
};
use weft_proto::queue::{ExtendRequest, Job};

use super::Queue;

/// A job is extended after this share of its ttr, which leaves time for a second try.
const SHARE: u32 = 3;
const MAX_BATCH: usize = 1000;
const MAX_CALLS: usize = 16;

#[derive(Default)]
pub(super) struct Leases {
    held: Mutex<Held>,
    has_new: Notify,
}

#[derive(Default)]
struct Held {
    /// By receipt: when to extend it, and how often.
    times: HashMap<Arc<str>, (Instant, Duration)>,
    order: BTreeSet<(Instant, Arc<str>)>,
}

impl Held {
    fn add(&mut self, receipt: Arc<str>, now: Instant, interval: Duration) {
        self.order.insert((now + interval, receipt.clone()));
        self.times.insert(receipt, (now + interval, interval));
    }

    fn take_due(&mut self, now: Instant) -> Vec<String> {
        let mut due = Vec::new();
        while due.len() < MAX_BATCH && self.order.first().is_some_and(|(time, _)| *time <= now) {
            let Some((_, receipt)) = self.order.pop_first() else { break };
            due.push(receipt.to_string());
            let interval = self.times[&receipt].1;
            self.add(receipt, now, interval);
        }
        due
    }
}

impl Leases {
    pub(super) fn hold(&self, jobs: &[Job]) {
        let (mut held, now) = (self.held.lock(), Instant::now());
        for job in jobs {
            let ttr = job.ttr.and_then(|ttr| Duration::try_from(ttr).ok()).unwrap_or_default();
            held.add(job.receipt.as_str().into(), now, (ttr / SHARE).max(Duration::from_millis(1)));
        }
        self.has_new.notify_one();
    }

    pub(super) fn is_held(&self, receipt: &str) -> bool {
        self.held.lock().times.contains_key(receipt)
    }

    pub(super) fn release<'a>(&self, receipts: impl IntoIterator<Item = &'a String>) {
        let mut held = self.held.lock();
        for receipt in receipts {
            if let Some((receipt, (time, _))) = held.times.remove_entry(&**receipt) {
                held.order.remove(&(time, receipt));
            }
        }
    }

    pub(super) async fn keep(self: Arc<Self>, queue: Queue) {
        // Side by side, so that a call that hangs holds up no other job's.
        let mut calls = JoinSet::new();
        loop {
            let next = self.held.lock().order.first().map(|(time, _)| *time);
            tokio::select! {
                () = self.has_new.notified() => {}
                Some(_) = calls.join_next() => {}
                () = time::sleep_until(next.unwrap_or_else(Instant::now)), if next.is_some() && calls.len() < MAX_CALLS => {
                    let receipts = self.held.lock().take_due(Instant::now());
                    if !receipts.is_empty() {
                        calls.spawn(self.clone().extend(queue.clone(), receipts));
                    }
                }
            }
        }
    }

    async fn extend(self: Arc<Self>, queue: Queue, receipts: Vec<String>) {
        let request = ExtendRequest { receipts, ttr: None };
        let reply = queue.persist(|mut client| {
            let request = request.clone();
            async move { client.extend(request).await }
        });
        if let Ok(reply) = reply.await {
            self.release(&reply.stale_receipts);
        }
    }
}
