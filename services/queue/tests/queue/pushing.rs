//! What a push stores, and what it does with an id that is taken.

use PushOutcome::*;

use crate::support::*;

on_every_store!(
    a_job_without_options_is_due_at_once_with_the_defaults,
    a_missing_id_is_made_up,
    any_text_is_an_id,
    text_and_bytes_come_back_as_they_were_pushed,
    a_job_is_due_after_its_delay_or_at_its_time,
    a_live_id_changes_nothing_in_any_state,
    replace_takes_the_place_of_a_job_in_any_state,
    a_dead_id_is_reported_and_a_finished_one_is_free,
    an_id_twice_in_a_batch_counts_as_two_pushes,
    a_batch_can_name_several_topics_in_any_letter_case,
    jobs_and_receipts_outlast_the_engine,
);

async fn a_job_without_options_is_due_at_once_with_the_defaults(place: Place) {
    let q = place.open().await;
    let (pushed, now) = timed(Duration::ZERO, q.push_once(vec![q.wire_job("a")])).await;
    let pushed = pushed.unwrap().remove(0);
    assert_eq!((&*pushed.id, pushed.outcome()), ("a", Created));

    let (job, end) = timed(secs(30), async { q.pop(1).await.remove(0) }).await;
    assert!(now.contains(&time(job.due_time)) && now.contains(&time(job.create_time)), "{job:?}");
    assert!(end.contains(&time(job.end_time)), "{job:?}");
    let expected = Job {
        topic: q.topic(),
        id: "a".into(),
        content: text(""),
        state: JobState::Reserved.into(),
        due_time: pushed.due_time,
        attempt: 1,
        retries: 3,
        ttr: span(secs(30)),
        reason: String::new(),
        ..job.clone()
    };
    assert_eq!(job, expected);
}

async fn a_missing_id_is_made_up(place: Place) {
    let q = place.open().await;
    let mut pushed = q.push_once(vec![q.wire_job(""); 2]).await.unwrap();
    pushed.extend(q.queue.push_all(vec![NewJob::text(&q.topic, ""); 2]).await.unwrap());
    assert!(pushed.iter().all(|job| job.outcome() == Created && job.id.len() == 36), "{pushed:?}");
    assert_eq!(sorted(ids(&q.pop(10).await)), sorted(pushed.iter().map(|job| &*job.id).collect()));
}

async fn any_text_is_an_id(place: Place) {
    let (q, longest) = (place.open().await, "é".repeat(256));
    let names = [
        "\0",
        "a\0b",
        "a\0c",
        "a:1f:b",
        ":",
        "{a}",
        "}{",
        "订单-42",
        " ",
        "a\r\nb",
        "'%_\\",
        "A",
        "a",
        &longest,
    ];
    assert_eq!(q.push_all(names.map(|id| q.job(id))).await, [Created; 14]);
    assert_eq!(q.push_all(names.map(|id| q.job(id))).await, [Duplicate; 14]);
    for id in names {
        assert_eq!(q.get(id).await.content, text(id));
    }
    let jobs = q.pop(100).await;
    assert_eq!(sorted(ids(&jobs)), sorted(names.to_vec()));
    assert_eq!(q.finish(&jobs).await, NONE);
    assert_eq!(q.counts().await, [0; 4]);
}

async fn text_and_bytes_come_back_as_they_were_pushed(place: Place) {
    let (q, bytes) = (place.open().await, Vec::from_iter(0..=255));
    for (job, content) in [
        (NewJob::text(&q.topic, "你好\0\n"), text("你好\0\n")),
        (NewJob::json(&q.topic, &("a", 1)).unwrap(), text(r#"["a",1]"#)),
        (NewJob::bytes(&q.topic, bytes.clone()), Some(Content::Data(bytes))),
        (NewJob::bytes(&q.topic, "text"), Some(Content::Data("text".into()))),
        (NewJob::bytes(&q.topic, ""), Some(Content::Data(Vec::new()))),
    ] {
        let job = q.hold(job).await;
        assert_eq!((&job.content, &q.get(&job.id).await.content), (&content, &content));
    }
}

async fn a_job_is_due_after_its_delay_or_at_its_time(place: Place) {
    let q = place.open().await;
    let (pushed, due) = timed(HOUR, q.push(q.job("delay").delay(HOUR))).await;
    assert!(due.contains(&time(pushed.due_time)), "{pushed:?}");
    assert_eq!(q.get("delay").await.due_time, pushed.due_time);

    // A time between two microseconds is rounded up.
    let ahead = long_ago(long_ago(0).elapsed().unwrap().as_secs()) + HOUR;
    q.push(q.job("time").at(ahead + Duration::from_nanos(1))).await;
    assert_eq!(time(q.get("time").await.due_time), ahead + Duration::from_micros(1));

    assert_eq!(time(q.push(q.job("past").at(long_ago(0))).await.due_time), long_ago(0));
    q.push(q.job("before 1970").at(SystemTime::UNIX_EPOCH - HOUR)).await;
    assert_eq!(sorted(ids(&q.pop(10).await)), ["before 1970", "past"]);
    assert_eq!(q.counts().await, [2, 0, 2, 0]);
}

/// One job in each state, named after it. Gives the delivery of `reserved`.
pub async fn one_in_each_state(q: &Caller) -> Job {
    q.push(q.job("dead")).await;
    q.bury(1).await;
    let held = q.hold(q.job("reserved")).await;
    q.push_all([q.job("delayed").delay(HOUR), q.job("ready")]).await;
    held
}

async fn a_live_id_changes_nothing_in_any_state(place: Place) {
    let q = place.open().await;
    let held = one_in_each_state(&q).await;
    for id in ["delayed", "ready", "reserved"] {
        let before = q.get(id).await;
        let pushed = q.push(NewJob::text(&q.topic, "other").id(id).delay(secs(5)).retries(9)).await;
        assert_eq!(pushed, PushedJob { id: id.into(), outcome: Duplicate.into(), due_time: None });
        assert_eq!(q.get(id).await, before);
    }
    assert_eq!(q.finish(&[held]).await, NONE);
}

async fn replace_takes_the_place_of_a_job_in_any_state(place: Place) {
    let q = place.open().await;
    let held = one_in_each_state(&q).await;
    let jobs = ["dead", "delayed", "new", "ready", "reserved"]
        .map(|id| NewJob::text(&q.topic, "other").id(id).retries(9).replace());
    assert_eq!(q.push_all(jobs).await, [Replaced, Replaced, Created, Replaced, Replaced]);
    assert_eq!(q.counts().await, [0, 5, 0, 0]);
    assert_eq!(q.finish(std::slice::from_ref(&held)).await, [&*held.receipt]);
    for job in q.take_all(5).await {
        assert_eq!((job.content, job.attempt, job.retries, &*job.reason), (text("other"), 1, 9, ""));
    }
}

async fn a_dead_id_is_reported_and_a_finished_one_is_free(place: Place) {
    let q = place.open().await;
    q.finish(&[one_in_each_state(&q).await]).await;
    q.cancel("delayed", false).await.unwrap();
    let outcomes = q.push_all(["dead", "ready", "reserved", "delayed"].map(|id| q.job(id))).await;
    assert_eq!(outcomes, [Dead, Duplicate, Created, Created]);
    assert_eq!(q.counts().await, [0, 3, 0, 1]);
    assert_eq!(q.get("reserved").await.attempt, 0);
}

async fn an_id_twice_in_a_batch_counts_as_two_pushes(place: Place) {
    let q = place.open().await;
    let job = |id, body| NewJob::text(&q.topic, body).id(id);
    let jobs = [job("a", "1"), job("b", "1"), job("a", "2"), job("b", "2").replace(), job("b", "3")];
    assert_eq!(q.push_all(jobs).await, [Created, Created, Duplicate, Replaced, Duplicate]);
    assert_eq!((q.get("a").await.content, q.get("b").await.content), (text("1"), text("2")));
    assert_eq!(q.counts().await, [0, 2, 0, 0]);
}

async fn a_batch_can_name_several_topics_in_any_letter_case(place: Place) {
    let q = place.open().await;
    let (one, two, shouted) = (q.beside("one"), q.beside("two"), q.beside("ONE"));
    let outcomes = q.push_all([one.job("a"), two.job("a"), shouted.job("a"), shouted.job("b")]).await;
    assert_eq!(outcomes, [Created, Created, Duplicate, Created]);
    let jobs = [shouted.pop(10).await, two.pop(10).await].concat();
    assert_eq!(Vec::from_iter(jobs.iter().map(|job| &job.topic)), [&one.topic, &one.topic, &two.topic]);
    assert_eq!(q.finish(&jobs).await, NONE);
    assert_eq!((one.counts().await, two.counts().await), ([0; 4], [0; 4]));
}

async fn jobs_and_receipts_outlast_the_engine(place: Place) {
    let q = place.open().await;
    let held = one_in_each_state(&q).await;
    q.pause().await;
    let before = q.stats().await;
    drop(q);
    let q = place.open().await;
    assert_eq!(q.stats().await, before);
    assert_eq!(q.finish(&[held]).await, NONE);
}
