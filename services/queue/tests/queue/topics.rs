//! Counts, and pausing.

use crate::{pushing::one_in_each_state, support::*};

on_every_store!(
    stats_count_each_state_and_name_the_oldest_due_job,
    stats_list_topics_by_name_in_pages,
    a_paused_topic_does_all_but_deliver,
    resume_wakes_the_consumers_of_a_topic_that_was_paused_before_its_first_job,
);

async fn stats_count_each_state_and_name_the_oldest_due_job(place: Place) {
    let q = place.open().await;
    let empty = TopicStats { topic: q.topic(), ..TopicStats::default() };
    assert_eq!(q.stats().await, empty);
    q.push(q.job("later").delay(HOUR)).await;
    assert_eq!(q.stats().await, TopicStats { delayed: 1, buckets: place.buckets, ..empty.clone() });

    one_in_each_state(&q).await;
    q.push_all([q.job("old").at(long_ago(2)), q.job("oldest").at(long_ago(1))]).await;
    let expected = TopicStats {
        delayed: 2,
        ready: 3,
        reserved: 1,
        dead: 1,
        oldest_due_id: "oldest".into(),
        oldest_due_time: Some(long_ago(1).into()),
        buckets: place.buckets,
        ..empty
    };
    assert_eq!(q.stats().await, expected);
}

async fn stats_list_topics_by_name_in_pages(place: Place) {
    let q = place.open().await;
    q.push_all(["c", "a", "b", "d"].map(|name| q.beside(name).job("a"))).await;
    // Other tests' topics can be in the store too.
    let (mut page_token, mut listed) = (q.topic(), Vec::new());
    for _ in 0..2 {
        let request = StatsRequest { topic: String::new(), page_size: 2, page_token, ..Default::default() };
        let page = q.api().stats(request).await.unwrap().into_inner();
        listed.extend(page.topics.into_iter().map(|stats| (stats.topic, stats.ready)));
        page_token = page.next_page_token;
    }
    assert_eq!(listed, ["a", "b", "c", "d"].map(|name| (q.beside(name).topic, 1)));
}

async fn a_paused_topic_does_all_but_deliver(place: Place) {
    let q = place.open().await;
    let (held, other) = (one_in_each_state(&q).await, q.beside("other"));
    q.pause().await;
    q.pause().await;
    q.push_numbered(20).await;
    assert_eq!(q.try_pop(100, MOMENT).await.unwrap(), []);
    assert_eq!(q.finish(&[held]).await, NONE);
    assert_eq!(other.hold(other.job("a")).await.id, "a");
    assert_eq!((q.stats().await.paused, q.counts().await), (true, [1, 21, 0, 1]));
    q.resume().await;
    assert_eq!((q.stats().await.paused, q.pop(100).await.len()), (false, 21));
}

async fn resume_wakes_the_consumers_of_a_topic_that_was_paused_before_its_first_job(place: Place) {
    let q = place.open().await;
    q.pause().await;
    let mut consumer = q.consume(20).await;
    let pushed = q.push_numbered(20).await;
    assert!(consumer.is_silent().await);
    q.resume().await;
    assert_eq!(sorted(ids(&consumer.receive(20).await)), pushed);
}
