//! What is past a limit is refused whole, with its cause.

use new_job::{Content::Data, When};

use crate::support::*;

on_every_store!(
    a_batch_with_one_bad_job_is_refused_whole,
    a_job_at_every_limit_is_accepted,
    a_call_with_a_bad_receipt_or_time_changes_nothing,
    bad_requests_for_jobs_are_refused,
    a_stream_that_breaks_a_rule_is_ended,
);

const TEN_YEARS: Duration = secs(3653 * 86_400);
const WEEK: Duration = secs(7 * 86_400);
const NEGATIVE: prost_types::Duration = prost_types::Duration { seconds: 0, nanos: -1 };
const ENDLESS: prost_types::Duration = prost_types::Duration { seconds: i64::MAX, nanos: i32::MAX };

async fn a_batch_with_one_bad_job_is_refused_whole(place: Place) {
    let q = place.open().await;
    let (job, too_late) = (|| q.wire_job("b"), (SystemTime::now() + TEN_YEARS + HOUR).into());
    for (bad, cause) in [
        (WireJob { topic: String::new(), ..job() }, "topic: from 1 to 128 characters, not 0"),
        (WireJob { topic: "t".repeat(129), ..job() }, "topic: from 1 to 128 characters, not 129"),
        (
            WireJob { topic: "a:b".into(), ..job() },
            "topic: \"a:b\" is not a name: use letters, digits, `-`, `_` and `.`",
        ),
        (q.wire_job(&"i".repeat(513)), "id: from 1 to 512 bytes, not 513"),
        (WireJob { when: Some(When::Delay(NEGATIVE)), ..job() }, "delay: it is negative"),
        (WireJob { when: span(TEN_YEARS + ms(1)).map(When::Delay), ..job() }, "delay: at most ten years"),
        (WireJob { when: Some(When::Delay(ENDLESS)), ..job() }, "delay: at most ten years"),
        (WireJob { when: Some(When::DueTime(too_late)), ..job() }, "due_time: at most ten years ahead"),
        (WireJob { ttr: Some(NEGATIVE), ..job() }, "ttr: it is negative"),
        (WireJob { ttr: span(ms(9)), ..job() }, "ttr: from 10 ms to 7 days"),
        (WireJob { ttr: span(WEEK + ms(1)), ..job() }, "ttr: from 10 ms to 7 days"),
        (WireJob { retries: Some(-1), ..job() }, "retries: from 0 to 10,000"),
        (WireJob { retries: Some(10_001), ..job() }, "retries: from 0 to 10,000"),
        (
            WireJob { content: Some(Data(vec![0; MIB + 1])), ..job() },
            "body: at most 1 MiB, not 1048577 bytes",
        ),
    ] {
        assert_eq!(refusal(q.push_once(vec![q.wire_job("a"), bad]).await), format!("jobs[1].{cause}"));
    }
    assert_eq!(refusal(q.push_once(Vec::new()).await), "jobs: from 1 to 1,000, not 0");
    assert_eq!(refusal(q.push_once(vec![job(); 1001]).await), "jobs: from 1 to 1,000, not 1001");
    assert_eq!(
        refusal(q.queue.push(q.job("a").delay(Duration::MAX)).await),
        "jobs[0].delay: at most ten years"
    );
    let too_large = q.queue.push_all(vec![NewJob::bytes(&q.topic, vec![0; MIB]); 4]).await.unwrap_err();
    assert!(too_large.message().contains("the limit is: 4194304 bytes"), "{too_large:?}");
    assert_eq!(q.stats().await, TopicStats { topic: q.topic(), ..TopicStats::default() });
}

async fn a_job_at_every_limit_is_accepted(place: Place) {
    let (q, id) = (place.open().await, "i".repeat(512));
    let q = q.beside(&"t".repeat(127 - q.topic.len()));
    let job = NewJob::bytes(&q.topic, vec![7; MIB]).id(&id).delay(TEN_YEARS).ttr(WEEK).retries(10_000);
    let (_, due) = timed(TEN_YEARS, q.push(job)).await;
    assert!(due.contains(&time(q.get(&id).await.due_time)));
    q.reschedule(&id, None).await.unwrap();
    let job = q.take().await;
    assert_eq!((job.ttr, job.retries), (span(WEEK), 10_000));
    assert!(job.content == Some(Content::Data(vec![7; MIB])));
    assert_eq!(q.fail(&[job], because("no")).await, NONE);
}

async fn a_call_with_a_bad_receipt_or_time_changes_nothing(place: Place) {
    let q = place.open().await;
    let (good, mut api) = (q.hold(q.job("a")).await.receipt, q.api());
    let before = q.get("a").await;
    let mut cases = vec![(vec![good.clone(); 1001], "receipts: from 1 to 1,000, not 1001")];
    for rest in ["", ":a", ":0:a", ":-1:a", ":zz:a", ":1f:", ":fffffffffffffff:a"] {
        let receipts = vec![good.clone(), format!("{}{rest}", q.topic)];
        cases.push((receipts, "receipts[1]: this is not the receipt of a delivery"));
    }
    for (receipts, cause) in cases {
        assert_eq!(refusal(api.finish(FinishRequest { receipts: receipts.clone() }).await), cause);
        assert_eq!(refusal(api.fail(FailRequest { receipts: receipts.clone(), ..because("") }).await), cause);
        assert_eq!(refusal(api.extend(ExtendRequest { receipts, ttr: None }).await), cause);
    }
    for (delay, cause) in [(NEGATIVE, "delay: it is negative"), (ENDLESS, "delay: at most ten years")] {
        let request = FailRequest { receipts: vec![good.clone()], delay: Some(delay), ..because("") };
        assert_eq!(refusal(api.fail(request).await), cause);
        let when = Some(reschedule_request::When::Delay(delay));
        let request = RescheduleRequest { topic: q.topic(), id: "a".into(), when };
        assert_eq!(refusal(api.reschedule(request).await), cause);
    }
    let request = ExtendRequest { receipts: vec![good], ttr: Some(ENDLESS) };
    assert_eq!(refusal(api.extend(request).await), "ttr: from 10 ms to 7 days");
    assert_eq!(q.get("a").await, before);
}

async fn bad_requests_for_jobs_are_refused(place: Place) {
    let q = place.open().await;
    let mut api = q.api();
    q.push(q.job("a")).await;
    assert_eq!(refusal(q.try_pop(-1, ms(0)).await), "count: it is negative");
    assert_eq!(refusal(q.try_pop(1001, ms(0)).await), "count: from 1 to 1,000, not 1001");
    assert_eq!(refusal(q.try_pop(1, secs(601)).await), "wait: at most 10 minutes");
    let request = PopRequest { topic: q.topic(), count: 1, wait: Some(NEGATIVE) };
    assert_eq!(refusal(api.pop(request).await), "wait: it is negative");
    assert_eq!(refusal(q.try_get("").await), "id: from 1 to 512 bytes, not 0");
    assert_eq!(refusal(q.cancel(&"i".repeat(513), false).await), "id: from 1 to 512 bytes, not 513");
    let request = ListDeadRequest { topic: q.topic(), page_size: 0, page_token: "next".into() };
    assert_eq!(refusal(api.list_dead(request).await), "page_token: this is not from the page before");
    for (count, all, cause) in [
        (0, false, "give either `ids` or `all`"),
        (1, true, "give either `ids` or `all`"),
        (1001, false, "ids: from 1 to 1,000, not 1001"),
    ] {
        let request = RequeueDeadRequest { topic: q.topic(), ids: numbered(count), all };
        assert_eq!(refusal(api.requeue_dead(request).await), cause);
        let request = PurgeDeadRequest { topic: q.topic(), ids: numbered(count), all };
        assert_eq!(refusal(api.purge_dead(request).await), cause);
    }
    assert_eq!(q.counts().await, [0, 1, 0, 0]);
}

async fn a_stream_that_breaks_a_rule_is_ended(place: Place) {
    let q = place.open().await;
    assert_eq!(refusal(q.try_consume(more(1)).await), "topic: from 1 to 128 characters, not 0");
    let nothing = futures_util::stream::empty::<ConsumeRequest>();
    assert_eq!(refusal(q.api().consume(nothing).await), "the first message must name the topic");
    for (request, cause) in [
        (more(-1), "count: it is negative"),
        (more(100_000), "count: at most 100,000 jobs can be outstanding"),
        (ConsumeRequest { topic: "other".into(), ..more(1) }, "topic: a stream has one topic"),
    ] {
        let mut consumer = q.consume(1).await;
        consumer.send(request);
        assert_eq!(refusal(consumer.replies.message().await), cause);
    }
}
