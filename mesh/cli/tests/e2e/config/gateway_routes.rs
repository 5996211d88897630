//! Gateways that take their routes from the config service.

use super::support::*;

const FROM_CONFIG: &str = "gateway: {routes_from_config: true, profiles: [edge]}";
const DOCUMENT: &str = "weft-gateway-edge.yml";

fn routes_to(backend: &Backend) -> String {
    format!("gateway:\n  routes: [{{name: all, match: /**, addresses: ['{}']}}]", backend.address)
}

fn lone_gateway(control: &Weft) -> Setup {
    Setup::new(FROM_CONFIG).args(&["--only", "gateway", "--mesh", &control.mesh.to_string()])
}

#[tokio::test]
async fn one_publish_changes_every_gateway_and_a_bad_version_changes_none() {
    let (first, second) = (Backend::start("a"), Backend::start("b"));
    let weft = Weft::guarded_with(FROM_CONFIG).await;
    let token = weft.caller("edge", "gateway").await.token.unwrap();
    let (config, edge) = (weft.config(), lone_gateway(&weft).env("WEFT_TOKEN", &token).start().await);
    config.publish(DOCUMENT, &routes_to(&first)).await;
    tokio::join!(reaches(weft.gateway, "a"), reaches(edge.gateway, "a"));

    for (text, cause) in [
        (routes_to(&second).replace("addresses", "adresses"), "adresses"),
        (routes_to(&second).replace("gateway:\n  ", ""), "these belong under `gateway`"),
        (routes_to(&second).replace("routes", "route"), "gateway.route: did you mean `routes`?"),
        (routes_to(&second).replace("gateway", "gatway"), "write `routes: []`"),
    ] {
        config.publish(DOCUMENT, &text).await;
        let refusals = async || {
            weft.cli("watchers weft-gateway")
                .await
                .success()
                .lines()
                .filter(|line| line.contains(cause))
                .count()
        };
        eventually(&format!("both refuse it for {cause}"), async || refusals().await == 2).await;
        assert_eq!([routed(weft.gateway, ECHO).await, routed(edge.gateway, ECHO).await], ["a", "a"]);
    }
    config.publish(DOCUMENT, &routes_to(&second)).await;
    tokio::join!(reaches(weft.gateway, "b"), reaches(edge.gateway, "b"));
}

#[tokio::test]
async fn the_routes_of_the_settings_file_come_first() {
    let (first, second) = (Backend::start("a"), Backend::start("b"));
    let own = format!("[{{name: own, match: {ECHO}, addresses: ['{}']}}]", first.address);
    let weft = Weft::up(&format!("gateway: {{routes_from_config: true, routes: {own}}}")).await;
    weft.config().publish("weft-gateway.yml", &routes_to(&second)).await;
    eventually("a published route is taken", async || {
        let _ = call(weft.gateway, REPEAT).await;
        second.calls() > 0
    })
    .await;
    assert_eq!(routed(weft.gateway, ECHO).await, "a");
}

#[tokio::test]
async fn without_the_config_service_a_gateway_starts_from_its_local_copy() {
    let (backend, mut control) = (Backend::start("a"), Weft::up("").await);
    control.config().publish(DOCUMENT, &routes_to(&backend)).await;
    let mut edge = lone_gateway(&control).start().await;
    reaches(edge.gateway, "a").await;

    control.kill();
    edge.restart().await;
    reaches(edge.gateway, "a").await;
    edge.process.logs("starting from the local copy").await;
}

#[tokio::test]
async fn without_its_routes_a_gateway_is_not_ready_and_takes_no_call() {
    let (learned, published, control) = (Backend::start("a"), Backend::start("b"), Weft::up("").await);
    control.expose("echo", &learned).await;
    control.config().publish(DOCUMENT, "gateway: {routes: nonsense}").await;
    let edge = lone_gateway(&control).start().await;
    control.config().troubled_watcher().await;
    let calls = learned.calls();

    let mut early = tokio::spawn(call(edge.gateway, ECHO));
    assert_eq!(http_get(edge.admin, "/readyz", &[]).await.status(), 503);
    let answer = tokio::time::timeout(ms(200), &mut early).await;
    assert!(!matches!(answer, Ok(Ok(Ok(_)))), "{answer:?}");

    control.config().publish(DOCUMENT, &routes_to(&published)).await;
    eventually("it is ready", async || http_get(edge.admin, "/readyz", &[]).await.status() == 200).await;
    assert_eq!(routed(edge.gateway, ECHO).await, "b");
    assert_eq!(learned.calls(), calls);
}

#[tokio::test]
async fn only_an_empty_list_removes_the_routes_also_across_a_restart() {
    let (backend, mut weft) = (Backend::start("a"), Weft::up(FROM_CONFIG).await);
    let config = weft.config();
    config.publish("application.yml", "gateway: {url: x, 80: [y]}").await;
    config.publish(DOCUMENT, &routes_to(&backend)).await;
    reaches(weft.gateway, "a").await;
    config.publish(DOCUMENT, "other: 1").await;
    config.troubled_watcher().await;
    weft.restart().await;
    assert_has(&config.troubled_watcher().await.problem, &["routes: []"]);
    reaches(weft.gateway, "a").await;

    for text in ["gateway: {routes: []}", "other: 1"] {
        config.publish(DOCUMENT, text).await;
        let version = config.try_get("weft-gateway/edge").await.unwrap().version;
        let is_taken = |watcher: &api::Watcher| watcher.version == version && watcher.problem.is_empty();
        eventually("it is taken", async || config.watchers().await.iter().any(is_taken)).await;
    }
    eventually("the route is gone", async || call(weft.gateway, ECHO).await.is_err()).await;
    weft.restart().await;
    eventually("it is ready", async || http_get(weft.admin, "/readyz", &[]).await.status() == 200).await;
}
