//! Each end of a cut connection lets go of it, although it never hears that the other has.

use super::link::Link;
use crate::config::support::*;

/// Both ends give up after 30 s.
const LETTING_GO: Duration = secs(50);

#[tokio::test]
#[ignore = "is slow: run scripts/check servers"]
async fn a_replica_ends_the_watch_that_was_cut_and_keeps_the_quiet_one() {
    let weft = Weft::up("").await;
    let link = Link::to(weft.mesh).await;
    let mut quiet = weft.config().watch("orders", "").await;
    let _lost = Caller { mesh: link.address, token: None }.watch("orders", "").await;
    assert_eq!(weft.config().watchers().await.len(), 2);

    link.cut();
    within(LETTING_GO, "one watch is left", async || {
        sleep(ms(500)).await;
        weft.config().watchers().await.len() == 1
    })
    .await;
    weft.config().publish("orders.yml", "a: 1").await;
    assert_eq!(quiet.next().await, "a=1");
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run scripts/check servers"]
async fn both_postgres_and_a_replica_close_the_sessions_that_were_cut() {
    let database = Postgres::create().await;
    let link = Link::to(database.server()).await;
    let weft = Weft::up(&database.at(link.address).settings()).await;
    weft.run(&["queue", "push", "mail", "a-letter"]).await.success();

    link.cut();
    link.mend();
    eventually("the sessions are lost", async || link.leftovers() >= 5).await;
    within(LETTING_GO, "both ends have closed them", async || {
        // A pool looks at its connections only when it is used.
        weft.run(&["queue", "stats"]).await;
        sleep(secs(1)).await;
        link.leftovers() == 0
    })
    .await;
    weft.register(unchecked("orders", "1")).await;
}
