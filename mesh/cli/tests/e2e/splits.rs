//! Weighted splits between versions and between services.

use std::collections::BTreeSet;

use tonic_health::ServingStatus;

use crate::{plain_http::with_routes, support::*};

/// Instances of `echo`, each of which the gateway is known to reach.
async fn versions<const N: usize>(split: &str, versions: [&str; N]) -> (Weft, [Backend; N]) {
    let weft = Weft::up(&format!("services: {{echo: {{split: {split}, pin_header: x-version}}}}")).await;
    let backends = versions.map(Backend::start);
    for backend in &backends {
        weft.join(Instance { version: backend.version().into(), ..exposed("echo", backend.address) }).await;
    }
    for version in versions {
        reaches_pinned(&weft, version).await;
    }
    (weft, backends)
}

/// The services `old` and `new` behind one route.
async fn services(weights: &str) -> (Weft, [Backend; 2], [Lease; 2]) {
    let route = format!("{{name: echo, match: /demo.*/*, to: {weights}, pin_header: x-version}}");
    let (weft, [old, new]) = (Weft::up(&with_routes(&[route])).await, ["old", "new"].map(Backend::start));
    let leases =
        [weft.join(instance("old", old.address)).await, weft.join(instance("new", new.address)).await];
    reaches_pinned(&weft, "old").await;
    reaches_pinned(&weft, "new").await;
    (weft, [old, new], leases)
}

async fn reaches_pinned(weft: &Weft, pin: &str) {
    let caller = RawCaller::connect(weft.gateway).await;
    eventually(&format!("{pin} gets pinned calls"), async || {
        let reply = caller.call(ECHO, &[("x-version", pin)], &hello()).await;
        reply.result::<EchoResponse>().is_ok_and(|reply| reply.version == pin)
    })
    .await;
}

/// Those that answer forty calls with this pin.
async fn pinned(weft: &Weft, pin: &str) -> Vec<String> {
    let (caller, mut versions) = (RawCaller::connect(weft.gateway).await, BTreeSet::new());
    for _ in 0..40 {
        let reply = caller.call(ECHO, &[("x-version", pin)], &hello()).await;
        versions.insert(reply.result::<EchoResponse>().unwrap().version);
    }
    versions.into_iter().collect()
}

/// The bounds are over five standard deviations from the mean.
async fn assert_gets_a_fifth(weft: &Weft, version: &str) {
    let counts = spread(weft.gateway, 500).await;
    assert!((52..=150).contains(&counts[version]), "{counts:?}");
}

#[tokio::test]
async fn versions_share_calls_by_weight_and_not_by_their_number_of_instances() {
    let (weft, _backends) = versions("{v1: 80, v2: 20}", ["v1", "v2", "v2", "v2"]).await;
    assert_gets_a_fifth(&weft, "v2").await;
}

#[tokio::test]
async fn a_version_without_weight_gets_only_pinned_calls() {
    let (weft, _backends) = versions("{v1: 1, v2: 0}", ["v1", "v2", "unlisted"]).await;
    assert_eq!(Vec::from_iter(spread(weft.gateway, 40).await.into_keys()), ["v1"]);
    assert_eq!(pinned(&weft, "v2").await, ["v2"]);
    assert_eq!(pinned(&weft, "unlisted").await, ["unlisted"]);
}

#[tokio::test]
async fn a_pin_that_names_no_version_leaves_it_to_the_split() {
    let (weft, _backends) = versions("{v1: 1, v2: 1}", ["v1", "v2", "unlisted"]).await;
    assert_eq!(pinned(&weft, "v9").await, ["v1", "v2"]);
    assert_eq!(pinned(&weft, "").await, ["v1", "v2"]);
}

#[tokio::test]
async fn a_version_yields_its_share_while_it_has_no_healthy_instance() {
    let (weft, [v1, _v2]) = versions("{v1: 1000000, v2: 1, absent: 1000000}", ["v1", "v2"]).await;
    let load = Load::start(weft.gateway, 2, slow(ms(5)));
    load.answered_by("v1", 20).await;
    v1.health.set_service_status("", ServingStatus::NotServing).await;
    load.answered_by("v2", 20).await;
    v1.health.set_service_status("", ServingStatus::Serving).await;
    load.answered_by("v1", 20).await;
    load.assert_no_failure().await;
}

#[tokio::test]
async fn a_version_whose_instance_has_just_died_yields_its_share() {
    let (weft, [v1, _v2]) = versions("{v1: 99, v2: 1}", ["v1", "v2"]).await;
    let address = v1.address;
    v1.stop().await;
    let _closed = ClosedPort::at(address);
    assert_eq!(spread(weft.gateway, 40).await["v2"], 40);
}

#[tokio::test]
async fn services_share_a_routes_calls_by_weight() {
    let (weft, _backends, _) = services("{old: 80, new: 20}").await;
    assert_gets_a_fifth(&weft, "new").await;
}

#[tokio::test]
async fn a_pin_can_name_one_of_a_routes_services() {
    let (weft, _backends, _) = services("{old: 1, new: 0}").await;
    assert_eq!(pinned(&weft, "new").await, ["new"]);
    assert_eq!(pinned(&weft, "other").await, ["old"]);
}

#[tokio::test]
async fn a_service_without_instances_yields_its_share() {
    let (weft, _backends, [old, _]) = services("{old: 1000000, new: 1}").await;
    let load = Load::start(weft.gateway, 2, slow(ms(5)));
    load.answered_by("old", 20).await;
    weft.deregister(&old).await;
    load.answered_by("new", 20).await;
    load.assert_no_failure().await;
}
