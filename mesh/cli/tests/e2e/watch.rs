//! The registry's watch.

use tonic::Streaming;
use weft_proto::discovery::{change::Kind, discovery_service_client::DiscoveryServiceClient};

use crate::support::*;

pub async fn open(weft: &Weft, service: &str) -> Streaming<WatchResponse> {
    weft.discovery().watch(WatchRequest { service: service.into() }).await.unwrap().into_inner()
}

/// The next snapshot or change, with its parts put together.
pub async fn next(watch: &mut Streaming<WatchResponse>) -> WatchResponse {
    soon(async {
        let mut whole = WatchResponse::default();
        while whole.more || !whole.snapshot && whole.changes.is_empty() {
            let part = watch.message().await.unwrap().unwrap();
            let changes = [whole.changes, part.changes].concat();
            whole = WatchResponse { snapshot: whole.snapshot || part.snapshot, changes, ..part };
        }
        whole
    })
    .await
}

/// Such as `+orders/1` and `-orders/1`.
pub fn outline(message: &WatchResponse) -> Vec<String> {
    let describe = |Change { service, kind }: &Change| match kind.as_ref().unwrap() {
        Kind::Instance(instance) => format!("+{service}/{}", instance.id),
        Kind::RemovedId(id) => format!("-{service}/{id}"),
        other => format!("{other:?}"),
    };
    message.changes.iter().map(describe).collect()
}

#[tokio::test]
async fn a_watch_sends_a_snapshot_and_then_changes_with_rising_revisions() {
    let weft = Weft::up("").await;
    let first = weft.register(unchecked("orders", "1")).await;
    let (mut all, mut orders) = (open(&weft, "").await, open(&weft, "ORDERS").await);
    let snapshots = [next(&mut all).await, next(&mut orders).await];

    weft.register(unchecked("payments", "1")).await;
    weft.register(unchecked("orders", "2")).await;
    weft.deregister(&first).await;
    let expected =
        [(all, &["+payments/1", "+orders/2", "-orders/1"][..]), (orders, &["+orders/2", "-orders/1"])];
    for (mut last, (mut watch, changes)) in snapshots.into_iter().zip(expected) {
        assert!(last.snapshot && !last.epoch.is_empty());
        assert_eq!(outline(&last), ["+orders/1"]);
        for change in changes {
            let message = next(&mut watch).await;
            assert_eq!(outline(&message), [*change]);
            assert!(!message.snapshot && message.revision > last.revision && message.epoch == last.epoch);
            last = message;
        }
    }
}

#[tokio::test]
async fn the_epoch_and_the_revision_survive_a_restart() {
    let mut weft = Weft::up("").await;
    weft.register(unchecked("orders", "1")).await;
    let before = next(&mut open(&weft, "").await).await;
    weft.restart().await;
    assert_eq!(next(&mut open(&weft, "").await).await, before);
}

#[tokio::test]
async fn a_slow_watcher_gets_a_new_snapshot_and_never_a_gap() {
    let weft = Weft::up("").await;
    let narrow = endpoint(weft.mesh).initial_stream_window_size(16 << 10).connect_lazy();
    let request = WatchRequest { service: "orders".into() };
    let mut watch = DiscoveryServiceClient::new(narrow).watch(request).await.unwrap().into_inner();
    assert_eq!(next(&mut watch).await.changes, []);

    let mut expected = Vec::new();
    for id in 100..220 {
        let metadata = [("padding".into(), "x".repeat(8000))].into();
        weft.register(Instance { metadata, ..unchecked("orders", &id.to_string()) }).await;
        expected.push(format!("+orders/{id}"));
    }

    let (mut known, mut snapshots) = (Vec::new(), 0);
    while known != expected {
        let message = next(&mut watch).await;
        if message.snapshot {
            known.clear();
            snapshots += 1;
        }
        known.extend(outline(&message));
        assert_eq!(known, expected[..known.len()]);
    }
    assert!(snapshots > 0, "the server kept the whole backlog");
}
