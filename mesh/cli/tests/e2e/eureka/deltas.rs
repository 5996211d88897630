//! A client that follows only deltas misses nothing.

use super::support::*;

const BRIEF: &str = "eureka: {delta_time: 3s}";

fn at(id: &str, number: u16) -> Value {
    posted(id, json!({"port": number}))
}

#[tokio::test]
async fn a_delta_has_the_changes_and_the_hash_of_the_whole() {
    let mut weft = Weft::up("").await;
    let eureka = weft.eureka();
    for (id, number) in [("quiet", 1), ("down", 2), ("moves", 3), ("leaves", 4), ("returns", 5)] {
        eureka.register(at(id, number)).await;
    }
    let native = weft.register(unchecked("stock", "native")).await;
    let version =
        async || eureka.ask("GET apps/delta").await.json()["applications"]["versions__delta"].take();
    assert_eq!(eureka.outline("apps").await.0, "UP_6_");
    let before = version().await;

    eureka.register(at("new", 6)).await;
    eureka.register(at("moves", 7)).await;
    eureka.ok("PUT apps/ORDERS/down/status?value=DOWN").await;
    eureka.ok("DELETE apps/ORDERS/leaves").await;
    eureka.ok("DELETE apps/ORDERS/returns").await;
    eureka.register(at("returns", 5)).await;
    weft.deregister(&native).await;
    let changes = [
        "DELETED leaves 4",
        "DELETED moves 3",
        "MODIFIED down 2",
        "MODIFIED moves 7",
        "ADDED new 6",
        "MODIFIED returns 5",
        "DELETED native 9",
    ];
    let expected = ("DOWN_1_UP_4_".to_owned(), changes.map(String::from).into());
    assert_eq!(eureka.outline("apps/delta").await, expected);
    assert_ne!(version().await, before);
    weft.restart().await;
    assert_eq!(eureka.outline("apps/delta").await, expected);
}

#[tokio::test]
async fn whoever_is_now_at_a_departed_instances_place_is_added_again() {
    let weft = Weft::up("").await;
    let eureka = weft.eureka();
    for (id, number) in [("crashed", 1), ("restarted", 1), ("elsewhere", 2)] {
        eureka.register(at(id, number)).await;
    }
    assert!(eureka.delta().await.is_empty());
    eureka.ok("DELETE apps/ORDERS/crashed").await;
    assert_eq!(eureka.delta().await, ["DELETED crashed 1", "ADDED restarted 1"]);
}

#[tokio::test]
async fn changes_age_only_while_the_mesh_runs() {
    let (mut weft, clock) = tokio::join!(Weft::up(""), Weft::up(BRIEF));
    for eureka in [weft.eureka(), clock.eureka()] {
        eureka.register(at("1", 1)).await;
        assert!(eureka.delta().await.is_empty());
    }
    weft.eureka().ok("DELETE apps/ORDERS/1").await;
    weft.eureka().register(at("2", 2)).await;
    weft.kill();

    let start = Instant::now();
    clock.eureka().ok("DELETE apps/ORDERS/1").await;
    eventually("a later change has aged", async || clock.eureka().delta().await.is_empty()).await;
    assert!(start.elapsed() >= secs(3));

    weft.rewrite(BRIEF);
    weft.restart().await;
    assert_eq!(weft.eureka().delta().await, ["DELETED 1 1", "ADDED 2 2"]);
    eventually("they age now", async || weft.eureka().delta().await.is_empty()).await;
    assert_eq!(weft.eureka().outline("apps/delta").await.0, "UP_1_");
}
