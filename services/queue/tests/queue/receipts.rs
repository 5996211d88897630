//! A receipt is good for one delivery, while its time runs.

use std::slice::from_ref;

use crate::support::*;

on_every_store!(
    a_receipt_is_stale_once_its_job_is_finished_or_failed,
    a_receipt_is_stale_once_its_time_has_run_out,
    an_old_receipt_does_not_touch_a_later_delivery,
    an_old_receipt_does_not_touch_a_new_job_with_its_id,
    a_stale_receipt_does_not_hinder_the_others_of_its_call,
    extend_holds_a_job_past_its_ttr,
);

/// No call accepts the receipt, or changes the job.
async fn assert_stale(q: &Caller, old: &Job) {
    let (jobs, stale) = (from_ref(old), [&*old.receipt]);
    let before = q.try_get(&old.id).await.ok();
    assert_eq!(q.extend(jobs, Some(HOUR)).await, stale);
    assert_eq!(q.fail(jobs, because("late")).await, stale);
    assert_eq!(q.fail(jobs, FailRequest { give_up: true, ..because("late") }).await, stale);
    assert_eq!(q.finish(jobs).await, stale);
    assert_eq!(q.try_get(&old.id).await.ok(), before);
}

async fn a_receipt_is_stale_once_its_job_is_finished_or_failed(place: Place) {
    let q = place.open_with("backoff: {min: 1h}").await;
    let (finished, failed) = (q.hold(q.job("finished")).await, q.hold(q.job("failed")).await);
    assert_eq!(q.finish(from_ref(&finished)).await, NONE);
    assert_eq!(q.fail(from_ref(&failed), because("first")).await, NONE);
    assert_stale(&q, &finished).await;
    assert_stale(&q, &failed).await;
    assert_eq!(q.counts().await, [1, 0, 0, 0]);
}

async fn a_receipt_is_stale_once_its_time_has_run_out(place: Place) {
    let q = place.open().await;
    let job = q.hold(q.job("a").ttr(ms(10))).await;
    // Nothing looks at the job meanwhile, so the store still has it as reserved.
    sleep(ms(20)).await;
    let (jobs, stale) = (from_ref(&job), [&*job.receipt]);
    assert_eq!(q.extend(jobs, None).await, stale);
    assert_eq!(q.fail(jobs, because("late")).await, stale);
    assert_eq!(q.finish(jobs).await, stale);
    assert_eq!(q.get("a").await.reason, "its ttr ran out");
}

async fn an_old_receipt_does_not_touch_a_later_delivery(place: Place) {
    let q = place.open_eager().await;
    let first = q.hold(q.job("a")).await;
    q.extend(from_ref(&first), Some(ms(10))).await;
    let second = q.take().await;
    assert_eq!(second.attempt, 2);
    assert_stale(&q, &first).await;
    assert_eq!(q.finish(&[second]).await, NONE);
}

async fn an_old_receipt_does_not_touch_a_new_job_with_its_id(place: Place) {
    let q = place.open().await;
    let first = q.hold(q.job("a")).await;
    q.finish(from_ref(&first)).await;
    let second = q.hold(q.job("a")).await;
    assert_stale(&q, &first).await;
    let third = q.hold(q.job("a").replace()).await;
    assert_stale(&q, &second).await;
    assert_eq!(q.finish(&[third]).await, NONE);
}

async fn a_stale_receipt_does_not_hinder_the_others_of_its_call(place: Place) {
    let q = place.open().await;
    let (a, b) = (q.hold(q.job("a")).await, q.hold(q.job("b")).await);
    let nowhere = Job { receipt: format!("{}.none:1f:a", q.topic), ..Job::default() };
    let jobs = [nowhere.clone(), a.clone(), a.clone(), b];
    assert_eq!(q.extend(&jobs, None).await, [&*nowhere.receipt]);
    assert_eq!(q.fail(&jobs[..1], because("")).await, [&*nowhere.receipt]);
    assert_eq!(q.finish(&jobs).await, [nowhere.receipt, a.receipt]);
    assert_eq!(q.counts().await, [0; 4]);
}

async fn extend_holds_a_job_past_its_ttr(place: Place) {
    let q = place.open_eager().await;
    let jobs = [q.hold(q.job("a").ttr(secs(1))).await];
    for (given, expected) in [(None, secs(1)), (Some(HOUR), HOUR)] {
        let (stale, end) = timed(expected, q.extend(&jobs, given)).await;
        assert_eq!(stale, NONE);
        assert!(end.contains(&time(q.get("a").await.end_time)));
    }
    assert_eq!(q.try_pop(1, ms(1100)).await.unwrap(), []);
    assert_eq!(q.finish(&jobs).await, NONE);
}
