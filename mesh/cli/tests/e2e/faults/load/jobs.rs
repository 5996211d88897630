//! Every acknowledged job reaches a worker, and none comes early.

use std::{cell::RefCell, collections::BTreeSet, future::pending, time::SystemTime};

use futures_util::future::join_all;
use tokio::sync::{Mutex, mpsc};
use weft_client::queue::{Delivery, NewJob};
use weft_proto::queue::{StatsRequest, TopicStats};

use super::{Scene, converges, same};
use crate::{faults::journal::Work, support::*};

const TOPIC: &str = "shop.numbers";

/// A number, and the earliest time at which it may come.
type Body = (u64, SystemTime);

pub struct Jobs<'a> {
    scene: &'a Scene,
    acknowledged: Mutex<BTreeSet<u64>>,
    handled: RefCell<BTreeSet<u64>>,
}

impl<'a> Jobs<'a> {
    pub fn new(scene: &'a Scene) -> Self {
        Self { scene, acknowledged: Mutex::default(), handled: RefCell::default() }
    }

    pub async fn run(&self) {
        let (deliver, mut deliveries) = mpsc::unbounded_channel();
        let workers = self.scene.programs.iter().map(async |program| {
            let deliver = deliver.clone();
            let handler = move |job: Delivery<Body>| {
                std::future::ready(deliver.send((job.body, SystemTime::now())).map_err(Into::into))
            };
            program.queue().worker().concurrency(4).handle(TOPIC, handler).run(pending()).await.unwrap();
        });
        let noting = async {
            while let Some(((number, due), came)) = deliveries.recv().await {
                assert!(came >= due, "job {number} came early");
                self.handled.borrow_mut().insert(number);
                self.scene.journal.done(Work::Delivery, Instant::now());
            }
        };
        tokio::join!(self.produce(), join_all(workers), noting);
    }

    async fn produce(&self) {
        for (number, program) in (0..).zip(self.scene.programs.iter().cycle()) {
            sleep(ms(150)).await;
            let (mut acknowledged, delay) = (self.acknowledged.lock().await, ms(number % 5 * 200));
            let job = NewJob::json(TOPIC, &(number, SystemTime::now() + delay)).unwrap();
            let job = job.delay(delay).ttr(secs(2)).retries(1000);
            if self.scene.journal.attempt(Work::Push, program.queue().push(job)).await.is_ok() {
                acknowledged.insert(number);
            }
        }
    }

    pub async fn audit(&self) {
        let acknowledged = std::mem::take(&mut *self.acknowledged.lock().await);
        converges("the acknowledged jobs are handled", async || {
            same(&acknowledged - &*self.handled.borrow(), BTreeSet::new())
        })
        .await;
    }

    /// A job that was handled is finished in the end, also if a fault took the first word of that.
    pub async fn assert_none_is_left(&self) {
        let _no_pushes = self.acknowledged.lock().await;
        converges("the topic is empty", async || {
            let request = StatsRequest { topic: TOPIC.into(), ..StatsRequest::default() };
            let topics = self.scene.operator.queue().service().stats(request).await?.into_inner().topics;
            let TopicStats { delayed, ready, reserved, dead, .. } = topics[0];
            same([delayed, ready, reserved, dead], [0; 4])
        })
        .await;
    }
}
