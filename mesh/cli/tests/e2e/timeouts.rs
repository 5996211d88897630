//! The timeouts that the settings give. `deadlines` has those of callers.

use weft_wire::grpc::parse_timeout;

use crate::{support::*, unstable::*};

fn times_left(backend: &Unstable) -> Vec<Option<Duration>> {
    let arrivals = backend.arrivals();
    arrivals.iter().map(|arrival| arrival.headers.get("grpc-timeout").and_then(parse_timeout)).collect()
}

#[tokio::test]
async fn a_timeout_ends_a_call_or_a_stream_and_the_backend_sees_it_cancelled() {
    let rig = Rig::start("timeout: 600ms").await;
    for act in [Act::Hang, Act::Stall] {
        let started = Instant::now();
        assert_eq!(rig.play(&[act]).await, ("TimedOut".into(), 1));
        assert!((ms(600)..secs(3)).contains(&started.elapsed()), "{:?}", started.elapsed());
        rig.backend.sees_cancellations(1).await;
    }
}

#[tokio::test]
async fn a_timeout_covers_all_attempts() {
    let retry = "{idempotent: true, attempts: 100, attempt_timeout: 300ms, wait: {kind: none}}";
    let (rig, started) = (Rig::start(&format!("timeout: 1s, retry: {retry}")).await, Instant::now());
    let (ending, attempts) = rig.play(&[Act::Hang]).await;
    assert_eq!(ending, "TimedOut");
    assert!((2..=4).contains(&attempts), "{attempts}");
    assert!((secs(1)..secs(3)).contains(&started.elapsed()), "{:?}", started.elapsed());
}

#[tokio::test]
async fn each_attempt_is_told_the_time_that_is_left() {
    let retry = "{idempotent: true, wait: {kind: fixed, time: 200ms}, jitter_percent: 0}";
    let rig = Rig::start(&format!("timeout: 60s, retry: {retry}")).await;
    rig.play(&[DOWN, Act::Answer]).await;
    let times = times_left(&rig.backend);
    let [Some(first), Some(second)] = times[..] else { panic!("{times:?}") };
    assert!((secs(50)..=secs(60)).contains(&first) && second <= first - ms(199), "{times:?}");
}

#[tokio::test]
async fn the_shorter_of_the_timeout_and_the_callers_deadline_holds() {
    let rig = Rig::start("timeout: 60s").await;
    for (deadline, expected) in [("1H", secs(60)), ("30S", secs(30))] {
        rig.backend.will(&[Act::Answer]);
        rig.caller.call(GET, &[("grpc-timeout", deadline)], &hello()).await;
        let left = times_left(&rig.backend)[0].unwrap();
        assert!((expected - secs(10)..=expected).contains(&left), "{left:?} of {deadline}");
    }
}

#[tokio::test]
async fn a_route_beats_its_service_which_beats_the_defaults() {
    let backend = Unstable::start().await;
    let weft = Weft::up(
        "services: {shop: {timeout: 200s}}
gateway:
  defaults: {timeout: 300s}
  routes:
    - {name: own, match: /a.A/Own, to: shop, timeout: 100s}
    - {name: service, match: /a.A/Service, to: shop}
    - {name: default, match: /a.A/Default, to: other}
    - {name: none, match: /a.A/None, to: shop, timeout: 0s}",
    )
    .await;
    weft.register(backend.instance("shop")).await;
    weft.register(backend.instance("other")).await;
    let caller = RawCaller::connect(weft.gateway).await;
    for method in ["Own", "Service", "Default", "None"] {
        comes_to(&caller, &format!("/a.A/{method}"), "Ok").await;
    }
    let hundreds = times_left(&backend).into_iter().map(|left| left.map(|left| left.as_secs().div_ceil(100)));
    assert_eq!(Vec::from_iter(hundreds), [Some(1), Some(2), Some(3), None]);
}

#[tokio::test]
async fn plain_http_gets_a_504_and_the_backend_is_hung_up_on() {
    let (hang_ups, mut hung_up) = tokio::sync::mpsc::unbounded_channel();
    let silent = TcpServer::start(move |mut stream| {
        let hang_ups = hang_ups.clone();
        async move { hang_ups.send(until_closed(&mut stream).await) }
    })
    .await;
    let weft = Weft::up(&shop_route(format!("http://{}", silent.address), "timeout: 600ms")).await;
    let reply = http_get(weft.gateway, "/slow", &[]).await;
    assert_eq!(reply.status(), 504);
    assert_has(reply.body(), &["B0100"]);
    while !soon(hung_up.recv()).await.unwrap().starts_with(b"GET /slow ") {}
}
