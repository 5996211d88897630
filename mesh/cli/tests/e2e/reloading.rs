//! The settings file changes under a running gateway.

use crate::{filters::route_with, plain_http::with_routes, support::*};

const RELOADED: &str = r#"weft_settings_reloads_total{result="ok"}"#;
const REFUSED: &str = r#"weft_settings_reloads_total{result="refused"}"#;

/// Rewrites the file, and waits until the series counts it.
async fn rewrite(weft: &mut Weft, yaml: &str, series: &str) {
    let before = weft.metric(series).await;
    weft.rewrite(yaml);
    eventually(&format!("{series} rises"), async || weft.metric(series).await > before).await;
}

#[tokio::test]
async fn no_call_fails_while_routes_change() {
    let (a, b) = (Backend::start("a"), Backend::start("b"));
    let mut weft = Weft::up(&route_with(a.address, "")).await;
    let load = Load::start(weft.gateway, 8, slow(ms(5)));
    load.answered_by("a", 20).await;
    for backend in [&b, &a, &b, &a, &b] {
        weft.rewrite(&route_with(backend.address, ""));
        load.answered_by(backend.version(), 20).await;
    }
    load.assert_no_failure().await;
    weft.process.logs("reloaded the settings").await;
}

#[tokio::test]
async fn a_stream_outlives_its_route() {
    let backend = Backend::start("a");
    let mut weft = Weft::up(&route_with(backend.address, "")).await;
    let mut chat = Chat::open(&mut echo_client(weft.gateway)).await;
    weft.rewrite("gateway: {workers: 2}");
    eventually("the route is gone", async || call(weft.gateway, ECHO).await.is_err()).await;
    assert_eq!(error_kind(call(weft.gateway, ECHO).await), ErrorKind::NoRoute);
    chat.assert_alive().await;
    chat.finish().await;
}

#[tokio::test]
async fn a_bad_file_is_reported_and_the_last_good_one_stays() {
    let (a, b) = (Backend::start("a"), Backend::start("b"));
    let mut weft = Weft::up(&route_with(a.address, "")).await;
    for (bad, cause) in [
        ("gateway: {routes: [".to_owned(), "weft.yaml"),
        (route_with(b.address, "timeuot: 1s"), "timeuot"),
        (route_with(b.address, "to: both"), "gateway.routes[0]"),
        (route_with(b.address, "descriptors: missing.binpb"), "missing.binpb"),
    ] {
        rewrite(&mut weft, &bad, REFUSED).await;
        weft.process.logs("kept the last good settings").await;
        weft.process.logs(cause).await;
        assert_eq!(call(weft.gateway, ECHO).await.unwrap().version, "a");
    }
    assert_eq!(weft.metric(RELOADED).await, 0.0);
    weft.rewrite(&route_with(b.address, ""));
    reaches(weft.gateway, "b").await;
}

#[tokio::test]
async fn quota_counts_carry_over_even_when_the_route_moves_and_its_limit_changes() {
    let backend = Backend::start("a");
    let route = |limit| {
        let quota = format!("{{limit: {limit}, per: 1h}}");
        format!("{{name: echo, match: /demo.*/*, addresses: [{}], quotas: [{quota}]}}", backend.address)
    };
    let mut weft = Weft::up(&with_routes(&[route(3)])).await;
    spread(weft.gateway, 3).await;
    weft.rewrite(&with_routes(&["{name: new, match: /new, reply: {body: new}}", &route(5)]));
    eventually("it reloads", async || http_get(weft.gateway, "/new", &[]).await.status() == 200).await;
    spread(weft.gateway, 2).await;
    assert_eq!(error_kind(call(weft.gateway, ECHO).await), ErrorKind::OverQuota);
}

#[tokio::test]
async fn an_open_breaker_stays_open() {
    let backend = Backend::start("a");
    let breaker = "breaker: {min_calls: 3, window: 1m, open_for: 1h}, retry: {attempts: 1}";
    let mut weft = Weft::up(&route_with(backend.address, breaker)).await;
    backend.set(Mood::Fail(Code::Internal));
    eventually("the breaker opens", async || {
        ErrorKind::of(&call(weft.gateway, ECHO).await.unwrap_err()) == Some(ErrorKind::BreakerOpen)
    })
    .await;
    backend.set(Mood::Answer);
    rewrite(&mut weft, &route_with(backend.address, &format!("{breaker}, timeout: 9s")), RELOADED).await;
    assert_eq!(error_kind(call(weft.gateway, ECHO).await), ErrorKind::BreakerOpen);
}

#[tokio::test]
async fn a_services_policy_is_reloaded() {
    let split = |version| format!("services: {{echo: {{split: {{{version}: 1}}}}}}");
    let (backends, mut weft) = (["v1", "v2"].map(Backend::start), Weft::up(&split("v1")).await);
    for backend in &backends {
        weft.join(Instance { version: backend.version().into(), ..exposed("echo", backend.address) }).await;
    }
    reaches(weft.gateway, "v1").await;
    assert_eq!(spread(weft.gateway, 20).await["v1"], 20);
    weft.rewrite(&split("v2"));
    reaches(weft.gateway, "v2").await;
    assert_eq!(spread(weft.gateway, 20).await["v2"], 20);
}

#[tokio::test]
async fn a_key_that_needs_a_restart_is_reported_and_the_routes_still_change() {
    let (a, b) = (Backend::start("a"), Backend::start("b"));
    let mut weft = Weft::up(&route_with(a.address, "")).await;
    weft.rewrite(&(route_with(b.address, "") + "  trusted_proxies: [127.0.0.2]"));
    weft.process.logs("needs a restart").await;
    reaches(weft.gateway, "b").await;
}

#[tokio::test]
async fn sighup_reloads_an_unchanged_file() {
    let backend = Backend::start("a");
    let mut weft = Weft::up(&route_with(backend.address, "")).await;
    weft.process.signal(SIGHUP);
    weft.process.logs("reloaded the settings").await;
    assert_eq!(call(weft.gateway, ECHO).await.unwrap().version, "a");
}
