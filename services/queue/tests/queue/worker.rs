//! The client's worker.

use std::{future::pending, sync::Arc};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use weft_client::queue::{Delivery, GiveUp, HandlerError, Raw};

use crate::support::*;

on_every_store!(
    each_topic_has_its_own_typed_or_raw_handler,
    a_batch_handler_gets_up_to_its_size,
    a_worker_holds_no_more_jobs_than_its_concurrency,
    a_handler_keeps_its_job_past_the_ttr,
    an_error_a_panic_or_a_bad_body_fails_only_its_job,
    a_poison_job_takes_no_others_of_its_batch_to_the_dead,
    a_stop_waits_for_the_handlers_and_loses_nothing,
    a_stop_gives_up_on_a_handler_after_the_grace,
    a_worker_fails_if_its_topic_is_refused,
);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Order {
    number: u32,
}

/// What handlers have seen.
#[derive(Clone)]
struct Seen<T>(Arc<Mutex<Vec<T>>>);

impl<T: Clone> Seen<T> {
    fn new() -> Self {
        Self(Arc::default())
    }

    fn add(&self, item: T) -> std::future::Ready<Result<(), HandlerError>> {
        self.0.lock().push(item);
        std::future::ready(Ok(()))
    }

    fn all(&self) -> Vec<T> {
        self.0.lock().clone()
    }

    async fn has(&self, count: usize) {
        eventually(&format!("{count} calls of the handler"), async || self.0.lock().len() >= count).await;
    }
}

/// A handler that notes its job, and then waits until the gate opens.
fn gated(
    seen: &Seen<String>,
    gate: &Arc<Semaphore>,
) -> impl Fn(Delivery<Raw>) -> futures_util::future::BoxFuture<'static, Result<(), HandlerError>> + use<> {
    let (seen, gate) = (seen.clone(), gate.clone());
    move |job| {
        let (noted, gate) = (seen.add(job.id), gate.clone());
        Box::pin(async move {
            drop(gate.acquire().await?);
            noted.await
        })
    }
}

async fn each_topic_has_its_own_typed_or_raw_handler(place: Place) {
    let (q, orders, blobs) = (place.open().await, Seen::new(), Seen::new());
    let (raw, (typed_log, raw_log)) = (q.beside("raw"), (orders.clone(), blobs.clone()));
    q.push(NewJob::json(&q.topic, &Order { number: 42 }).unwrap().id("a").at(long_ago(0))).await;
    q.push_all([NewJob::bytes(&raw.topic, [0, 255]), NewJob::text(&raw.topic, "hi")]).await;
    let worker = q
        .queue
        .worker()
        .handle(&q.topic, move |job: Delivery<Order>| typed_log.add((job.id, job.body, job.attempt, job.due)))
        .handle(&raw.topic, move |job: Delivery<Raw>| raw_log.add(job.body.0));
    worker.run(async { _ = tokio::join!(orders.has(1), blobs.has(2)) }).await.unwrap();
    assert_eq!(orders.all(), [("a".to_owned(), Order { number: 42 }, 1, long_ago(0))]);
    assert_eq!(sorted(blobs.all()), [&[0, 255], b"hi"]);
    assert_eq!((q.counts().await, raw.counts().await), ([0; 4], [0; 4]));
}

async fn a_batch_handler_gets_up_to_its_size(place: Place) {
    let (q, batches) = (place.open().await, Seen::new());
    let (pushed, log) = (q.push_numbered(25).await, batches.clone());
    let handler = move |jobs: Vec<Delivery<Raw>>| log.add(Vec::from_iter(jobs.into_iter().map(|job| job.id)));
    q.queue.worker().handle_batch(&q.topic, 10, handler).run(q.reaches([0; 4])).await.unwrap();
    assert_eq!(Vec::from_iter(batches.all().iter().map(Vec::len)), [10, 10, 5]);
    assert_eq!(sorted(batches.all().concat()), pushed);
}

async fn a_worker_holds_no_more_jobs_than_its_concurrency(place: Place) {
    let (q, seen, gate) = (place.open().await, Seen::new(), Arc::new(Semaphore::new(0)));
    let pushed = q.push_numbered(20).await;
    let script = async {
        seen.has(3).await;
        sleep(MOMENT).await;
        assert_eq!((seen.all().len(), q.counts().await), (3, [0, 17, 3, 0]));
        gate.add_permits(1);
        q.reaches([0; 4]).await;
    };
    q.queue.worker().concurrency(3).handle(&q.topic, gated(&seen, &gate)).run(script).await.unwrap();
    assert_eq!(sorted(seen.all()), pushed);
}

async fn a_handler_keeps_its_job_past_the_ttr(place: Place) {
    let (q, seen, gate) = (place.open_eager().await, Seen::new(), Arc::new(Semaphore::new(0)));
    q.push(q.job("a").ttr(secs(1))).await;
    let script = async {
        seen.has(1).await;
        assert_eq!(q.try_pop(1, ms(1500)).await.unwrap(), []);
        gate.add_permits(1);
    };
    q.queue.worker().handle(&q.topic, gated(&seen, &gate)).run(script).await.unwrap();
    assert_eq!((seen.all(), q.counts().await), (vec!["a".to_owned()], [0; 4]));
}

async fn an_error_a_panic_or_a_bad_body_fails_only_its_job(place: Place) {
    let q = place.open_eager().await;
    q.push_all(["1", "2", "3", "4", "5", "null"].map(|id| q.job(id).retries(1))).await;
    let handler = async |job: Delivery<u32>| -> Result<(), HandlerError> {
        match job.body {
            1 => Err("out of stock".into()),
            // Unlike `panic!`, this prints no backtrace, which takes seconds.
            2 => std::panic::resume_unwind(Box::new("oh no")),
            3 => Err(GiveUp("no such order".into()).into()),
            4 if job.attempt == 1 => Err("not yet".into()),
            _ => Ok(()),
        }
    };
    q.queue.worker().concurrency(2).handle(&q.topic, handler).run(q.reaches([0, 0, 0, 4])).await.unwrap();
    let unfit =
        "the body does not fit the handler's type: invalid type: null, expected u32 at line 1 column 4";
    for (id, attempt, reason) in [
        ("1", 2, "out of stock"),
        ("2", 2, "the handler panicked: oh no"),
        ("3", 1, "no such order"),
        ("null", 2, unfit),
    ] {
        let job = q.get(id).await;
        assert_eq!((job.attempt, &*job.reason), (attempt, reason));
    }
}

async fn a_poison_job_takes_no_others_of_its_batch_to_the_dead(place: Place) {
    let (q, batches) = (place.open_eager().await, Seen::new());
    q.push_all(["1", "2", "3", "4", "not a number"].map(|id| q.job(id).retries(1))).await;
    let log = batches.clone();
    let handler = move |jobs: Vec<Delivery<u32>>| {
        let numbers = sorted(Vec::from_iter(jobs.iter().map(|job| job.body)));
        let (is_poisoned, noted) = (numbers.contains(&3), log.add(numbers));
        async move { if is_poisoned { Err("poison".into()) } else { noted.await } }
    };
    q.queue.worker().handle_batch(&q.topic, 10, handler).run(q.reaches([0, 0, 0, 2])).await.unwrap();
    assert_eq!(sorted(batches.all()), [vec![1], vec![1, 2, 3, 4], vec![2], vec![3], vec![4]]);
    assert_eq!(q.get("3").await.reason, "poison");
    assert_eq!(q.get("not a number").await.state(), JobState::Dead);
}

async fn a_stop_waits_for_the_handlers_and_loses_nothing(place: Place) {
    let (q, seen) = (place.open().await, Seen::new());
    let pushed = q.push_numbered(500).await;
    for stop_after in [1, 10, 20] {
        let log = seen.clone();
        let handler = move |job: Delivery<Raw>| {
            let log = log.clone();
            async move {
                sleep(ms(fastrand::u64(5..20))).await;
                log.add(job.id).await
            }
        };
        let enough = seen.all().len() + stop_after;
        q.queue.worker().concurrency(8).handle(&q.topic, handler).run(seen.has(enough)).await.unwrap();
    }
    let left = q.take_all(500 - seen.all().len()).await;
    assert!(left.iter().all(|job| job.attempt == 1));
    assert_eq!(sorted(seen.all().into_iter().chain(left.into_iter().map(|job| job.id)).collect()), pushed);
}

async fn a_stop_gives_up_on_a_handler_after_the_grace(place: Place) {
    let (q, seen, gate) = (place.open_eager().await, Seen::new(), Arc::new(Semaphore::new(0)));
    q.push(q.job("a").ttr(ms(300)).retries(100)).await;
    q.queue.worker().grace(ms(50)).handle(&q.topic, gated(&seen, &gate)).run(seen.has(1)).await.unwrap();
    assert_eq!(q.take().await.reason, "its ttr ran out");
}

async fn a_worker_fails_if_its_topic_is_refused(place: Place) {
    let (q, handler) = (place.open().await, async |_: Delivery<Raw>| Ok(()));
    let ended = q.queue.worker().handle(&q.topic, handler).handle("", handler).run(pending()).await;
    assert_eq!(refusal(ended), "topic: from 1 to 128 characters, not 0");
}
