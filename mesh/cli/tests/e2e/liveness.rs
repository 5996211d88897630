//! Health checks and leases: the dead leave the rotation, and the living stay.

use std::sync::{
    Arc,
    atomic::{AtomicU16, Ordering::Relaxed},
};

use tonic_health::ServingStatus;

use crate::support::*;

/// Longer than [`SHORT_LEASE`].
pub const OUTAGE: Duration = secs(3);

/// Runs an outage past two live instances and a dead one.
pub async fn only_the_dead_are_evicted(mut weft: Weft, outage: impl AsyncFnOnce(&mut Weft)) {
    let (backend, mesh) = (Backend::start("a"), weft.client());
    let _checked = soon(mesh.register(short_lived(instance("live", backend.address)).into())).await.unwrap();
    let _unchecked = soon(mesh.register(short_lived(unchecked("live", "unchecked")).into())).await.unwrap();
    eventually("both are serving", async || weft.resolve("live").await.len() == 2).await;
    let before = weft.instances("live").await;
    // The leases must have reached the database, or they would simply start after the outage.
    sleep(ms(600)).await;
    weft.register(short_lived(unchecked("dead", "1"))).await;

    outage(&mut weft).await;
    eventually("the dead one is removed", async || weft.instances("dead").await.is_empty()).await;
    // One that was evicted and came back would have a new `status_time`.
    assert_eq!(weft.instances("live").await, before);
}

#[tokio::test]
async fn a_restart_of_the_mesh_evicts_only_the_dead() {
    only_the_dead_are_evicted(Weft::up("").await, async |weft| {
        weft.kill();
        sleep(OUTAGE).await;
        weft.restart().await;
    })
    .await;
}

#[tokio::test]
async fn a_pause_of_the_mesh_evicts_only_the_dead() {
    only_the_dead_are_evicted(Weft::up("").await, async |weft| {
        weft.process.signal(SIGSTOP);
        sleep(OUTAGE).await;
        weft.process.signal(SIGCONT);
    })
    .await;
}

#[tokio::test]
async fn restarts_that_come_quicker_than_a_lease_do_not_keep_a_dead_instance() {
    let mut weft = Weft::up("").await;
    weft.register(short_lived(unchecked("dead", "1"))).await;
    eventually("it is removed", async || {
        sleep(ms(1200)).await;
        weft.restart().await;
        weft.instances("dead").await.is_empty()
    })
    .await;
}

#[tokio::test]
async fn an_instance_that_stops_renewing_is_removed_within_its_lease_and_two_seconds() {
    let weft = Weft::up("").await;
    weft.register(short_lived(unchecked("orders", "1"))).await;
    let registered = Instant::now();
    within(SHORT_LEASE + secs(2), "it is removed", async || weft.instances("orders").await.is_empty()).await;
    assert!(registered.elapsed() > SHORT_LEASE - ms(200), "removed after {:?}", registered.elapsed());
    eventually("it is counted", async || weft.metric("weft_discovery_expired_leases_total").await == 1.0)
        .await;
}

#[tokio::test]
async fn a_killed_instance_is_out_within_a_second() {
    let (mut demo, weft) = (Demo::start("a").await, Weft::up("").await);
    weft.join(instance("orders", demo.address)).await;
    demo.process.kill();
    within(secs(1), "it is out", async || weft.resolve("orders").await.is_empty()).await;
}

#[tokio::test]
async fn a_frozen_instance_is_out_within_its_lease_and_two_seconds_though_its_lease_is_renewed() {
    let (mut demo, weft) = (Demo::start("a").await, Weft::up("").await);
    let _held =
        soon(weft.client().register(short_lived(instance("orders", demo.address)).into())).await.unwrap();
    weft.becomes("orders", InstanceStatus::Serving).await;

    demo.process.signal(SIGSTOP);
    within(SHORT_LEASE + secs(2), "it is out", async || weft.resolve("orders").await.is_empty()).await;
    demo.process.signal(SIGCONT);
    weft.becomes("orders", InstanceStatus::Serving).await;
}

#[tokio::test]
async fn the_grpc_check_follows_the_health_service() {
    let (backend, weft) = (Backend::start("a"), Weft::up("").await);
    weft.join(instance("orders", backend.address)).await;

    backend.health.set_service_status("", ServingStatus::NotServing).await;
    assert_has(&weft.becomes("orders", InstanceStatus::Unhealthy).await, &["NOT_SERVING"]);
    assert!(weft.resolve("orders").await.is_empty());
    backend.health.set_service_status("", ServingStatus::Serving).await;
    weft.becomes("orders", InstanceStatus::Serving).await;
}

#[tokio::test]
async fn the_grpc_check_can_ask_about_one_service() {
    let (backend, weft) = (Backend::start("a"), Weft::up("").await);
    let check = Some(HealthCheck { grpc_service: "shop.Orders".into(), ..HealthCheck::default() });
    weft.register(Instance { check, ..instance("orders", backend.address) }).await;
    assert_has(&weft.becomes("orders", InstanceStatus::Unhealthy).await, &["shop.Orders"]);

    backend.health.set_service_status("shop.Orders", ServingStatus::Serving).await;
    weft.becomes("orders", InstanceStatus::Serving).await;
}

#[tokio::test]
async fn a_server_without_the_health_service_is_healthy_while_it_answers() {
    let (backend, weft) = (Script { has_health: false, ..Script::new("a") }.start(), Weft::up("").await);
    weft.join(instance("orders", backend.address)).await;
    backend.stop().await;
    assert_has(&weft.becomes("orders", InstanceStatus::Unhealthy).await, &["cannot connect"]);
}

#[tokio::test]
async fn the_http_check_follows_the_status_of_its_path() {
    let (status, weft) = (Arc::new(AtomicU16::new(503)), Weft::up("").await);
    let current = status.clone();
    let web = http_backend(move |request| {
        (if request.uri() == "/alive" { current.load(Relaxed) } else { 404 }, String::new())
    })
    .await;
    let _held =
        weft.spawn(&["register", "web", &web.address.to_string(), "--protocol=http", "--check=http:/alive"]);
    assert_has(&weft.becomes("web", InstanceStatus::Unhealthy).await, &["GET /alive answered 503"]);

    status.store(204, Relaxed);
    weft.becomes("web", InstanceStatus::Serving).await;
}
