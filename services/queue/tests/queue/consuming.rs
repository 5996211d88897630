//! The Consume stream.

use crate::support::*;

on_every_store!(
    a_stream_gets_no_more_than_it_has_asked_for,
    credit_beyond_one_reply_is_all_used,
    stop_ends_a_stream_and_leaves_its_jobs_held,
    a_half_closed_stream_ends_once_its_credit_is_used,
    a_stream_that_is_dropped_gives_back_what_it_had_not_sent,
);

async fn a_stream_gets_no_more_than_it_has_asked_for(place: Place) {
    let q = place.open().await;
    q.push_numbered(10).await;
    let mut consumer = q.consume(0).await;
    assert!(consumer.is_silent().await);
    consumer.send(more(1));
    consumer.send(more(2));
    consumer.receive(3).await;
    assert!(consumer.is_silent().await);
    assert_eq!(q.counts().await, [0, 7, 3, 0]);

    consumer.send(more(8));
    consumer.receive(7).await;
    q.push_all([q.job("a"), q.job("b")]).await;
    consumer.receive(1).await;
    assert_eq!(q.counts().await, [0, 1, 11, 0]);
}

async fn credit_beyond_one_reply_is_all_used(place: Place) {
    let q = place.open().await;
    let pushed = q.push_numbered(2100).await;
    assert_eq!(sorted(ids(&q.consume(100_000).await.receive(2100).await)), pushed);
}

async fn stop_ends_a_stream_and_leaves_its_jobs_held(place: Place) {
    let q = place.open().await;
    q.push(q.job("a")).await;
    let mut consumer = q.consume(5).await;
    let jobs = consumer.receive(1).await;
    assert!(consumer.is_silent().await);
    consumer.send(ConsumeRequest { stop: true, ..more(0) });
    assert_eq!(consumer.replies.message().await.unwrap(), None);
    assert_eq!(q.hold(q.job("b").ttr(HOUR)).await.attempt, 1);
    assert_eq!(q.finish(&jobs).await, NONE);
}

async fn a_half_closed_stream_ends_once_its_credit_is_used(place: Place) {
    let q = place.open().await;
    q.push(q.job("a")).await;
    let mut consumer = q.consume(2).await;
    consumer.requests = None;
    consumer.receive(1).await;
    assert!(consumer.is_silent().await);
    q.push_all([q.job("b"), q.job("c")]).await;
    consumer.receive(1).await;
    assert_eq!(consumer.replies.message().await.unwrap(), None);
    assert_eq!(q.counts().await, [0, 1, 2, 0]);
}

async fn a_stream_that_is_dropped_gives_back_what_it_had_not_sent(place: Place) {
    let q = place.open().await;
    let mut consumer = q.consume(1).await;
    assert!(consumer.is_silent().await);
    q.push(q.job("a").ttr(HOUR)).await;
    q.reaches([0, 0, 1, 0]).await;
    sleep(MOMENT).await;
    drop(consumer);
    assert_eq!(q.take().await.attempt, 1);
}

#[tokio::test]
async fn a_silent_stream_has_heartbeats_if_it_asks_for_them() {
    let q = Place::sqlite().open().await;
    let first = ConsumeRequest { topic: q.topic(), heartbeats: true, ..more(0) };
    let (mut beating, mut plain) = (q.try_consume(first).await.unwrap(), q.consume(0).await);
    tokio::time::pause();
    let heard =
        tokio::join!(timeout(secs(6), beating.replies.message()), timeout(HOUR, plain.replies.message()));
    assert_eq!(heard.0.unwrap().unwrap(), Some(ConsumeResponse::default()));
    assert!(heard.1.is_err());
}
