//! Several replicas over one PostgreSQL.

use super::{leases::renewals_keep_an_instance, support::*};

#[tokio::test]
#[ignore = "needs PostgreSQL: run scripts/check servers"]
async fn any_replica_takes_a_renewal_and_gives_the_same_delta() {
    let settings = Postgres::create().await.settings();
    let (mut one, two) = tokio::join!(Weft::up(&settings), Weft::up(&settings));
    assert!(one.eureka().delta().await.is_empty());
    renewals_keep_an_instance(&one, &two).await;
    one.eureka().ok("DELETE apps/ORDERS/live").await;
    one.eureka().register(posted("new", json!({"port": 10}))).await;
    one.kill();

    let expected = ["DELETED live 9", "DELETED silent 9", "ADDED new 10"];
    eventually("the other has the changes", async || two.eureka().delta().await == expected).await;
    assert_eq!(Weft::up(&settings).await.eureka().delta().await, expected);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run scripts/check servers"]
async fn a_replica_without_its_database_gives_no_delta_and_marks_its_list() {
    let (database, relay) = Postgres::create().await.relayed().await;
    let weft = Weft::up(&database.settings()).await;
    let eureka = weft.eureka();
    eureka.register(posted("1", json!({}))).await;
    assert!(!eureka.ask("GET apps").await.headers.contains_key("x-weft-stale"));

    relay.pause();
    eventually("deltas are refused", async || eureka.ask("GET apps/delta").await.status == 503).await;
    eventually("renewals are refused", async || eureka.ask("PUT apps/ORDERS/1").await.status == 503).await;
    let list = eureka.ask("GET apps").await;
    assert!(list.text(200).contains("UP_1_") && list.headers.contains_key("x-weft-stale"));
    relay.resume();
    eventually("deltas are back", async || eureka.ask("GET apps/delta").await.status == 200).await;
}
