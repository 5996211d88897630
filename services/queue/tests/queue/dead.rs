//! Listing, requeuing and purging dead jobs.

use crate::{pushing::one_in_each_state, support::*};

on_every_store!(
    dead_jobs_are_listed_oldest_first_with_their_reasons,
    pages_miss_no_job_among_those_that_died_together,
    large_dead_jobs_come_in_pages_that_a_client_accepts,
    requeue_gives_dead_jobs_all_their_retries_and_wakes_a_consumer,
    purge_removes_only_dead_jobs,
    all_reaches_more_jobs_than_one_batch,
);

async fn pages(q: &Caller, page_size: i32) -> Vec<Vec<Job>> {
    let (mut pages, mut page_token) = (Vec::new(), String::new());
    loop {
        let request = ListDeadRequest { topic: q.topic(), page_size, page_token };
        let page = q.api().list_dead(request).await.unwrap().into_inner();
        pages.push(page.jobs);
        page_token = page.next_page_token;
        if page_token.is_empty() {
            return pages;
        }
    }
}

/// For both of these, no ids mean all.
async fn requeue(q: &Caller, ids: &[&str]) -> u32 {
    let (all, ids) = (ids.is_empty(), ids.iter().map(ToString::to_string).collect());
    let reply = q.api().requeue_dead(RequeueDeadRequest { topic: q.topic(), ids, all }).await.unwrap();
    assert!(!reply.get_ref().more);
    reply.get_ref().count
}

async fn purge(q: &Caller, ids: &[&str]) -> u32 {
    let (all, ids) = (ids.is_empty(), ids.iter().map(ToString::to_string).collect());
    let reply = q.api().purge_dead(PurgeDeadRequest { topic: q.topic(), ids, all }).await.unwrap();
    assert!(!reply.get_ref().more);
    reply.get_ref().count
}

async fn dead_jobs_are_listed_oldest_first_with_their_reasons(place: Place) {
    let q = place.open().await;
    assert_eq!(pages(&q, 0).await, [[]]);
    for id in ["c", "a", "d"] {
        q.fail(&[q.hold(q.job(id).retries(0)).await], because(id)).await;
    }
    q.hold(q.job("b").retries(0).ttr(ms(10))).await;
    sleep(ms(20)).await;
    let pages = pages(&q, 2).await;
    assert_eq!(Vec::from_iter(pages.iter().map(|page| ids(page))), [["c", "a"], ["d", "b"]]);
    for (job, reason) in pages.concat().into_iter().zip(["c", "a", "d", "its ttr ran out"]) {
        assert_eq!((job.state(), &*job.reason, &*job.receipt), (JobState::Dead, reason, ""));
        assert_eq!(job.content, text(&job.id));
    }
}

async fn pages_miss_no_job_among_those_that_died_together(place: Place) {
    let (q, mut names) = (place.open().await, numbered(100));
    names.extend(["0", "\0", "a", "a\0", "a:b", "B", "é", "订单"].map(String::from));
    q.push_all(names.iter().map(|id| q.job(id))).await;
    q.bury(108).await;
    let whole = pages(&q, 0).await;
    assert_eq!(Vec::from_iter(whole.iter().map(Vec::len)), [100, 8]);
    assert_eq!(sorted(ids(&whole.concat())), sorted(names));
    assert_eq!(pages(&q, 3).await.concat(), whole.concat());
}

async fn large_dead_jobs_come_in_pages_that_a_client_accepts(place: Place) {
    let (q, body) = (place.open().await, "x".repeat(MIB - 100));
    for id in numbered(7) {
        q.push(NewJob::text(&q.topic, &body).id(id)).await;
    }
    q.bury(7).await;
    let pages = pages(&q, 1000).await;
    assert_eq!(Vec::from_iter(pages.iter().map(Vec::len)), [3, 3, 1]);
    assert_eq!(sorted(ids(&pages.concat())), numbered(7));
    assert!(pages.iter().flatten().all(|job| job.content == text(&body)));
}

async fn requeue_gives_dead_jobs_all_their_retries_and_wakes_a_consumer(place: Place) {
    let q = place.open_eager().await;
    q.push_all([q.job("delayed").delay(HOUR), q.job("a").retries(1)]).await;
    for _ in 0..2 {
        q.fail(&[q.take().await], because("no")).await;
    }
    let (job, count) = tokio::join!(q.take(), requeue(&q, &["a", "a", "delayed", "unknown"]));
    assert_eq!((count, &*job.id, job.attempt), (1, "a", 1));
    q.fail(&[job], because("no")).await;
    assert_eq!(q.counts().await, [1, 1, 0, 0]);
}

async fn purge_removes_only_dead_jobs(place: Place) {
    let q = place.open().await;
    assert_eq!(purge(&q, &[]).await, 0);
    one_in_each_state(&q).await;
    assert_eq!(purge(&q, &["delayed", "ready", "reserved", "dead", "unknown"]).await, 1);
    assert_eq!(purge(&q, &[]).await, 0);
    assert_eq!(q.counts().await, [1, 1, 1, 0]);
    assert_eq!(q.push(q.job("dead")).await.outcome(), PushOutcome::Created);
}

async fn all_reaches_more_jobs_than_one_batch(place: Place) {
    let q = place.open().await;
    q.push_numbered(1100).await;
    q.bury(1100).await;
    assert_eq!(requeue(&q, &[]).await, 1100);
    q.bury(1050).await;
    assert_eq!(purge(&q, &[]).await, 1050);
    assert_eq!(q.counts().await, [0, 50, 0, 0]);
}
