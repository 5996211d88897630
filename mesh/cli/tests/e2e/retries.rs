//! Retries in the gateway.

use bytes::Bytes;
use futures_util::future::join_all;
use h2::Reason;

use crate::{support::*, unstable::*};

/// Takes every method for idempotent, and has these keys of `retry` too.
async fn retrying(keys: &str) -> Rig {
    Rig::start(&format!("retry: {{idempotent: true, {keys}}}")).await
}

/// A gateway that balances over `backends`, with these keys of `retry`.
async fn in_front_of(backends: &[Unstable], keys: &str) -> Weft {
    let addresses = Vec::from_iter(backends.iter().map(|backend| backend.address));
    let route = format!("{{name: shop, match: /**, addresses: {addresses:?}, retry: {{{keys}}}}}");
    Weft::up(&format!("gateway: {{routes: [{route}]}}")).await
}

/// The attempts that a failing backend sees of one call.
async fn attempts(weft: &Weft, backend: &Backend, path: &str) -> usize {
    let before = backend.calls();
    assert_eq!(call(weft.gateway, path).await.unwrap_err().code(), Code::Unavailable);
    backend.calls() - before
}

#[tokio::test]
async fn by_default_only_methods_that_are_declared_idempotent_are_retried() {
    let (backend, weft) = (shop("a"), Weft::up("").await);
    weft.register(exposed("shop", backend.address)).await;
    routed(weft.gateway, GET).await;
    backend.set(Mood::Fail(Code::Unavailable));
    assert_eq!(attempts(&weft, &backend, GET).await, 3);
    assert_eq!(attempts(&weft, &backend, PLACE).await, 1);
}

#[tokio::test]
async fn a_written_policy_still_spares_other_methods_and_one_attempt_turns_retries_off() {
    let backend = shop("a");
    backend.set(Mood::Fail(Code::Unavailable));
    let mut weft = Weft::up(&shop_route(backend.address, "retry: {attempts: 4}")).await;
    eventually("it is retried", async || attempts(&weft, &backend, GET).await == 4).await;
    assert_eq!(attempts(&weft, &backend, PLACE).await, 1);
    reload(&mut weft, &shop_route(backend.address, "retry: {attempts: 1}")).await;
    assert_eq!(attempts(&weft, &backend, GET).await, 1);
}

#[tokio::test]
async fn any_call_that_the_backend_never_saw_is_sent_again() {
    let rig = Rig::start("retry: {attempts: 1}").await;
    assert_eq!(rig.play(&[Act::Reset(Reason::REFUSED_STREAM), Act::Answer]).await, ("Ok".into(), 2));
}

#[tokio::test]
async fn a_call_whose_connection_breaks_is_retried_only_if_it_is_idempotent() {
    for (is_idempotent, expected) in [(false, "BackendFailed"), (true, "Ok")] {
        let mut backends = vec![Unstable::start().await, Unstable::start().await];
        backends.iter().for_each(|backend| backend.will(&[Act::Hang]));
        let weft = in_front_of(&backends, &format!("idempotent: {is_idempotent}")).await;
        let caller = RawCaller::connect(weft.gateway).await;
        let response = caller.send(PLACE, &[], &hello()).await;
        eventually("it arrives", async || backends.iter().any(|backend| backend.calls() == 1)).await;
        backends.sort_by_key(Unstable::calls);
        backends[0].will(&[Act::Answer]);
        backends.truncate(1);
        assert_eq!(ending(&RawReply::read(response).await.status()), expected);
    }
}

#[tokio::test]
async fn a_reset_is_retried_by_the_code_that_it_stands_for() {
    let acts = [Act::Reset(Reason::INTERNAL_ERROR), Act::Answer];
    assert_eq!(retrying("codes: [unavailable]").await.play(&acts).await, ("BackendFailed".into(), 1));
    assert_eq!(retrying("codes: [internal]").await.play(&acts).await, ("Ok".into(), 2));
}

#[tokio::test]
async fn a_retry_has_the_same_request_and_says_how_many_went_before() {
    let rig = retrying("attempts: 3").await;
    assert_eq!(rig.play(&[DOWN, DOWN, Act::Answer]).await, ("Ok".into(), 3));
    let arrivals = rig.backend.arrivals();
    for (arrival, before) in arrivals.iter().zip([&[][..], &["1"], &["2"]]) {
        assert_eq!(values(&arrival.headers, "grpc-previous-rpc-attempts"), before);
        assert_eq!(arrival.headers["x-request-id"], arrivals[0].headers["x-request-id"]);
        assert_eq!(arrival.body, framed(&hello()));
    }
}

#[tokio::test]
async fn only_the_listed_codes_are_retried_and_the_last_failure_is_the_answer() {
    let rig = retrying("codes: [ABORTED, resource_exhausted]").await;
    let (aborted, exhausted) = (Act::Fail(Code::Aborted), Act::Fail(Code::ResourceExhausted));
    assert_eq!(rig.play(&[aborted, exhausted]).await, ("ResourceExhausted".into(), 3));
    assert_eq!(rig.play(&[aborted, DOWN]).await, ("Unavailable".into(), 2));
}

#[tokio::test]
async fn a_reply_that_has_begun_is_not_retried() {
    let rig = retrying("attempts: 3").await;
    assert_eq!(rig.play(&[Act::FailLate(Code::Unavailable)]).await, ("Unavailable".into(), 1));
}

#[tokio::test]
async fn no_attempt_starts_later_than_within() {
    let rig =
        retrying("attempts: 100, within: 1s, wait: {kind: fixed, time: 300ms}, jitter_percent: 0").await;
    let (ending, attempts) = rig.play(&[DOWN]).await;
    assert_eq!(ending, "Unavailable");
    assert!((2..=4).contains(&attempts), "{attempts}");
}

#[tokio::test]
async fn each_kind_of_wait_has_its_series() {
    let kinds = [
        ("{kind: fixed, time: 200ms}", [200, 200, 200, 200]),
        ("{kind: random, time: 200ms, max: 250ms}", [200, 200, 200, 200]),
        ("{kind: incrementing, time: 100ms, step: 150ms}", [100, 250, 400, 550]),
        ("{kind: exponential, time: 30ms, factor: 3}", [30, 90, 270, 810]),
        ("{kind: exponential, time: 100ms, factor: 10, max: 300ms}", [100, 300, 300, 300]),
        ("{kind: fibonacci, time: 200ms}", [200, 200, 400, 600]),
    ];
    join_all(kinds.map(async |(wait, series)| {
        let rig = retrying(&format!("attempts: 5, jitter_percent: 0, wait: {wait}")).await;
        assert_eq!(rig.play(&[DOWN]).await.1, 5);
        let gaps = rig.backend.gaps();
        assert!(gaps.iter().zip(series).all(|(gap, least)| *gap >= ms(least)), "{wait}: {gaps:?}");
        assert!(gaps.iter().sum::<Duration>() < ms(series.iter().sum()) + secs(2), "{wait}: {gaps:?}");
    }))
    .await;
}

#[tokio::test]
async fn jitter_makes_some_waits_shorter_and_some_longer() {
    let rig = retrying("attempts: 41, wait: {kind: fixed, time: 50ms}, jitter_percent: 100").await;
    rig.play(&[DOWN]).await;
    let gaps = rig.backend.gaps();
    assert!(gaps.iter().any(|gap| *gap < ms(50)) && gaps.iter().any(|gap| *gap > ms(60)), "{gaps:?}");
}

#[tokio::test]
async fn an_attempt_that_takes_too_long_is_cancelled_and_made_again() {
    let rig = retrying("attempts: 2, attempt_timeout: 600ms").await;
    assert_eq!(rig.play(&[Act::Hang, Act::Answer]).await, ("Ok".into(), 2));
    rig.backend.sees_cancellations(1).await;
    assert_eq!(rig.play(&[Act::Hang]).await, ("TimedOut".into(), 2));
}

#[tokio::test]
async fn the_time_of_an_attempt_does_not_limit_a_stream_that_has_begun() {
    let backend = Backend::start("a");
    let keys = "retry: {idempotent: true, attempt_timeout: 600ms}";
    let weft = Weft::up(&shop_route(backend.address, keys)).await;
    let mut chat = Chat::open(&mut echo_client(weft.gateway)).await;
    sleep(ms(800)).await;
    chat.assert_alive().await;
    chat.finish().await;
}

#[tokio::test]
async fn once_the_budget_is_spent_only_calls_earn_retries() {
    let rig = retrying("attempts: 51, wait: {kind: none}, budget: {percent: 10, per_second: 0}").await;
    rig.backend.will(&[DOWN]);
    rig.expect(PLACE, 51, "Unavailable").await;
    // The first call finds the budget full, and the fifty after it earn five.
    assert_eq!(rig.backend.calls(), 51 + 100 + 5);
}

#[tokio::test]
async fn pushback_sets_the_wait_or_ends_the_retries() {
    let rig = retrying("wait: {kind: none}").await;
    assert_eq!(rig.play(&[Act::PushBack("400"), Act::Answer]).await, ("Ok".into(), 2));
    assert!(rig.backend.gaps()[0] >= ms(400), "{:?}", rig.backend.gaps());
    for time in ["-1", "never", "3600000"] {
        assert_eq!(rig.play(&[Act::PushBack(time), Act::Answer]).await, ("Unavailable".into(), 1), "{time}");
    }
}

#[tokio::test]
async fn a_caller_that_leaves_during_a_wait_causes_no_more_attempts() {
    let rig = retrying("wait: {kind: fixed, time: 1s}, jitter_percent: 0").await;
    rig.backend.will(&[DOWN]);
    let response = rig.caller.send(PLACE, &[], &hello()).await;
    rig.backend.sees_calls(1).await;
    drop(response);
    sleep(ms(1300)).await;
    assert_eq!(rig.backend.calls(), 1);
}

#[tokio::test]
async fn each_attempt_goes_to_another_instance() {
    let backends = [Unstable::start().await, Unstable::start().await, Unstable::start().await];
    let weft = in_front_of(&backends, "idempotent: true").await;
    let caller = RawCaller::connect(weft.gateway).await;
    backends.iter().for_each(|backend| backend.will(&[DOWN]));
    for calls in 1..=4 {
        assert_eq!(ask(&caller, PLACE).await, "Unavailable");
        assert_eq!(backends.each_ref().map(Unstable::calls), [calls; 3]);
    }
}

#[tokio::test]
async fn a_request_beyond_the_replay_buffer_arrives_whole_and_is_not_retried() {
    let rig = retrying("attempts: 2").await;
    for (size, expected, attempts) in [(100 << 10, "Ok", 2), (2 << 20, "Unavailable", 1)] {
        rig.backend.will(&[DOWN, Act::Answer]);
        let request = EchoRequest { message: "x".repeat(size), ..hello() };
        assert_eq!(ending(&rig.caller.call(PLACE, &[], &request).await.status()), expected);
        assert_eq!(rig.backend.calls(), attempts);
        assert!(rig.backend.arrivals().iter().all(|arrival| arrival.body == framed(&request)));
    }
}

#[tokio::test]
async fn an_open_stream_is_replayed_from_its_start_and_goes_on_past_the_buffer() {
    let mut backend = RawBackend::start().await;
    let weft = Weft::up(&shop_route(backend.address, "retry: {idempotent: true}")).await;
    let caller = RawCaller::connect(weft.gateway).await;
    let (_response, mut upload) = caller.open(CHAT, &[]).await;
    upload.send_data(Bytes::from("start"), false).unwrap();
    let (mut first, mut respond) = backend.next().await;
    assert_eq!(soon(first.body_mut().data()).await.unwrap().unwrap(), "start");
    respond.send_response(grpc_head(&[("grpc-status", "14")]), true).unwrap();

    let (mut second, _respond) = backend.next().await;
    assert_eq!(soon(second.body_mut().data()).await.unwrap().unwrap(), "start");
    for _ in 0..100 {
        upload.send_data(Bytes::from("more"), false).unwrap();
        assert_eq!(soon(second.body_mut().data()).await.unwrap().unwrap(), "more");
    }
}

#[tokio::test]
async fn plain_http_is_retried_only_under_a_written_policy_by_status_and_method() {
    assert_eq!(WebRig::start("timeout: 10s").await.play("GET", 503).await, (503, 1));
    let web = WebRig::start("retry: {}").await;
    for (method, status, attempts) in [("GET", 503, 3), ("PUT", 502, 3), ("GET", 500, 1), ("POST", 503, 1)] {
        assert_eq!(web.play(method, status).await, (status, attempts), "{method}");
    }
    let web = WebRig::start("retry: {statuses: [429], idempotent: true}").await;
    assert_eq!((web.play("POST", 429).await, web.play("GET", 503).await), ((429, 3), (503, 1)));
}

#[tokio::test]
async fn plain_http_waits_as_long_as_retry_after_says() {
    let backend = TcpServer::start(|stream| {
        let busy = hyper::service::service_fn(async |_| {
            http::Response::builder().status(503).header("retry-after", "1").body(String::new())
        });
        hyper::server::conn::http1::Builder::new()
            .serve_connection(hyper_util::rt::TokioIo::new(stream), busy)
    })
    .await;
    let weft = Weft::up(&shop_route(format!("http://{}", backend.address), "retry: {attempts: 2}")).await;
    let started = Instant::now();
    assert_eq!(http_get(weft.gateway, "/", &[]).await.status(), 503);
    assert!(started.elapsed() >= secs(1), "{:?}", started.elapsed());
}
