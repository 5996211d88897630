//! Watch, and what an operator sees of it.

use super::support::*;

/// Each half can be published, since the cycle runs through two documents.
const CYCLE: [(&str, &str); 2] = [("application.yml", "a: ${b}"), ("orders.yml", "b: ${a}")];

async fn publish_cycle(config: &Caller) {
    for (name, text) in CYCLE {
        config.publish(name, text).await;
    }
}

#[tokio::test]
async fn a_version_goes_only_to_the_watchers_whose_values_it_changes() {
    let weft = Weft::up("").await;
    let config = weft.config();
    config.publish("orders.yml", "a: 1").await;
    let mut orders = config.watch("orders", "a=1").await;
    let mut prod = config.watch("orders/prod", "a=1").await;
    let mut billing = config.watch("billing", "").await;

    config.publish("orders.yml", "# only a comment\na: 1").await;
    config.publish("orders-prod.yml", "a: 2").await;
    assert_eq!(prod.next().await, "a=2");
    config.publish("application.yml", "a: hidden").await;
    assert_eq!(billing.next().await, "a=hidden");
    config.publish("application.yml", "s: 1").await;
    assert_eq!([orders.next().await, prod.next().await, billing.next().await], ["a=1 s=1", "a=2 s=1", "s=1"]);

    assert_eq!(weft.metric("weft_config_pushes_total").await, 8.0);
    assert_eq!(weft.metric("weft_config_watchers").await, 3.0);
    drop((orders, prod));
    eventually("two watches end", async || weft.metric("weft_config_watchers").await == 1.0).await;
}

#[tokio::test]
async fn held_and_refused_versions_are_not_sent_again_and_the_command_shows_them() {
    let weft = Weft::up("").await;
    let config = weft.config();
    config.publish("orders.yml", "a: 1").await;
    let version = config.try_get("orders").await.unwrap().version;
    let named =
        |instance: &str| api::WatchRequest { instance: instance.into(), ..watch_request("orders/eu/x") };
    let holding = api::WatchRequest { held_version: version.clone(), ..named("pod-1") };
    let (held_version, refused_version, refusal) = ("older".into(), version.clone(), "too\nsmall".into());
    let refusing = api::WatchRequest { held_version, refused_version, refusal, ..named("pod-2") };
    let watches = [config.try_watch(holding).await.unwrap(), config.try_watch(refusing).await.unwrap()];
    let _billing = config.watch("billing", "").await;

    let table = weft.cli("watchers Orders").await.success();
    let expected = [
        format!("orders eu x pod-1 127.0.0.1 {version} current"),
        "orders eu x pod-2 127.0.0.1 older it".into(),
    ];
    assert_eq!(columns(&table, &[0, 1, 2, 3, 4, 5, 7]), expected);
    assert_has(&table, &[&format!("it refused {version}: too small")]);

    config.publish("orders.yml", "a: 2").await;
    for mut watch in watches {
        assert_eq!(watch.next().await, "a=2");
    }
}

#[tokio::test]
async fn a_version_that_cannot_be_read_is_held_back_with_its_cause() {
    let weft = Weft::up("").await;
    let config = weft.config();
    config.publish("orders.yml", "a: 1").await;
    let version = config.try_get("orders").await.unwrap().version;
    let mut watch = config.watch("orders", "a=1").await;

    publish_cycle(&config).await;
    let watcher = config.troubled_watcher().await;
    assert_eq!(watcher.version, version);
    assert_has(&watcher.problem, &["a -> b -> a"]);
    let status = weft.cli("status").await;
    assert_has(&status.stdout, &["HELD BACK", "orders", "a -> b -> a"]);
    status.failure();
    config.publish("orders.yml", "a: 2").await;
    assert_eq!(watch.next().await, "a=2");
    assert_eq!(config.watchers().await[0].problem, "");
    weft.cli("status").await.success();
}

#[tokio::test]
async fn a_watcher_that_comes_with_an_old_version_during_a_fault_catches_up_when_that_is_undone() {
    let weft = Weft::up("").await;
    let config = weft.config();
    config.publish("orders.yml", "a: 1").await;
    let mut early = config.watch("orders", "a=1").await;
    publish_cycle(&config).await;
    let request = api::WatchRequest { held_version: "older".into(), ..watch_request("orders") };
    let mut late = config.try_watch(request).await.unwrap();

    config.publish("orders.yml", "a: 1").await;
    assert_eq!(late.next().await, "a=1");
    config.publish("orders.yml", "a: 2").await;
    assert_eq!(early.next().await, "a=2");
}

#[tokio::test]
async fn revoking_a_token_ends_its_watch() {
    let weft = Weft::guarded().await;
    let mut watch = weft.caller("orders", "service").await.watch("orders", "").await;
    weft.run(&["tokens", "revoke", "orders"]).await.success();
    weft.config().publish("orders.yml", "a: 1").await;
    refusal(soon(watch.0.message()).await, ErrorKind::Unauthenticated);
    eventually("it is no longer listed", async || weft.config().watchers().await.is_empty()).await;
}
