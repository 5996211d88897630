//! Bounds the operations that run and that wait, so that a slow target ties up only so much.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::Refusal;

/// The size of a bulkhead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BulkheadConfig {
    /// Operations that may run at once.
    pub max_concurrent: u32,
    /// Operations that may wait for their turn.
    pub max_queued: u32,
}

/// Clones share their places. Those that wait are served in order.
#[derive(Clone, Debug)]
pub struct Bulkhead(Arc<Mutex<Places>>);

#[derive(Debug)]
struct Places {
    config: BulkheadConfig,
    running: u32,
    peak: u32,
    /// By ticket.
    queue: BTreeMap<u64, oneshot::Sender<()>>,
    next_ticket: u64,
}

/// A place in the bulkhead or in its queue, until it is dropped.
#[derive(Debug)]
pub struct BulkheadPermit {
    bulkhead: Bulkhead,
    ticket: u64,
}

impl Places {
    fn admit_waiting(&mut self) {
        while self.running < self.config.max_concurrent
            && let Some((_, waiter)) = self.queue.pop_first()
        {
            self.running += 1;
            let _ = waiter.send(());
        }
    }
}

impl Bulkhead {
    /// An empty bulkhead.
    pub fn new(config: BulkheadConfig) -> Self {
        Self(Arc::new(Mutex::new(Places {
            config,
            running: 0,
            peak: 0,
            queue: BTreeMap::new(),
            next_ticket: 0,
        })))
    }

    /// Changes its size. What runs or waits already is not turned out.
    pub fn resize(&self, config: BulkheadConfig) {
        let mut places = self.0.lock();
        places.config = config;
        places.admit_waiting();
    }

    /// How many operations run, and how many wait.
    pub fn usage(&self) -> (u32, usize) {
        let places = self.0.lock();
        (places.running, places.queue.len())
    }

    /// How many operations may run at once.
    pub fn capacity(&self) -> u32 {
        self.0.lock().config.max_concurrent
    }

    /// The most operations that have run at once since this was last asked.
    pub fn take_peak(&self) -> u32 {
        let places = &mut *self.0.lock();
        std::mem::replace(&mut places.peak, places.running).max(places.running)
    }

    /// Waits for a place, unless the queue is full too.
    pub async fn enter(&self) -> Result<BulkheadPermit, Refusal> {
        let (permit, turn) = {
            let mut places = self.0.lock();
            let ticket = places.next_ticket;
            let turn = if places.running < places.config.max_concurrent {
                places.running += 1;
                None
            } else if places.queue.len() < places.config.max_queued as usize {
                let (waiter, turn) = oneshot::channel();
                places.queue.insert(ticket, waiter);
                Some(turn)
            } else {
                return Err(Refusal::BulkheadFull);
            };
            places.next_ticket += 1;
            places.peak = places.peak.max(places.running);
            (BulkheadPermit { bulkhead: self.clone(), ticket }, turn)
        };
        if let Some(turn) = turn {
            let _ = turn.await;
        }
        Ok(permit)
    }

    /// Runs `operation` in a place.
    pub async fn run<T, E: From<Refusal>>(
        &self,
        operation: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let _permit = self.enter().await?;
        operation.await
    }
}

impl Drop for BulkheadPermit {
    fn drop(&mut self) {
        let mut places = self.bulkhead.0.lock();
        if places.queue.remove(&self.ticket).is_none() {
            places.running -= 1;
            places.admit_waiting();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::task::{Context, Poll, Waker};

    use proptest::prelude::*;

    use super::*;

    #[derive(Clone, Debug)]
    enum Step {
        Arrive,
        Leave(usize),
        Resize(u32, u32),
    }

    fn step() -> impl Strategy<Value = Step> {
        prop_oneof![4 => Just(Step::Arrive), 3 => any::<usize>().prop_map(Step::Leave), 1 => (1..5u32, 0..4u32).prop_map(|(a, b)| Step::Resize(a, b))]
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        /// The model is a list in order of arrival, of which the first `running` run.
        #[test]
        fn it_admits_in_order_up_to_its_size_and_loses_no_place(steps in prop::collection::vec(step(), 0..60)) {
            let mut config = BulkheadConfig { max_concurrent: 2, max_queued: 2 };
            let bulkhead = Bulkhead::new(config);
            let (mut present, mut running) = (Vec::new(), 0);
            let mut cx = Context::from_waker(Waker::noop());
            for step in steps {
                match step {
                    Step::Arrive => {
                        let has_room = running < config.max_concurrent as usize || present.len() - running < config.max_queued as usize;
                        let mut entering = Box::pin(bulkhead.enter());
                        match entering.as_mut().poll(&mut cx) {
                            Poll::Ready(Err(_)) => prop_assert!(!has_room),
                            polled => {
                                prop_assert!(has_room);
                                present.push((entering, polled));
                            }
                        }
                    }
                    Step::Leave(index) if !present.is_empty() => {
                        let index = index % present.len();
                        drop(present.remove(index));
                        running -= usize::from(index < running);
                    }
                    Step::Leave(_) => {}
                    Step::Resize(max_concurrent, max_queued) => {
                        config = BulkheadConfig { max_concurrent, max_queued };
                        bulkhead.resize(config);
                    }
                }
                running = running.max(present.len().min(config.max_concurrent as usize));
                for (index, (entering, polled)) in present.iter_mut().enumerate() {
                    if polled.is_pending() {
                        *polled = entering.as_mut().poll(&mut cx);
                    }
                    prop_assert_eq!(polled.is_ready(), index < running);
                }
                prop_assert_eq!(bulkhead.usage(), (running as u32, present.len() - running));
            }
        }
    }
}
