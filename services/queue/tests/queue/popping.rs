//! When jobs come, in which order, and to whom.

use std::{
    pin::pin,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use futures_util::future::join_all;

use crate::support::*;

on_every_store!(
    no_job_comes_early,
    jobs_come_in_due_order_within_a_bucket,
    equal_delays_keep_the_order_of_their_batch,
    pop_takes_up_to_its_count_and_one_by_default,
    pop_gives_nothing_once_its_wait_is_over,
    a_waiting_pop_is_woken_by_a_push,
    large_jobs_come_in_replies_that_a_client_accepts,
    a_pop_that_is_cancelled_while_it_waits_takes_nothing,
    a_pop_that_is_cancelled_as_its_job_comes_gives_it_back,
    many_consumers_never_share_a_job,
);

/// Each bucket's jobs must have come in the order of their ids.
#[track_caller]
fn assert_in_order(place: &Place, jobs: &[Job]) {
    for bucket in 0..place.buckets {
        let mut own = ids(jobs);
        own.retain(|id| crc32fast::hash(id.as_bytes()) % place.buckets == bucket);
        assert!(!own.is_empty() && own.is_sorted(), "bucket {bucket}: {own:?}");
    }
}

async fn no_job_comes_early(place: Place) {
    let (q, before) = (place.open().await, SystemTime::now());
    let delay = |id: &str| ms(50 + 10 * id.parse::<u64>().unwrap());
    q.push_all(numbered(20).iter().map(|id| q.job(id).delay(delay(id)))).await;
    for turn in 0..20 {
        let job = if turn % 2 == 0 { q.take().await } else { q.consume(1).await.receive(1).await.remove(0) };
        let (due, reserved) = (time(job.due_time), time(job.end_time) - secs(30));
        assert!(
            before + delay(&job.id) <= due && due <= reserved && reserved <= SystemTime::now(),
            "{job:?}"
        );
    }
}

async fn jobs_come_in_due_order_within_a_bucket(place: Place) {
    let (q, mut names) = (place.open().await, numbered(100));
    fastrand::shuffle(&mut names);
    // The ids run against the times, so that an order by id would show.
    q.push_all(names.iter().map(|id| q.job(id).at(long_ago(100 - id.parse::<u64>().unwrap())))).await;
    let mut jobs = [q.take_all(1).await, q.take_all(30).await, q.take_all(69).await].concat();
    jobs.reverse();
    assert_in_order(&place, &jobs);
}

async fn equal_delays_keep_the_order_of_their_batch(place: Place) {
    let q = place.open().await;
    for delay in [0, 20] {
        let q = q.beside(&delay.to_string());
        q.push_all(numbered(100).iter().rev().map(|id| q.job(id).delay(ms(delay)))).await;
        let mut jobs = q.take_all(100).await;
        jobs.reverse();
        assert_in_order(&place, &jobs);
    }
}

async fn pop_takes_up_to_its_count_and_one_by_default(place: Place) {
    let q = place.open().await;
    q.push_numbered(1020).await;
    for (count, expected) in [(0, 1), (7, 7), (1000, 1000), (1000, 12), (1000, 0)] {
        assert_eq!(q.pop(count).await.len(), expected);
    }
}

async fn pop_gives_nothing_once_its_wait_is_over(place: Place) {
    let q = place.open().await;
    assert_eq!(q.pop(1).await, []);
    assert_eq!(q.stats().await.buckets, 0, "a Pop makes no topic");
    q.push(q.job("later").delay(HOUR)).await;
    assert_eq!(q.pop(1).await, []);
    let started = Instant::now();
    assert_eq!(q.try_pop(1, ms(150)).await.unwrap(), []);
    assert!(started.elapsed() >= ms(150));
}

async fn a_waiting_pop_is_woken_by_a_push(place: Place) {
    let q = place.open().await;
    // The first makes the topic.
    for id in ["first", "second"] {
        let pushing = async {
            sleep(MOMENT).await;
            q.push(q.job(id)).await
        };
        let (jobs, _) = tokio::join!(q.try_pop(10, secs(600)), pushing);
        assert_eq!(ids(&jobs.unwrap()), [id]);
    }
}

async fn large_jobs_come_in_replies_that_a_client_accepts(place: Place) {
    let (q, body) = (place.open().await, "x".repeat(MIB - 100));
    for id in numbered(7) {
        q.push(NewJob::text(&q.topic, &body).id(id)).await;
    }
    let replies = [q.pop(1000).await, q.pop(1000).await, q.pop(1000).await];
    assert_eq!(replies.each_ref().map(Vec::len), [3, 3, 1]);
    assert!(replies.iter().flatten().all(|job| job.content == text(&body) && job.attempt == 1));
}

async fn a_pop_that_is_cancelled_while_it_waits_takes_nothing(place: Place) {
    let q = place.open().await;
    assert!(timeout(MOMENT, q.take()).await.is_err());
    q.push(q.job("a").ttr(HOUR)).await;
    assert_eq!(q.take().await.attempt, 1);
}

async fn a_pop_that_is_cancelled_as_its_job_comes_gives_it_back(place: Place) {
    let q = place.open().await;
    let pushed = {
        let mut popping = pin!(q.take());
        assert!(timeout(MOMENT, &mut popping).await.is_err());
        let pushed = q.push(q.job("a").ttr(HOUR).retries(0)).await;
        q.reaches([0, 0, 1, 0]).await;
        sleep(MOMENT).await;
        pushed
    };
    let job = q.take().await;
    assert_eq!((job.attempt, job.due_time), (1, pushed.due_time));
}

async fn many_consumers_never_share_a_job(place: Place) {
    let q = place.open().await;
    share_out(&[q]).await;
}

/// Sixteen consumers, spread over the engines, take jobs while they are pushed.
pub async fn share_out(engines: &[Caller]) {
    let taken = AtomicUsize::new(0);
    let consumers = engines.iter().cycle().zip(1..=16).map(async |(q, count)| {
        let mut own = Vec::new();
        while taken.load(Relaxed) < 2000 {
            let jobs = q.try_pop(3 * count, ms(50)).await.unwrap();
            taken.fetch_add(jobs.len(), Relaxed);
            assert_eq!(q.finish(&jobs).await, NONE);
            own.extend(jobs);
        }
        own
    });
    let (jobs, pushed) = tokio::join!(join_all(consumers), engines[0].push_numbered(2000));
    assert_eq!(sorted(ids(&jobs.concat())), pushed);
    assert_eq!(engines[0].counts().await, [0; 4]);
}
