//! Get, Cancel and Reschedule.

use futures_util::future::join_all;

use crate::{pushing::one_in_each_state, support::*};

on_every_store!(
    get_shows_where_a_job_stands_and_no_receipt,
    an_unknown_job_is_not_found,
    cancel_removes_a_job_that_is_held_only_by_force,
    a_job_whose_ttr_ran_out_can_be_cancelled_or_rescheduled,
    reschedule_moves_only_a_job_that_waits,
    a_job_is_either_cancelled_or_delivered,
);

async fn get_shows_where_a_job_stands_and_no_receipt(place: Place) {
    let q = place.open().await;
    let held = one_in_each_state(&q).await;
    for (id, state, attempt, is_waiting) in [
        ("delayed", JobState::Delayed, 0, true),
        ("ready", JobState::Ready, 0, true),
        ("reserved", JobState::Reserved, 1, false),
        ("dead", JobState::Dead, 1, false),
    ] {
        let job = q.get(id).await;
        assert_eq!((job.state(), job.attempt, &*job.receipt), (state, attempt, ""));
        assert_eq!((job.due_time.is_some(), job.end_time.is_none()), (is_waiting, is_waiting));
    }
    assert_eq!(q.get("reserved").await, Job { receipt: String::new(), due_time: None, ..held });
}

async fn an_unknown_job_is_not_found(place: Place) {
    let q = place.open().await;
    q.finish(&[q.hold(q.job("a")).await]).await;
    for q in [q.beside("none"), q] {
        assert_eq!(error_kind(q.try_get("a").await), ErrorKind::NotFound);
        assert_eq!(error_kind(q.cancel("a", true).await), ErrorKind::NotFound);
        assert_eq!(error_kind(q.reschedule("a", None).await), ErrorKind::NotFound);
        assert!(!q.queue.cancel(&q.topic, "a").await.unwrap());
    }
}

async fn cancel_removes_a_job_that_is_held_only_by_force(place: Place) {
    let q = place.open().await;
    let held = one_in_each_state(&q).await;
    for id in ["delayed", "ready", "dead"] {
        assert!(q.queue.cancel(&q.topic, id).await.unwrap());
    }
    assert_eq!(error_kind(q.queue.cancel(&q.topic, "reserved").await), ErrorKind::JobReserved);
    assert_eq!(q.counts().await, [0, 0, 1, 0]);
    q.cancel("reserved", true).await.unwrap();
    assert_eq!(q.counts().await, [0; 4]);
    assert_eq!(q.finish(std::slice::from_ref(&held)).await, [&*held.receipt]);
}

async fn a_job_whose_ttr_ran_out_can_be_cancelled_or_rescheduled(place: Place) {
    let q = place.open().await;
    q.push_all([q.job("a"), q.job("b")]).await;
    q.extend(&q.take_all(2).await, Some(ms(10))).await;
    sleep(ms(20)).await;
    q.cancel("a", false).await.unwrap();
    q.reschedule("b", Some(HOUR)).await.unwrap();
    assert_eq!(q.counts().await, [1, 0, 0, 0]);
}

async fn reschedule_moves_only_a_job_that_waits(place: Place) {
    let q = place.open().await;
    one_in_each_state(&q).await;
    assert_eq!(error_kind(q.reschedule("reserved", None).await), ErrorKind::JobReserved);
    assert_eq!(error_kind(q.reschedule("dead", None).await), ErrorKind::JobDead);
    let (due, expected) = timed(HOUR, q.reschedule("ready", Some(HOUR))).await;
    assert!(expected.contains(due.as_ref().unwrap()));
    assert_eq!(time(q.get("ready").await.due_time), due.unwrap());
    assert_eq!(q.pop(10).await, []);

    let when = Some(reschedule_request::When::DueTime(long_ago(0).into()));
    let (mut api, request) = (q.api(), RescheduleRequest { topic: q.topic(), id: "delayed".into(), when });
    let (job, reply) = tokio::join!(q.take(), api.reschedule(request));
    assert_eq!(time(reply.unwrap().get_ref().due_time), long_ago(0));
    assert_eq!((&*job.id, time(job.due_time), job.attempt), ("delayed", long_ago(0), 1));
}

async fn a_job_is_either_cancelled_or_delivered(place: Place) {
    let q = place.open().await;
    race_cancel_against_pop(&q, &q).await;
}

pub async fn race_cancel_against_pop(canceller: &Caller, consumer: &Caller) {
    let pushed = canceller.push_numbered(200).await;
    let cancelling = pushed.chunks(50).map(async |some| {
        let mut held = Vec::new();
        for id in some {
            if let refused @ Err(_) = canceller.cancel(id, false).await {
                assert_eq!(error_kind(refused), ErrorKind::JobReserved);
                held.push(&**id);
            }
        }
        held
    });
    let popping = async {
        let mut jobs = Vec::new();
        while let more = consumer.pop(5).await
            && !more.is_empty()
        {
            jobs.extend(more);
        }
        jobs
    };
    let (not_cancelled, delivered) = tokio::join!(join_all(cancelling), popping);
    assert_eq!(not_cancelled.concat(), sorted(ids(&delivered)));
    assert_eq!(canceller.counts().await, [0, 0, delivered.len() as u32, 0]);
}
