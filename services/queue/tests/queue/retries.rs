//! What follows a failure, or a ttr that runs out.

use crate::support::*;

on_every_store!(
    a_job_whose_ttr_runs_out_comes_back_after_its_wait_until_it_is_dead,
    a_pop_that_does_not_wait_finds_a_job_whose_ttr_ran_out,
    a_job_whose_ttr_ran_out_is_not_held_up_by_a_backlog,
    the_wait_is_the_delay_times_the_attempt_between_a_floor_and_a_cap,
    a_topic_can_have_its_own_backoff,
    fail_can_name_its_delay_which_wakes_a_consumer,
    a_job_is_dead_after_give_up_or_its_last_retry,
    a_reason_is_kept_up_to_1000_bytes,
);

async fn a_job_whose_ttr_runs_out_comes_back_after_its_wait_until_it_is_dead(place: Place) {
    let q = place.open_with("backoff: {min: 30ms}").await;
    let mut job = q.hold(q.job("a").ttr(ms(40)).retries(2)).await;
    for (attempt, wait) in [(2, ms(30)), (3, ms(60))] {
        let due = time(job.end_time) + wait;
        job = q.take().await;
        assert_eq!((job.attempt, time(job.due_time), &*job.reason), (attempt, due, "its ttr ran out"));
        assert!(SystemTime::now() >= due);
    }
    q.reaches([0, 0, 0, 1]).await;
    let dead = q.get("a").await;
    assert_eq!((dead.state(), dead.attempt, dead.end_time), (JobState::Dead, 3, job.end_time));
}

async fn a_pop_that_does_not_wait_finds_a_job_whose_ttr_ran_out(place: Place) {
    let q = place.open_eager().await;
    q.hold(q.job("a").ttr(ms(10))).await;
    drop(q);
    sleep(ms(20)).await;
    assert_eq!(ids(&place.open_eager().await.pop(1).await), ["a"]);
}

async fn a_job_whose_ttr_ran_out_is_not_held_up_by_a_backlog(place: Place) {
    let q = place.open_eager().await;
    q.hold(q.job("lapsed").ttr(ms(10))).await;
    sleep(ms(20)).await;
    let bucket = |id: &str| crc32fast::hash(id.as_bytes()) % place.buckets;
    let others = numbered(200).into_iter().filter(|id| place.buckets == 1 || bucket(id) != bucket("lapsed"));
    q.push_all(others.map(|id| q.job(&id))).await;
    // Only the order within a bucket is promised, so each of the others may have a turn first.
    let mut first = Vec::new();
    for _ in 0..2 * place.buckets {
        first.push(q.take().await);
    }
    assert!(ids(&first).contains(&"lapsed"), "{:?}", ids(&first));
}

/// Fails a job with this delay once for each wait, which must be the one that follows.
async fn assert_waits(q: &Caller, delay: u64, waits: &[u64]) {
    let id = q.push(NewJob::text(&q.topic, "").delay(secs(delay)).retries(10)).await.id;
    for &wait in waits {
        q.reschedule(&id, None).await.unwrap();
        let job = q.take().await;
        let (_, due) = timed(secs(wait), q.fail(&[job], because("no"))).await;
        let job = q.get(&id).await;
        assert!(due.contains(&time(job.due_time)), "not {wait} s: {job:?}");
    }
    q.cancel(&id, false).await.unwrap();
}

async fn the_wait_is_the_delay_times_the_attempt_between_a_floor_and_a_cap(place: Place) {
    let q = place.open().await;
    assert_waits(&q, 0, &[1, 2, 3]).await;
    assert_waits(&q, 10, &[10, 20, 30]).await;
    assert_waits(&q, 1800, &[1800, 3600, 3600]).await;
}

async fn a_topic_can_have_its_own_backoff(place: Place) {
    let settings = "backoff: {factor: 0.5, min: 2s, max: 25s}\n\
        topics: {TOPIC.Mail: {backoff: {kind: exponential, time: 10s}}}";
    let q = place.open_with(settings).await;
    assert_waits(&q, 20, &[10, 20, 25]).await;
    assert_waits(&q, 1, &[2, 4]).await;
    assert_waits(&q.beside("mail"), 600, &[10, 20, 40]).await;
}

async fn fail_can_name_its_delay_which_wakes_a_consumer(place: Place) {
    let q = place.open_with("backoff: {min: 1h}").await;
    let jobs = [q.hold(q.job("a")).await];
    let failing = timed(ms(50), q.fail(&jobs, FailRequest { delay: span(ms(50)), ..because("busy") }));
    let (job, (_, due)) = tokio::join!(q.take(), failing);
    assert_eq!((job.attempt, &*job.reason), (2, "busy"));
    assert!(due.contains(&time(job.due_time)), "{job:?}");
}

async fn a_job_is_dead_after_give_up_or_its_last_retry(place: Place) {
    let q = place.open_eager().await;
    q.fail(&[q.hold(q.job("given up")).await], FailRequest { give_up: true, ..because("never") }).await;
    q.fail(&[q.hold(q.job("used up").retries(1)).await], because("once")).await;
    q.fail(&[q.take().await], FailRequest { delay: span(HOUR), ..because("twice") }).await;
    for (id, attempt, reason) in [("given up", 1, "never"), ("used up", 2, "twice")] {
        let job = q.get(id).await;
        assert_eq!((job.state(), job.attempt, &*job.reason), (JobState::Dead, attempt, reason));
    }
    assert_eq!(q.pop(10).await, []);
}

async fn a_reason_is_kept_up_to_1000_bytes(place: Place) {
    let q = place.open_eager().await;
    let mut job = q.hold(q.job("a").retries(5)).await;
    for (given, kept) in
        [("界".repeat(400), "界".repeat(333)), ("a\0b".into(), "a b".into()), Default::default()]
    {
        q.fail(&[job], because(&given)).await;
        job = q.take().await;
        assert_eq!((&job.reason, &job.content, job.retries), (&kept, &text("a"), 5));
    }
}
