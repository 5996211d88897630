//! The Rust client's typed config.

use std::os::unix::fs::PermissionsExt;

use serde::Deserialize;
use weft_client::{Error, Mesh, config::ConfigBuilder};

use super::support::*;

#[derive(Debug, PartialEq, Deserialize)]
struct Settings {
    size: usize,
    #[serde(default)]
    hosts: Vec<String>,
}

fn orders(weft: &Weft) -> ConfigBuilder<Settings> {
    weft.client().config("orders")
}

async fn failure(builder: ConfigBuilder<Settings>) -> Error {
    soon(builder.load()).await.map(drop).unwrap_err()
}

async fn with_size_1() -> Weft {
    let weft = Weft::guarded().await;
    weft.config().publish("orders.yml", "size: 1").await;
    weft
}

#[tokio::test]
async fn the_config_is_typed_refreshes_itself_and_ends_its_watch_when_dropped() {
    let weft = with_size_1().await;
    weft.config().publish("orders-prod.properties", "hosts[0]=a\nhosts[1]=b\nunknown=1").await;
    let mut settings = orders(&weft).profiles(["prod"]).load().await.unwrap();
    assert_eq!(*settings.get(), Settings { size: 1, hosts: vec!["a".into(), "b".into()] });

    weft.config().publish("orders-prod.properties", "size=2").await;
    assert_eq!(*soon(settings.changed()).await, Settings { size: 2, hosts: Vec::new() });
    assert_eq!(settings.version(), weft.config().try_get("orders/prod").await.unwrap().version);
    drop(settings);
    eventually("the watch ends", async || weft.config().watchers().await.is_empty()).await;
}

#[tokio::test]
async fn load_fails_at_once_if_the_config_does_not_fit_or_the_mesh_is_down() {
    let mut weft = Weft::up("").await;
    weft.config().publish("orders.yml", "\nsize: many").await;
    assert_has(&failure(orders(&weft)).await.to_string(), &["cannot be used: orders.yml:2: size: "]);

    weft.kill();
    let start = Instant::now();
    assert!(
        matches!(failure(orders(&weft)).await, Error::Config(status) if status.code() == Code::Unavailable)
    );
    assert!(start.elapsed() < secs(2));
}

#[tokio::test]
async fn a_bad_version_is_skipped_and_shown_to_the_operator() {
    let weft = with_size_1().await;
    let check = |settings: &Settings| if settings.size > 0 { Ok(()) } else { Err("no size".to_owned()) };
    let mut settings = orders(&weft).instance("pod-1").check(check).load().await.unwrap();
    for (text, cause) in [("size: many", "orders.yml:1: size: "), ("size: 0", "no size")] {
        weft.config().publish("orders.yml", text).await;
        let watcher = weft.config().troubled_watcher().await;
        assert_eq!((&*watcher.instance, watcher.version), ("pod-1", settings.version()));
        let shown = async || weft.cli("watchers").await.success().contains(cause);
        eventually("the command shows the cause", shown).await;
        assert_eq!(settings.get().size, 1);
    }
    weft.config().publish("orders.yml", "size: 2").await;
    assert_eq!(soon(settings.changed()).await.size, 2);
}

#[tokio::test]
async fn the_watch_comes_back_after_a_restart_and_repeats_nothing() {
    let mut weft = with_size_1().await;
    let mut settings = orders(&weft).load().await.unwrap();
    weft.restart().await;
    eventually("it is back", async || weft.config().watchers().await.len() == 1).await;
    weft.config().publish("orders.yml", "size: 2").await;
    assert_eq!(soon(settings.changed()).await.size, 2);
    assert_eq!(weft.metric("weft_config_pushes_total").await, 1.0);
}

#[tokio::test]
async fn a_private_local_copy_stands_in_for_a_mesh_that_is_down() {
    let (mut weft, folder) = (with_size_1().await, Folder::with(&[("damaged", "nonsense")]));
    let copy = folder.path("cache/orders");
    let mut first = orders(&weft).local_copy(&copy).load().await.unwrap();
    weft.config().publish("orders.yml", "size: 2").await;
    soon(first.changed()).await;
    drop(first);
    assert_eq!(copy.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    weft.kill();
    for unfit in
        [orders(&weft).profiles(["prod"]).local_copy(&copy), orders(&weft).local_copy(folder.path("damaged"))]
    {
        assert!(matches!(failure(unfit).await, Error::Config(_)));
    }
    let mut settings = orders(&weft).local_copy(&copy).load().await.unwrap();
    assert_eq!(settings.get().size, 2);
    weft.restart().await;
    weft.config().publish("orders.yml", "size: 3").await;
    assert_eq!(soon(settings.changed()).await.size, 3);
}

#[tokio::test]
async fn a_local_copy_stands_in_for_a_bad_version_but_not_for_a_refused_token() {
    let (weft, folder) = (with_size_1().await, Folder::with(&[]));
    orders(&weft).local_copy(folder.path("copy")).load().await.unwrap();
    weft.config().publish("orders.yml", "size: many").await;
    assert_eq!(orders(&weft).local_copy(folder.path("copy")).load().await.unwrap().get().size, 1);

    let stranger = Mesh::at(weft.mesh.to_string()).token("not-a-token").build().unwrap();
    let error = failure(stranger.config("orders").local_copy(folder.path("copy"))).await;
    assert!(matches!(error, Error::Config(status) if status.code() == Code::Unauthenticated));
}

#[tokio::test]
async fn wait_outlasts_a_mesh_that_is_down_and_a_config_that_is_missing() {
    let mut weft = Weft::up("").await;
    weft.kill();
    let loading = tokio::spawn(orders(&weft).wait().load());
    weft.restart().await;
    assert_has(&weft.config().troubled_watcher().await.problem, &["size"]);
    assert!(!loading.is_finished());
    weft.config().publish("orders.yml", "size: 1").await;
    assert_eq!(soon(loading).await.unwrap().unwrap().get().size, 1);
}
