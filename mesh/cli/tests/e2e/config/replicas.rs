//! Two replicas on PostgreSQL.

use super::{publishing::exactly_one_writer_wins, support::*};

async fn replicas(yaml: &str) -> (Weft, Weft) {
    let settings = Postgres::create().await.settings() + yaml;
    tokio::join!(Weft::up(&settings), Weft::up(&settings))
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run scripts/check servers"]
async fn a_publish_on_one_is_pushed_on_the_other_and_both_list_all_watchers() {
    let (one, two) = replicas("").await;
    let mut watches = [one.config().watch("orders", "").await, two.config().watch("orders", "").await];
    one.config().publish("orders.yml", "a: 1").await;
    for watch in &mut watches {
        assert_eq!(watch.next().await, "a=1");
    }
    let version = one.config().try_get("orders").await.unwrap().version;
    let lists = async |weft: &Weft, count| {
        let versions =
            async || Vec::from_iter(weft.config().watchers().await.into_iter().map(|it| it.version));
        eventually("the watchers are listed", async || versions().await == vec![version.clone(); count])
            .await;
    };
    tokio::join!(lists(&one, 2), lists(&two, 2));
    drop(watches);
    tokio::join!(lists(&one, 0), lists(&two, 0));
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run scripts/check servers"]
async fn replicas_share_one_history_in_which_one_writer_wins() {
    let (one, two) = replicas("").await;
    one.config().publish("orders.yml", "a: 1\n").await;
    exactly_one_writer_wins(&[one.config(), two.config()]).await;

    assert_eq!(two.cli("rollback orders.yml").await.success(), "orders.yml is at version 3.\n");
    assert_eq!(two.config().get("orders").await, "a=1");
    assert_eq!(columns(&one.cli("history orders.yml").await.success(), &[1]), ["3", "2", "1"]);
    assert_has(&one.cli("diff orders.yml").await.success(), &["-writer: ", "+a: 1\n"]);
    one.cli("delete orders.yml").await.success();
    two.config().gets("orders", "").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run scripts/check servers"]
async fn a_webhook_and_a_pin_on_one_reach_the_other() {
    let repository = Repository::with(&[("orders.yml", "a: 1")]);
    let (one, two) = replicas(&repository.unpolled()).await;
    let mut watch = two.config().watch("orders", "a=1").await;

    repository.commit("second", &[("orders.yml", "a: 2")]);
    one.config().post("monitor", "").await;
    assert_eq!(watch.next().await, "a=2");
    one.cli("rollback orders").await.success();
    assert_eq!(watch.next().await, "a=1");
    one.cli("unpin orders").await.success();
    assert_eq!(watch.next().await, "a=2");
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run scripts/check servers"]
async fn a_new_replica_serves_the_last_good_version_that_another_saw_in_the_directory() {
    let folder = Folder::with(&[("orders.yml", "a: 1")]);
    let settings = Postgres::create().await.settings() + &folder.settings();
    let mut one = Weft::up(&settings).await;
    folder.write("orders.yml", "a: 2");
    one.config().gets("orders", "a=2").await;
    folder.write("orders.yml", BROKEN);
    one.config().sees_broken(&["directory:orders.yml:2 kept"]).await;
    one.kill();

    let two = Weft::up(&settings).await;
    assert_eq!(two.config().get("orders").await, "a=2");
    two.config().sees_broken(&["directory:orders.yml:2 kept"]).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run scripts/check servers"]
async fn no_replica_makes_a_key_of_its_own() {
    let weft = Weft::up(&Postgres::create().await.settings()).await;
    assert_has(&weft.cli("encrypt orders x").await.failure(), &["there is no active key"]);
    assert_eq!(weft.config().http("encrypt/status").await.0, 404);
}
