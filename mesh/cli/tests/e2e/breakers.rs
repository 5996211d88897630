//! Circuit breakers in the gateway, and forcing them by command.

use h2::Reason;
use tonic_types::StatusExt;

use crate::{support::*, unstable::*};

/// Two failures open it for the rest of the test.
const TOUCHY: &str = "breaker: {min_calls: 2, window: 60s, open_for: 60s}";

async fn trip(rig: &Rig, path: &str) {
    rig.backend.will(&[DOWN]);
    rig.expect(path, 2, "Unavailable").await;
    rig.expect(path, 1, "BreakerOpen").await;
    rig.backend.will(&[Act::Answer]);
}

#[tokio::test]
async fn by_default_half_of_twenty_calls_open_it_for_five_seconds() {
    let rig = Rig::start("breaker: {}").await;
    rig.backend.will(&[DOWN]);
    rig.expect(GET, 10, "Unavailable").await;
    rig.backend.will(&[Act::Answer]);
    rig.expect(GET, 10, "Ok").await;

    let refusal = rig.caller.call(GET, &[], &hello()).await.status();
    let wait = refusal.get_details_retry_info().unwrap().retry_delay.unwrap();
    assert!((secs(3)..=secs(5)).contains(&wait), "{wait:?}");
    assert_eq!(refusal.code(), Code::Unavailable);
    assert_eq!((error_kind(Err::<(), _>(refusal)), rig.backend.calls()), (ErrorKind::BreakerOpen, 10));
    assert_eq!(rig.weft.metric(r#"weft_gateway_errors_total{route="shop",code="B0220"}"#).await, 1.0);
}

#[tokio::test]
async fn it_opens_at_the_error_percentage_and_not_below() {
    let rig = Rig::start("breaker: {min_calls: 4, error_percent: 75}").await;
    rig.expect(GET, 2, "Ok").await;
    rig.backend.will(&[DOWN]);
    rig.expect(GET, 6, "Unavailable").await;
    rig.expect(GET, 1, "BreakerOpen").await;
}

#[tokio::test]
async fn failures_leave_the_window() {
    let rig = Rig::start("breaker: {min_calls: 3, window: 500ms, buckets: 5}").await;
    rig.backend.will(&[DOWN]);
    rig.expect(GET, 2, "Unavailable").await;
    sleep(ms(600)).await;
    rig.expect(GET, 3, "Unavailable").await;
}

#[tokio::test]
async fn one_probe_passes_and_its_result_reopens_or_closes_it() {
    let rig = Rig::start("breaker: {min_calls: 2, open_for: 1s}").await;
    trip(&rig, GET).await;
    rig.backend.will(&[DOWN]);
    comes_to(&rig.caller, GET, "Unavailable").await;
    rig.expect(GET, 3, "BreakerOpen").await;

    rig.backend.will(&[Act::AnswerAfter(ms(500)), Act::Answer]);
    tokio::join!(comes_to(&rig.caller, GET, "Ok"), async {
        rig.backend.sees_calls(1).await;
        rig.expect(GET, 1, "BreakerOpen").await;
    });
    rig.expect(GET, 5, "Ok").await;
}

#[tokio::test]
async fn each_fault_of_the_backend_counts_in_trailers_too() {
    let rig = Rig::start(TOUCHY).await;
    let codes = [Code::Unknown, Code::Internal, Code::Unavailable, Code::DataLoss];
    let acts = [&codes.map(Act::Fail)[..], &codes.map(Act::FailLate), &[Act::Reset(Reason::INTERNAL_ERROR)]];
    for (number, act) in acts.concat().into_iter().enumerate() {
        rig.backend.will(&[act]);
        let path = format!("/shop.Orders/Method{number}");
        for is_open in [false, false, true] {
            assert_eq!(ask(&rig.caller, &path).await == "BreakerOpen", is_open, "{act:?}");
        }
    }
}

#[tokio::test]
async fn a_backend_that_takes_no_connection_counts() {
    let closed = ClosedPort::at(ANY_PORT);
    let weft = Weft::up(&shop_route(closed.address(), TOUCHY)).await;
    let caller = RawCaller::connect(weft.gateway).await;
    for expected in ["BackendFailed", "BackendFailed", "BreakerOpen"] {
        assert_eq!(ask(&caller, GET).await, expected);
    }
}

#[tokio::test]
async fn the_configured_timeout_counts_before_and_within_the_reply() {
    let rig = Rig::start(&format!("timeout: 200ms, {TOUCHY}")).await;
    for (path, act) in [(GET, Act::Hang), (PLACE, Act::Stall)] {
        rig.backend.will(&[act]);
        rig.expect(path, 2, "TimedOut").await;
        rig.expect(path, 1, "BreakerOpen").await;
    }
}

#[tokio::test]
async fn a_call_counts_once_however_many_attempts_it_takes() {
    let rig = Rig::start(&format!("retry: {{idempotent: true}}, {TOUCHY}")).await;
    for _ in 0..3 {
        assert_eq!(rig.play(&[DOWN, DOWN, Act::Answer]).await, ("Ok".into(), 3));
    }
}

#[tokio::test]
async fn slow_calls_open_it_though_they_succeed() {
    let rig = Rig::start("breaker: {min_calls: 2, slow_after: 50ms, slow_percent: 100}").await;
    rig.backend.will(&[Act::AnswerAfter(ms(100))]);
    rig.expect(GET, 2, "Ok").await;
    rig.expect(GET, 1, "BreakerOpen").await;
}

#[tokio::test]
async fn a_stream_is_not_slow_for_lasting() {
    let backend = Backend::start("a");
    let weft = Weft::up(&shop_route(backend.address, "breaker: {min_calls: 1, slow_after: 1s}")).await;
    let mut echo = echo_client(weft.gateway);
    let chat = Chat::open(&mut echo).await;
    sleep(ms(1100)).await;
    chat.finish().await;
    Chat::open(&mut echo).await.finish().await;
}

#[tokio::test]
async fn errors_of_callers_never_open_it() {
    use Code::*;
    let rig = Rig::start(TOUCHY).await;
    for code in [
        Cancelled,
        InvalidArgument,
        NotFound,
        AlreadyExists,
        PermissionDenied,
        ResourceExhausted,
        FailedPrecondition,
        Aborted,
        OutOfRange,
        Unimplemented,
        Unauthenticated,
    ] {
        rig.backend.will(&[Act::Fail(code), Act::FailLate(code)]);
        rig.expect(&format!("/shop.Orders/{code:?}"), 3, &format!("{code:?}")).await;
    }
}

#[tokio::test]
async fn a_backend_that_runs_out_of_time_counts_unless_the_caller_set_a_deadline() {
    let rig = Rig::start(TOUCHY).await;
    rig.backend.will(&[Act::Fail(Code::DeadlineExceeded)]);
    for _ in 0..3 {
        let reply = rig.caller.call(GET, &[("grpc-timeout", "1M")], &hello()).await;
        assert_eq!(ending(&reply.status()), "DeadlineExceeded");
    }
    rig.expect(GET, 2, "DeadlineExceeded").await;
    rig.expect(GET, 1, "BreakerOpen").await;
}

#[tokio::test]
async fn a_caller_that_never_ends_its_request_does_not_open_it() {
    let rig = Rig::start(&format!("timeout: 100ms, {TOUCHY}")).await;
    for _ in 0..4 {
        let (response, _upload) = rig.caller.open(GET, &[]).await;
        assert_eq!(ending(&RawReply::read(response).await.status()), "TimedOut");
    }
}

#[tokio::test]
async fn cancellations_never_open_it() {
    let rig = Rig::start(TOUCHY).await;
    for act in [Act::Hang, Act::Stall, Act::Hang, Act::Stall] {
        rig.backend.will(&[act]);
        let (mut response, mut upload) = rig.caller.open(GET, &[]).await;
        upload.send_data(framed(&hello()), true).unwrap();
        rig.backend.sees_calls(1).await;
        let _reply = if matches!(act, Act::Stall) { Some(soon(&mut response).await.unwrap()) } else { None };
        upload.send_reset(Reason::CANCEL);
        rig.backend.sees_cancellations(1).await;
    }
    rig.backend.will(&[Act::Answer]);
    rig.expect(GET, 1, "Ok").await;
}

#[tokio::test]
async fn short_deadlines_of_callers_never_open_it() {
    let rig = Rig::start("timeout: 10s, breaker: {min_calls: 2, slow_after: 5s}").await;
    rig.backend.will(&[Act::Hang, Act::Stall, Act::Hang]);
    for _ in 0..4 {
        let reply = rig.caller.call(GET, &[("grpc-timeout", "50m")], &hello()).await;
        assert_eq!(ending(&reply.status()), "TimedOut");
    }
}

#[tokio::test]
async fn refusals_of_the_bulkhead_never_open_it() {
    let rig = Rig::start(&format!("bulkhead: {{max_concurrent: 1}}, {TOUCHY}")).await;
    rig.backend.will(&[Act::Hang, Act::Answer]);
    let held = rig.caller.send(GET, &[], &hello()).await;
    rig.backend.sees_calls(1).await;
    rig.expect(GET, 5, "OutOfCapacity").await;
    drop(held);
    comes_to(&rig.caller, GET, "Ok").await;
}

#[tokio::test]
async fn each_method_has_its_own() {
    let rig = Rig::start(TOUCHY).await;
    trip(&rig, GET).await;
    rig.expect(PLACE, 3, "Ok").await;
    rig.expect(GET, 1, "BreakerOpen").await;
}

#[tokio::test]
async fn methods_beyond_the_limit_share_one() {
    let rig = Rig::start(TOUCHY).await;
    let paths = Vec::from_iter((0..1024).map(|number| format!("/shop.Orders/Method{number}")));
    for batch in paths.chunks(32) {
        futures_util::future::join_all(batch.iter().map(|path| rig.expect(path, 1, "Ok"))).await;
    }
    trip(&rig, GET).await;
    rig.expect(PLACE, 1, "BreakerOpen").await;
    rig.expect(&paths[0], 1, "Ok").await;
}

#[tokio::test]
async fn routes_share_that_of_their_service_unless_they_have_their_own() {
    let (backend, other) = (Unstable::start().await, Unstable::start().await);
    let weft = Weft::up(&format!(
        "services: {{shop: {{{TOUCHY}}}, other: {{{TOUCHY}}}}}
gateway:
  routes:
    - {{name: second, match: /**, headers: {{x-via: second}}, to: shop}}
    - {{name: own, match: /**, headers: {{x-via: own}}, to: shop, breaker: {{min_calls: 3}}}}
    - {{name: other, match: /**, headers: {{x-via: other}}, to: other}}
    - {{name: first, match: /**, to: shop}}"
    ))
    .await;
    weft.register(other.instance("other")).await;
    weft.register(backend.instance("shop")).await;
    let caller = RawCaller::connect(weft.gateway).await;
    comes_to(&caller, PLACE, "Ok").await;

    backend.will(&[DOWN]);
    comes_to(&caller, GET, "BreakerOpen").await;
    backend.will(&[Act::Answer]);
    for (route, expected) in [("second", "BreakerOpen"), ("own", "Ok"), ("other", "Ok")] {
        let reply = caller.call(GET, &[("x-via", route)], &hello()).await;
        assert_eq!(ending(&reply.status()), expected, "{route}");
    }
}

#[tokio::test]
async fn each_version_of_a_split_has_its_own() {
    let (good, bad) = (Unstable::start().await, Unstable::start().await);
    let weft = Weft::up(&format!(
        "services: {{shop: {{split: {{v1: 1, v2: 0}}, pin_header: x-version, {TOUCHY}}}}}
gateway: {{routes: [{{name: shop, match: /**, to: shop}}]}}"
    ))
    .await;
    weft.register(Instance { version: "v2".into(), ..bad.instance("shop") }).await;
    weft.register(Instance { version: "v1".into(), ..good.instance("shop") }).await;
    let caller = RawCaller::connect(weft.gateway).await;
    eventually("v1 gets calls", async || ask(&caller, PLACE).await == "Ok" && good.calls() > 0).await;

    bad.will(&[DOWN]);
    for expected in ["Unavailable", "Unavailable", "BreakerOpen"] {
        assert_eq!(ending(&caller.call(GET, &[("x-version", "v2")], &hello()).await.status()), expected);
    }
    assert_eq!(ask(&caller, GET).await, "Ok");
}

#[tokio::test]
async fn plain_http_has_one_for_each_http_method_which_only_5xx_opens() {
    let web = WebRig::start(TOUCHY).await;
    for status in [404, 429, 400, 500, 502, 500] {
        assert_eq!(web.play("GET", status).await, (status, 1));
    }
    assert_eq!(web.play("GET", 200).await, (503, 0));
    assert_eq!(web.play("POST", 200).await, (200, 1));
}

#[tokio::test]
async fn a_reload_keeps_its_counts_and_its_state_and_can_disable_it() {
    let mut rig = Rig::start("breaker: {min_calls: 10, window: 60s, open_for: 60s}").await;
    rig.backend.will(&[DOWN]);
    rig.expect(GET, 1, "Unavailable").await;
    rig.reload(TOUCHY).await;
    rig.expect(GET, 1, "Unavailable").await;
    rig.expect(GET, 1, "BreakerOpen").await;

    rig.reload("timeout: 9s, breaker: {min_calls: 50, open_for: 50s}").await;
    rig.expect(GET, 1, "BreakerOpen").await;
    rig.reload("breaker: {enabled: false, min_calls: 2}").await;
    rig.expect(GET, 5, "Unavailable").await;
}

#[tokio::test]
async fn a_command_opens_it_though_none_is_configured_until_it_is_undone() {
    let rig = Rig::start("timeout: 10s").await;
    rig.weft.run(&["breakers", "open", "shop"]).await.success();
    comes_to(&rig.caller, GET, "BreakerOpen").await;
    assert_eq!(rig.play(&[Act::Answer]).await, ("BreakerOpen".into(), 0));
    assert_has(&rig.weft.run(&["breakers"]).await.success().to_lowercase(), &["shop", "open"]);

    rig.weft.run(&["breakers", "auto", "shop"]).await.success();
    comes_to(&rig.caller, GET, "Ok").await;
    assert!(!rig.weft.run(&["breakers"]).await.success().contains("shop"));
}

#[tokio::test]
async fn a_command_closes_it_whatever_fails() {
    let rig = Rig::start(TOUCHY).await;
    trip(&rig, GET).await;
    rig.weft.run(&["breakers", "close", "shop"]).await.success();
    comes_to(&rig.caller, GET, "Ok").await;
    rig.backend.will(&[DOWN]);
    rig.expect(GET, 10, "Unavailable").await;

    rig.weft.run(&["breakers", "auto", "shop"]).await.success();
    comes_to(&rig.caller, GET, "BreakerOpen").await;
}

#[tokio::test]
async fn a_command_can_name_one_method_and_open_beats_closed() {
    let rig = Rig::start(TOUCHY).await;
    rig.weft.run(&["breakers", "close", "shop"]).await.success();
    rig.weft.run(&["breakers", "open", "shop", "--method", GET]).await.success();
    comes_to(&rig.caller, GET, "BreakerOpen").await;
    rig.expect(PLACE, 1, "Ok").await;

    rig.weft.run(&["breakers", "close", "shop", "--method", PLACE]).await.success();
    rig.weft.run(&["breakers", "open", "shop"]).await.success();
    comes_to(&rig.caller, PLACE, "BreakerOpen").await;
}

#[tokio::test]
async fn a_forced_state_expires() {
    let (rig, started) = (Rig::start(TOUCHY).await, Instant::now());
    rig.weft.run(&["breakers", "open", "shop", "--for", "2s"]).await.success();
    comes_to(&rig.caller, GET, "BreakerOpen").await;
    comes_to(&rig.caller, GET, "Ok").await;
    assert!(started.elapsed() > ms(1900), "{:?}", started.elapsed());
    eventually("it is not listed", async || !rig.weft.run(&["breakers"]).await.success().contains("shop"))
        .await;
}

#[tokio::test]
async fn a_forced_state_outlasts_a_restart() {
    let (backend, mut weft) = (shop("a"), Weft::up("").await);
    weft.register(exposed("shop", backend.address)).await;
    routed(weft.gateway, GET).await;
    weft.run(&["breakers", "open", "shop", "--method", GET, "--for", "10m"]).await.success();

    weft.restart().await;
    routed(weft.gateway, PLACE).await;
    assert_eq!(error_kind(call(weft.gateway, GET).await), ErrorKind::BreakerOpen);
    assert_has(&weft.run(&["breakers"]).await.success(), &["shop", GET]);
}

#[tokio::test]
async fn forcing_takes_a_token() {
    let weft = Weft::guarded().await;
    let mut tokenless = weft.command(&["breakers", "open", "shop"]);
    assert_has(&Process::spawn(tokenless.env_remove("WEFT_TOKEN")).exit().await.failure(), &["token"]);
    assert!(!weft.run(&["breakers"]).await.success().contains("shop"));
    weft.run(&["breakers", "open", "shop"]).await.success();
}

#[tokio::test]
async fn an_http_backend_that_hangs_on_a_large_request_trips_it() {
    let listener = tokio::net::TcpListener::bind(ANY_PORT).await.unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    let weft = Weft::up(&shop_route(address, "timeout: 1s, breaker: {min_calls: 1}")).await;
    let _silent = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(async move {
        tokio::io::copy(&mut listener.accept().await?.0, &mut tokio::io::sink()).await
    }));
    let caller = RawCaller::connect(weft.gateway).await;
    let large = EchoRequest { message: "x".repeat(600_000), ..EchoRequest::default() };
    assert_eq!(ending(&caller.call(PLACE, &[], &large).await.status()), "TimedOut");
    assert_eq!(ask(&caller, PLACE).await, "BreakerOpen");
}
