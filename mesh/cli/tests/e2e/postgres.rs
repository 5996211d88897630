//! The mesh on PostgreSQL, alone and as two replicas.

use crate::{
    liveness::{OUTAGE, only_the_dead_are_evicted},
    registry::survives_kill_9,
    support::*,
    watch,
};

#[tokio::test]
#[ignore = "needs PostgreSQL: run scripts/check servers"]
async fn acknowledged_registrations_survive_kill_9() {
    let weft = Weft::up(&Postgres::create().await.settings()).await;
    assert!(weft.process.stdout().contains("PostgreSQL") && !weft.data().exists());
    survives_kill_9(weft).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run scripts/check servers"]
async fn replicas_share_the_registry_its_routes_and_its_tokens() {
    let settings = Postgres::create().await.settings();
    let (one, two) = tokio::join!(Weft::up(&settings), Weft::up(&settings));
    let mut changes = watch::open(&two, "orders").await;
    assert!(watch::next(&mut changes).await.snapshot);

    let lease = one.register(unchecked("orders", "1")).await;
    two.discovery().renew(lease.renewal()).await.unwrap();
    assert_eq!(watch::outline(&watch::next(&mut changes).await), ["+orders/1"]);

    let backend = Backend::start("a");
    one.expose("echo", &backend).await;
    reaches(two.gateway, "a").await;

    let token = one.run(&["tokens", "create", "spy", "--kind", "reader"]).await.success();
    let bearer = format!("Bearer {}", token.trim());
    let status = async || http_get(two.admin, "/metrics", &[("authorization", &bearer)]).await.status();
    eventually("the other replica knows the token", async || status().await == 200).await;
    one.run(&["tokens", "revoke", "spy"]).await.success();
    eventually("the other replica refuses it", async || status().await == 401).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run scripts/check servers"]
async fn a_pause_of_the_database_evicts_only_the_dead_and_stops_no_call() {
    let (database, relay) = Postgres::create().await.relayed().await;
    let (backend, weft) = (Backend::start("a"), Weft::up(&database.settings()).await);
    weft.expose("echo", &backend).await;
    only_the_dead_are_evicted(weft, async |weft| {
        relay.pause();
        sleep(OUTAGE).await;
        assert_eq!(spread(weft.gateway, 10).await["a"], 10);
        assert_eq!(weft.resolve("live").await.len(), 2);
        relay.resume();
    })
    .await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run scripts/check servers"]
async fn a_registration_outlives_the_replica_that_took_it() {
    let settings = Postgres::create().await.settings();
    let (mut one, two) = tokio::join!(Weft::up(&settings), Weft::up(&settings));
    let mesh = weft_client::Mesh::at(format!("{},{}", one.mesh, two.mesh)).build().unwrap();
    let live = soon(mesh.register(short_lived(unchecked("live", "1")).into())).await.unwrap();
    one.register(short_lived(unchecked("dead", "1"))).await;
    one.kill();

    two.becomes("dead", InstanceStatus::Serving).await;
    eventually("the dead one is removed", async || two.instances("dead").await.is_empty()).await;
    assert_eq!(two.instances("live").await, [live.instance().clone()]);
}

#[tokio::test]
async fn a_database_that_cannot_be_reached_is_named_without_its_password() {
    let closed = ClosedPort::at(ANY_PORT);
    let refusal =
        Setup::new(&format!("database: postgres://me:hunter2@{}/weft", closed.address())).refusal().await;
    assert_has(&refusal, &["database: cannot use PostgreSQL", "refused"]);
    assert!(!refusal.contains("hunter2"));
}
