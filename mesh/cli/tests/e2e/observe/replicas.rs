//! The monitor on PostgreSQL.

use super::*;
use crate::unstable::*;

#[tokio::test]
#[ignore = "needs PostgreSQL: run scripts/check servers"]
async fn every_replica_shows_every_process_and_its_calls_once() {
    let (backend, settings) = (Unstable::start().await, Postgres::create().await.settings());
    let only = |roles| Setup::new(&settings).args(&["--only", roles]).start();
    let (one, queue) = tokio::join!(only("admin,discovery"), only("queue"));
    let gateway = Setup::new(&shop_route(backend.address, "")).args(&[
        "--only",
        "gateway",
        "--mesh",
        &one.mesh.to_string(),
    ]);
    let gateway = gateway.start().await;
    let caller = RawCaller::connect(gateway.gateway).await;
    assert_eq!(ask(&caller, GET).await, "Ok");
    queue.run(&["queue", "pause", "mail"]).await.success();
    counts_come_to(&one, TrafficKind::Route, "shop", &[("", 1, 0)]).await;

    let late = only("admin").await;
    assert_eq!(ask(&caller, GET).await, "Ok");
    for replica in [&late, &one] {
        counts_come_to(replica, TrafficKind::Route, "shop", &[("", 2, 0)]).await;
        eventually("all four show", async || nodes(replica).await.len() == 4).await;
        assert_eq!(event(replica, "paused a topic").await.fields["topic"], "mail");
        assert_has(&replica.run(&["routes"]).await.success(), &["shop", "/**"]);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run scripts/check servers"]
async fn the_last_ten_thousand_events_are_kept_in_order() {
    monitor::only_the_last_events_are_kept(&Weft::up(&Postgres::create().await.settings()).await).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run scripts/check servers"]
async fn without_the_database_a_replica_still_shows_its_own_calls() {
    let (backend, (database, relay)) = (Unstable::start().await, Postgres::create().await.relayed().await);
    let weft = Weft::up(&format!("{}\n{}", database.settings(), shop_route(backend.address, ""))).await;
    event(&weft, "started").await;
    relay.pause();
    assert_eq!(ask(&RawCaller::connect(weft.gateway).await, GET).await, "Ok");
    counts_come_to(&weft, TrafficKind::Route, "shop", &[("", 1, 0)]).await;
    let has_kept_the_pace = async || {
        let request = GetTrafficRequest::default();
        let mesh = monitor(&weft).get_traffic(request).await.unwrap().into_inner().traffic.remove(0);
        let times = Vec::from_iter(mesh.points.iter().map(|point| point.time.unwrap().seconds));
        times.last_chunk().is_some_and(|[first, _, _, last]| last - first == 6)
    };
    eventually("four reports have come 2 s apart", has_kept_the_pace).await;
    relay.resume();
    counts_come_to(&weft, TrafficKind::Route, "shop", &[("", 1, 0)]).await;
}
