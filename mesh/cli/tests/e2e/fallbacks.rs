//! What a route answers when its service cannot.

use crate::{support::*, unstable::*};

const MARK: &str = "x-weft-fallback";
const TO_SPARE: &str = "fallback: {to: spare}";
const CACHED: &str = "fallback: {reply: {json: {version: cached}}}";

/// A route to the service `main`, and a service `spare`. Both are a [`shop`].
struct Pair {
    caller: RawCaller,
    weft: Weft,
    main: Backend,
    spare: Backend,
    lease: Lease,
}

impl Pair {
    async fn start(keys: &str) -> Self {
        let (main, spare) = (shop("main"), shop("spare"));
        let weft = Weft::up(&format!(
            "gateway:
  routes:
    - {{name: spare, match: /**, headers: {{x-via: spare}}, to: spare}}
    - {{name: main, match: /**, headers: {{x-via: main}}, to: main}}
    - {{name: shop, match: /**, to: main, {keys}}}"
        ))
        .await;
        let lease = weft.register(instance("main", main.address)).await;
        weft.register(instance("spare", spare.address)).await;
        let caller = RawCaller::connect(weft.gateway).await;
        // A retry shows that the gateway has the service's descriptors.
        for (via, backend) in [("main", &main), ("spare", &spare)] {
            backend.set(Mood::Fail(Code::Unavailable));
            eventually(&format!("{via} is known"), async || {
                let before = backend.calls();
                caller.call(GET, &[("x-via", via)], &hello()).await;
                backend.calls() > before + 1
            })
            .await;
            backend.set(Mood::Answer);
        }
        Self { caller, weft, main, spare, lease }
    }

    /// The version that answers, or else the call's [`ending`], and then the mark of a fallback.
    async fn ask(&self, path: &str) -> String {
        let reply = self.caller.call(path, &[], &hello()).await;
        let answer =
            reply.result::<EchoResponse>().map_or_else(|status| ending(&status), |echo| echo.version);
        [vec![answer.as_str()], values(&reply.headers, MARK)].concat().join(" ")
    }
}

#[tokio::test]
async fn another_service_gets_the_request_of_a_call_that_failed() {
    let pair = Pair::start(TO_SPARE).await;
    assert_eq!(pair.ask(GET).await, "main");
    pair.main.set(Mood::Fail(Code::Internal));
    assert_eq!(pair.ask(GET).await, "spare internal");
    assert_eq!(call(pair.weft.gateway, GET).await.unwrap().message, "hello");
    assert_eq!(pair.weft.metric(r#"weft_gateway_fallbacks_total{route="shop"}"#).await, 2.0);
}

#[tokio::test]
async fn it_runs_only_after_the_retries() {
    let pair = Pair::start(TO_SPARE).await;
    let before = pair.main.calls();
    pair.main.set(Mood::Fail(Code::Unavailable));
    assert_eq!((pair.ask(GET).await, pair.main.calls() - before), ("spare unavailable".into(), 3));
}

#[tokio::test]
async fn another_service_gets_no_call_that_may_have_had_an_effect() {
    let pair = Pair::start(&format!("timeout: 600ms, {TO_SPARE}")).await;
    let before = pair.spare.calls();
    pair.main.set(Mood::Fail(Code::Unavailable));
    assert_eq!(pair.ask(PLACE).await, "Unavailable");
    pair.main.set(Mood::Hang);
    assert_eq!(pair.ask(PLACE).await, "TimedOut");
    assert_eq!(pair.spare.calls(), before);
}

#[tokio::test]
async fn it_runs_on_an_open_breaker_which_its_successes_do_not_keep_closed() {
    let pair = Pair::start(&format!("breaker: {{min_calls: 2, open_for: 60s}}, {TO_SPARE}")).await;
    pair.main.set(Mood::Fail(Code::Internal));
    for (path, at_first) in [(GET, "spare internal"), (PLACE, "Internal")] {
        for expected in [at_first, at_first, "spare B0220"] {
            assert_eq!(pair.ask(path).await, expected);
        }
    }
}

#[tokio::test]
async fn it_runs_on_a_full_bulkhead() {
    let pair = Pair::start(&format!("bulkhead: {{max_concurrent: 1}}, {TO_SPARE}")).await;
    let _held = pair.caller.send(GET, &[], &slow(secs(60))).await;
    eventually("the place is taken", async || pair.main.in_flight() == 1).await;
    assert_eq!(pair.ask(PLACE).await, "spare B0310");
}

#[tokio::test]
async fn it_runs_when_no_instance_is_left() {
    let pair = Pair::start(TO_SPARE).await;
    pair.weft.deregister(&pair.lease).await;
    eventually("it falls back", async || pair.ask(PLACE).await == "spare C0112").await;
}

#[tokio::test]
async fn after_a_timeout_another_service_has_time_of_its_own() {
    for (fallback, delay) in [("{to: spare}", ms(100)), ("{to: spare, timeout: 10s}", ms(900))] {
        let pair = Pair::start(&format!("timeout: 700ms, fallback: {fallback}")).await;
        pair.main.set(Mood::Hang);
        let reply = pair.caller.call(GET, &[], &slow(delay)).await;
        assert_eq!(reply.result::<EchoResponse>().unwrap().version, "spare", "{fallback}");
        assert_eq!(values(&reply.headers, MARK), ["B0100"]);
        eventually("the first call is cancelled", async || pair.main.in_flight() == 0).await;
    }
}

#[tokio::test]
async fn when_it_fails_or_hangs_too_the_caller_gets_the_first_failure() {
    let pair = Pair::start("fallback: {to: spare, timeout: 300ms}").await;
    pair.main.set(Mood::Fail(Code::DataLoss));
    for mood in [Mood::Fail(Code::Internal), Mood::Hang] {
        pair.spare.set(mood);
        assert_eq!(pair.ask(GET).await, "DataLoss");
    }
}

#[tokio::test]
async fn it_hides_neither_a_callers_error_nor_its_deadline() {
    for fallback in [TO_SPARE, CACHED] {
        let pair = Pair::start(&format!("timeout: 10s, {fallback}")).await;
        pair.main.set(Mood::Fail(Code::NotFound));
        assert_eq!(pair.ask(GET).await, "NotFound");
        pair.main.set(Mood::Hang);
        let reply = pair.caller.call(GET, &[("grpc-timeout", "100m")], &hello()).await;
        assert_eq!(ending(&reply.status()), "TimedOut");
    }
}

#[tokio::test]
async fn a_fixed_reply_is_encoded_by_the_descriptor_for_any_method() {
    let pair = Pair::start(&format!("timeout: 600ms, {CACHED}")).await;
    pair.main.set(Mood::Fail(Code::Internal));
    assert_eq!(pair.ask(PLACE).await, "cached internal");
    pair.main.set(Mood::Hang);
    assert_eq!(pair.ask(GET).await, "cached B0100");
}

#[tokio::test]
async fn a_fixed_reply_is_still_encoded_when_the_service_has_gone() {
    let pair = Pair::start(CACHED).await;
    pair.weft.deregister(&pair.lease).await;
    eventually("the service has gone", async || pair.ask(GET).await != "main").await;
    assert_eq!(pair.ask(GET).await, "cached C0112");
}

#[tokio::test]
async fn a_fixed_reply_that_does_not_fit_the_method_leaves_the_failure() {
    let pair = Pair::start("fallback: {reply: {json: {no_such_field: 1}}}").await;
    pair.main.set(Mood::Fail(Code::DataLoss));
    assert_eq!(pair.ask(GET).await, "DataLoss");
}

#[tokio::test]
async fn a_file_of_descriptors_serves_a_backend_that_never_answered() {
    let (closed, file) = (ClosedPort::at(ANY_PORT), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, weft_proto::DESCRIPTORS).unwrap();
    let keys = format!("descriptors: '{}', {CACHED}", file.path().display());
    let weft = Weft::up(&shop_route(closed.address(), &keys)).await;
    assert_eq!(call(weft.gateway, ECHO).await.unwrap().version, "cached");
}

#[tokio::test]
async fn a_fixed_error_stands_in_only_before_the_reply_has_begun() {
    let rig = Rig::start("fallback: {reply: {code: aborted, message: try later}}").await;
    rig.backend.will(&[DOWN, Act::FailLate(Code::Unavailable)]);
    let reply = rig.caller.call(PLACE, &[], &hello()).await;
    assert_eq!((reply.status().code(), reply.status().message()), (Code::Aborted, "try later"));
    assert_eq!(values(&reply.headers, MARK), ["unavailable"]);

    let reply = rig.caller.call(PLACE, &[], &hello()).await;
    assert_eq!((reply.status().code(), reply.headers.get(MARK)), (Code::Unavailable, None));
}

#[tokio::test]
async fn plain_http_gets_a_fixed_reply_in_place_of_a_5xx() {
    let web = WebRig::start("fallback: {reply: {status: 203, body: cached, content_type: text/csv}}").await;
    let reply = http_get(web.weft.gateway, "/unstable/500", &[]).await;
    assert_eq!((reply.status().as_u16(), reply.body().as_str()), (203, "cached"));
    assert_eq!(reply.headers()["content-type"], "text/csv");
    assert!(reply.headers().contains_key(MARK));
    assert_eq!(web.play("GET", 404).await.0, 404);
}

#[tokio::test]
async fn only_the_service_that_failed_says_whether_its_call_may_be_repeated() {
    let (main, spare) = (Unstable::start().await, Unstable::start().await);
    let route = "{name: shop, match: /**, to: {main: 1, other: 0}, fallback: {to: spare}}";
    let yaml =
        format!("services: {{other: {{retry: {{idempotent: true}}}}}}\ngateway: {{routes: [{route}]}}");
    let weft = Weft::up(&yaml).await;
    let caller = RawCaller::connect(weft.gateway).await;
    spare.will(&[Act::Answer]);
    weft.register(spare.instance("spare")).await;
    comes_to(&caller, PLACE, "Ok").await;
    main.will(&[DOWN]);
    weft.register(main.instance("main")).await;
    comes_to(&caller, PLACE, "Unavailable").await;
    spare.will(&[Act::Answer]);
    assert_eq!((ask(&caller, PLACE).await, spare.calls()), ("Unavailable".to_owned(), 0));
}
