//! Two engines on one store.

use crate::{by_id::race_cancel_against_pop, popping::share_out, support::*};

on_shared_stores!(
    a_push_wakes_a_consumer_on_another_engine_before_its_poll,
    two_engines_never_share_a_job,
    a_job_is_either_cancelled_on_one_engine_or_delivered_on_the_other,
    one_engine_sees_at_once_what_the_other_did,
);

async fn a_push_wakes_a_consumer_on_another_engine_before_its_poll(place: Place) {
    let (engines, mut waits) = ([place.open().await, place.open().await], Vec::new());
    for (turn, id) in numbered(9).iter().enumerate() {
        let (producer, consumer) = (&engines[turn % 2], &engines[1 - turn % 2]);
        // The consumer has just looked, so its poll is a second away.
        assert_eq!(consumer.pop(1).await, []);
        let pushing = async {
            sleep(ms(20)).await;
            producer.push(producer.job(id)).await;
            Instant::now()
        };
        let (job, pushed) = tokio::join!(consumer.take(), pushing);
        assert_eq!(job.id, *id);
        waits.push(pushed.elapsed());
    }
    assert!(sorted(waits.clone())[6] < ms(400), "{waits:?}");
}

async fn two_engines_never_share_a_job(place: Place) {
    share_out(&[place.open().await, place.open().await]).await;
}

async fn a_job_is_either_cancelled_on_one_engine_or_delivered_on_the_other(place: Place) {
    race_cancel_against_pop(&place.open().await, &place.open().await).await;
}

async fn one_engine_sees_at_once_what_the_other_did(place: Place) {
    let (one, two) = (place.open().await, place.open().await);
    assert_eq!(two.pop(1).await, []);
    one.pause().await;
    one.push(one.job("a")).await;
    assert_eq!(two.pop(1).await, []);
    one.resume().await;
    let jobs = two.pop(1).await;
    assert_eq!(ids(&jobs), ["a"]);
    assert_eq!(one.finish(&jobs).await, NONE);
    assert_eq!(two.counts().await, [0; 4]);
}
