//! What the monitor says of calls, guards and events.

use weft_proto::admin::guard::Kind;

use super::*;
use crate::unstable::*;

async fn failure(weft: &Weft, code: &str, count: u32) -> Failure {
    let mut found = None;
    eventually(&format!("{count} calls have failed with {code}"), async || {
        let all =
            monitor(weft).list_failures(ListFailuresRequest::default()).await.unwrap().into_inner().failures;
        found = all.into_iter().find(|failure| failure.code == code && failure.count == count);
        found.is_some()
    })
    .await;
    found.unwrap()
}

async fn troubled_guards(weft: &Weft) -> Vec<Guard> {
    let request = ListGuardsRequest { only_troubled: true, ..Default::default() };
    monitor(weft).list_guards(request).await.unwrap().into_inner().guards
}

#[tokio::test]
async fn a_failure_names_its_instance_and_then_the_breaker_that_it_opened() {
    let rig = Rig::start("breaker: {min_calls: 2, window: 60s, open_for: 60s}").await;
    rig.backend.will(&[Act::FailLate(Code::Internal)]);
    for _ in 0..2 {
        rig.caller.call(GET, &[("x-request-id", "night"), PARENT], &hello()).await;
    }
    rig.expect(GET, 3, "BreakerOpen").await;

    let failed = failure(&rig.weft, "internal", 2).await;
    assert_eq!([failed.route, failed.service, failed.path], ["shop", "shop", GET]);
    assert_eq!(
        [failed.address, failed.request_id, failed.trace_id],
        [&*rig.backend.address.to_string(), "night", TRACE]
    );
    let refused = failure(&rig.weft, "B0220", 3).await;
    assert_eq!([refused.cause, refused.service], ["the breaker of shop is open", "shop"]);

    let open = Kind::Breaker(BreakerStatus { method: GET.into(), state: BreakerState::Open.into() });
    assert_eq!(troubled_guards(&rig.weft).await[0].kind, Some(open));
    let opened = event(&rig.weft, "a breaker opened").await;
    assert_eq!([&opened.cause, &opened.fields["method"]], ["2 of 2 calls failed within 60s", GET]);
    assert_eq!(
        rig.weft.metric(r#"weft_gateway_open_breakers{service="shop",route="shop",version=""}"#).await,
        1.0
    );
    counts_come_to(&rig.weft, TrafficKind::Route, "shop", &[("", 5, 5)]).await;
}

#[tokio::test]
async fn a_refusal_names_its_quota_or_its_bulkhead() {
    let rig =
        Rig::start("bulkhead: {max_concurrent: 1}, quotas: [{limit: 99, per: 1s}, {limit: 2, per: 1h}]")
            .await;
    rig.backend.will(&[Act::Hang]);
    let _held = rig.caller.send(GET, &[], &hello()).await;
    rig.backend.sees_calls(1).await;
    rig.expect(GET, 1, "OutOfCapacity").await;
    rig.expect(GET, 2, "OverQuota").await;

    assert_eq!(failure(&rig.weft, "B0210", 2).await.cause, "over the quota of this route: 2 calls per 1h");
    assert_eq!(failure(&rig.weft, "B0310", 1).await.cause, "the bulkhead of shop is full");
    let full = Kind::Bulkhead(BulkheadStatus { in_use: 1, capacity: 1, queued: 0 });
    assert_eq!(troubled_guards(&rig.weft).await[0].kind, Some(full));
}

#[tokio::test]
async fn a_caller_that_gives_up_at_its_deadline_shows_the_instance_that_hung() {
    let rig = Rig::start("").await;
    rig.backend.will(&[Act::Hang]);
    let impatient = rig.caller.send(GET, &[], &hello()).await;
    rig.backend.sees_calls(1).await;
    drop(impatient);
    let _ = tokio::time::timeout(secs(1), rig.caller.call(GET, &[("grpc-timeout", "1S")], &hello())).await;

    counts_come_to(&rig.weft, TrafficKind::Service, "shop", &[("", 2, 1)]).await;
    let all =
        monitor(&rig.weft).list_failures(ListFailuresRequest::default()).await.unwrap().into_inner().failures;
    assert_eq!(
        Vec::from_iter(all.into_iter().map(|failure| failure.address)),
        [rig.backend.address.to_string()]
    );
}

#[tokio::test]
async fn a_version_shows_the_errors_that_retries_hide_but_not_an_applications_own() {
    let route = "{name: shop, match: /**, to: orders, retry: {idempotent: true, wait: {kind: none}}}";
    let (weft, backend) =
        tokio::join!(Setup::new(&format!("gateway: {{routes: [{route}]}}")).start(), Unstable::start());
    weft.join(Instance { version: r#"v"2\"#.into(), ..backend.instance("orders") }).await;
    let caller = RawCaller::connect(weft.gateway).await;
    let mut early = 0;
    while ask(&caller, GET).await != "Ok" {
        early += 1;
    }
    backend.will(&[DOWN, DOWN, Act::Fail(Code::NotFound)]);
    assert_eq!(ask(&caller, GET).await, "NotFound");

    counts_come_to(&weft, TrafficKind::Service, "orders", &[(r#"v"2\"#, 4, 2)]).await;
    counts_come_to(&weft, TrafficKind::Route, "shop", &[("", early + 2, early)]).await;
    assert_eq!(
        weft.metric(r#"weft_gateway_service_errors_total{service="orders",version="v\"2\\"}"#).await,
        2.0
    );
}

#[tokio::test]
async fn the_series_of_a_route_and_its_version_end_when_they_are_gone_and_their_last_calls_count() {
    let mut rig = Rig::start("").await;
    rig.expect(GET, 1, "Ok").await;
    counts_come_to(&rig.weft, TrafficKind::Route, "shop", &[("", 1, 0)]).await;
    rig.expect(GET, 2, "Ok").await;
    reload(&mut rig.weft, "").await;
    counts_come_to(&rig.weft, TrafficKind::Route, "shop", &[("", 3, 0)]).await;
    counts_come_to(&rig.weft, TrafficKind::Service, "shop", &[("", 3, 0)]).await;
    eventually("no series is left", async || !rig.weft.metrics().await.contains(r#""shop""#)).await;
}

#[tokio::test]
async fn an_error_of_wefts_own_counts_also_after_the_reply_has_begun() {
    let rig = Rig::start("timeout: 500ms").await;
    rig.backend.will(&[Act::Stall]);
    rig.caller.call(GET, &[], &hello()).await;
    assert_eq!(rig.weft.metric(r#"weft_gateway_errors_total{route="shop",code="B0100"}"#).await, 1.0);
}

#[tokio::test]
async fn a_failure_quotes_nothing_of_a_request() {
    let weft = Weft::up("").await;
    let refusal =
        weft.post("/weft/v1/login", serde_json::json!({"username": "al", "password": 73914628})).await;
    refusal.assert_error(400, "A0001", "73914628");
    let noted = failure(&weft, "A0001", 1).await;
    assert!(!noted.cause.contains("73914628"), "{noted:?}");
}

#[tokio::test]
async fn gateways_add_up_and_each_shows_how_it_ended() {
    let (backend, weft) = (Unstable::start().await, Weft::up("").await);
    let gateway = || {
        Setup::new(&shop_route(backend.address, "")).args(&[
            "--only",
            "gateway",
            "--mesh",
            &weft.mesh.to_string(),
        ])
    };
    let (mut one, mut two) = tokio::join!(gateway().start(), gateway().start());
    for (gateway, calls) in [(&one, 1), (&two, 2)] {
        let caller = RawCaller::connect(gateway.gateway).await;
        for _ in 0..calls {
            assert_eq!(ask(&caller, GET).await, "Ok");
        }
    }
    counts_come_to(&weft, TrafficKind::Route, "shop", &[("", 3, 0)]).await;
    let request = ListMeshRoutesRequest { name: "shop".into(), ..Default::default() };
    let route = monitor(&weft).list_mesh_routes(request).await.unwrap().into_inner().routes.remove(0);
    assert!(
        matches!(&route.differing_gateways[..], [only] if only.ends_with(&format!(":{}", weft.admin.port())))
    );

    one.process.signal(SIGTERM);
    two.kill();
    let state = async |gateway: &Weft| {
        let is_it = |node: &Node| node.name.ends_with(&format!(":{}", gateway.admin.port()));
        nodes(&weft).await.into_iter().find(is_it).unwrap().state()
    };
    eventually("the killed one is silent", async || state(&two).await == NodeState::Silent).await;
    assert_eq!([state(&one).await, state(&weft).await], [NodeState::Stopped, NodeState::Ready]);
    assert_eq!(weft.metric(r#"weft_admin_nodes{state="silent"}"#).await, 1.0);
}

#[tokio::test]
async fn events_have_their_cause_and_outlast_a_crash_whatever_the_log_level() {
    let mut weft = Setup::new("").env("WEFT_LOG", "off").admin_token().start().await;
    weft.join(short_lived(unchecked("orders", "100%"))).await;
    weft.run(&["breakers", "open", "orders"]).await.success();
    weft.rewrite("gatewai: {}");
    assert_has(&event(&weft, "kept the last good settings").await.cause, &["gatewai"]);
    assert_has(&event(&weft, "100%").await.cause, &["stopped renewing"]);
    assert_eq!(weft.process.log(), "");

    weft.rewrite("");
    weft.restart().await;
    assert_eq!(event(&weft, "CHANGED A BREAKER").await.fields["by"], "root");
    assert_eq!((events(&weft, "%").await.len(), events(&weft, "br_aker").await.len()), (1, 0));
}

#[tokio::test]
async fn a_process_that_stops_first_reports_all_its_events() {
    let mut weft = Weft::up("").await;
    let mut queue =
        weft_proto::queue::delay_queue_service_client::DelayQueueServiceClient::new(weft.client().control());
    // More than two reports hold.
    for number in 0..450 {
        queue.resume(weft_proto::queue::ResumeRequest { topic: format!("t{number}") }).await.unwrap();
    }
    weft.process.signal(SIGTERM);
    weft.process.exit().await.success();
    weft.restart().await;
    assert_eq!(events(&weft, "t449").await.len(), 1);
}

pub(super) async fn only_the_last_events_are_kept(weft: &Weft) {
    let start = std::time::SystemTime::now() - secs(3600);
    let event = |number: u64| Event {
        time: Some((start + ms(number / 2)).into()),
        message: format!("n\0{number}"),
        level: EventLevel::Info.into(),
        ..Event::default()
    };
    for (batch, side) in (0..26).flat_map(|batch| [(batch, 0), (batch, 1)]) {
        let events = (0..200).map(|index| event(400 * batch + 2 * index + side)).collect();
        let report = Report {
            node: Some(Node { name: format!("g{side}"), ..Node::default() }),
            events,
            ..Report::default()
        };
        monitor(weft).report(ReportRequest { report: Some(report) }).await.unwrap();
    }
    let listed = weft.run(&["events", "--count", "10000", "--json"]).await.success();
    let messages =
        Vec::from_iter(objects(&listed)[0].as_array().unwrap().iter().map(|event| event["message"].clone()));
    let numbers = Vec::from_iter(
        messages.iter().filter_map(|message| message.as_str()?.strip_prefix("n\0")?.parse::<u64>().ok()),
    );
    assert!((9_990..10_000).contains(&numbers.len()), "{}", numbers.len());
    assert!(numbers.iter().copied().eq((10_400 - numbers.len() as u64..10_400).rev()));
}

#[tokio::test]
async fn the_last_ten_thousand_events_are_kept_in_order() {
    only_the_last_events_are_kept(&Weft::up("").await).await;
}

#[tokio::test]
async fn callers_cannot_add_to_the_metrics() {
    let rig = Rig::start("breaker: {}").await;
    let series_after = async |numbers: std::ops::Range<u32>| {
        for number in numbers {
            ask(&rig.caller, &format!("/made.Up{number}/Method{number}")).await;
            http_get(rig.weft.admin, &format!("/api/{number}"), &[]).await;
            http_get(rig.weft.mesh, &format!("/config/app{number}/default"), &[]).await;
            rig.weft
                .client()
                .queue()
                .push(weft_client::queue::NewJob::json(format!("t{number}"), &1).unwrap())
                .await
                .unwrap();
        }
        eventually("the queue is counted", async || {
            rig.weft.metrics().await.contains("weft_queue_held_jobs")
        })
        .await;
        rig.weft.metrics().await.lines().count()
    };
    assert_eq!(series_after(0..2).await, series_after(2..50).await);
    let ready = async || rig.weft.metric(r#"weft_queue_held_jobs{state="ready"}"#).await;
    eventually("all jobs are counted", async || ready().await == 50.0).await;
}
