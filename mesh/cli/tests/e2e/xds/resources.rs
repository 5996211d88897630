//! How instances and policies are put into resources.

use envoy_types::pb::envoy::config::{
    core::v3::{address::Address, socket_address::PortSpecifier},
    endpoint::v3::{LbEndpoint, lb_endpoint::HostIdentifier},
    route::v3::{
        Route, RouteAction, route::Action, route_action::ClusterSpecifier, route_match::PathSpecifier,
    },
};
use weft_proto::xds::{BACKEND_TLS_KEY, TLS};

use super::support::*;
use crate::support::*;

fn member(id: &str, address: &str, zone: &str, version: &str, weight: u32) -> Instance {
    Instance {
        address: address.into(),
        zone: zone.into(),
        version: version.into(),
        weight,
        ..unchecked("orders", id)
    }
}

/// Each locality as its priority, its weight and its addresses.
fn localities(endpoints: &Endpoints) -> Vec<String> {
    let address = |endpoint: &LbEndpoint| {
        let Some(HostIdentifier::Endpoint(endpoint)) = endpoint.host_identifier.clone() else { panic!() };
        let Some(Address::SocketAddress(socket)) = endpoint.address.unwrap().address else { panic!() };
        let Some(PortSpecifier::PortValue(port)) = socket.port_specifier else { panic!() };
        format!(" {}:{port}", socket.address)
    };
    let localities = endpoints.endpoints.iter().map(|locality| {
        let addresses: String = locality.lb_endpoints.iter().map(address).collect();
        format!("{} {}{addresses}", locality.priority, locality.load_balancing_weight.unwrap().value)
    });
    localities.collect()
}

fn action(route: &Route) -> &RouteAction {
    let Some(Action::Route(action)) = &route.action else { panic!("{route:?}") };
    action
}

fn first_clusters(routes: &Routes) -> Vec<&str> {
    match &action(&routes.virtual_hosts[0].routes[0]).cluster_specifier {
        Some(ClusterSpecifier::Cluster(name)) => vec![name],
        Some(ClusterSpecifier::WeightedClusters(arms)) => {
            arms.clusters.iter().map(|arm| &*arm.name).collect()
        }
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn serving_grpc_instances_are_resolved_merged_and_ranked_by_zone() {
    let weft = Weft::up(&format!("services: {{orders: {{{NO_RETRIES}}}}}")).await;
    let ports = vec![Port { number: 5, protocol: Protocol::Http.into(), ..Port::default() }];
    for instance in [
        member("a", "127.0.0.1:1", "East", "", 1),
        member("a-again", "localhost:1", "east", "", 2),
        member("b", "127.0.0.1:2", "west", "", 4),
        member("c", "127.0.0.1:3", "west", "", 4),
        member("disabled", "127.0.0.1:4", "east", "", 1),
        Instance { ports, ..member("http", "127.0.0.1:5", "east", "", 1) },
    ] {
        weft.register(instance).await;
    }
    weft.run(&["services", "disable", "orders", "disabled"]).await.success();
    for (zone, [east, west]) in [("EAST", [0, 1]), ("north", [0, 0])] {
        assert_eq!(
            localities(&fetch(&weft, node(zone, &[]), "orders").await),
            [format!("{east} 3 127.0.0.1:1"), format!("{west} 8 127.0.0.1:2 127.0.0.1:3")]
        );
    }
}

#[tokio::test]
async fn a_version_without_instances_leaves_the_split_and_its_cluster_still_leads_somewhere() {
    let weft = Weft::up(&format!("services: {{orders: {{split: {{v1: 9, V2: 1}}, {NO_RETRIES}}}}}")).await;
    weft.register(member("a", "127.0.0.1:1", "", "v1", 1)).await;
    weft.register(member("unlisted", "127.0.0.1:3", "", "v3", 1)).await;
    let canary = weft.register(member("b", "127.0.0.1:2", "", "v2", 1)).await;
    let mut ads = Ads::open::<Routes>(&weft, node("", &[]), &["orders"]).await;
    assert_eq!(first_clusters(&ads.next().await[0]), ["orders/v1", "orders/v2"]);
    ads.send(request::<Endpoints>(&["orders/v2"]));
    assert_eq!(localities(&ads.next().await[0]), ["0 1 127.0.0.1:2", "1 1 127.0.0.1:1"]);

    weft.deregister(&canary).await;
    assert_eq!(localities(&ads.next().await[0]), ["0 1 127.0.0.1:1"]);
    assert_eq!(first_clusters(&ads.next().await[0]), ["orders/v1"]);
}

#[tokio::test]
async fn a_method_is_retried_only_while_every_version_declares_it_idempotent() {
    let (weft, old) = (Weft::up("").await, Backend::start("v1"));
    let retried = |routes: &Routes| -> Vec<_> {
        let retried =
            routes.virtual_hosts[0].routes.iter().filter(|route| action(route).retry_policy.is_some());
        retried.filter_map(|route| route.r#match.clone()?.path_specifier).collect()
    };
    weft.join(Instance { version: "v1".into(), ..instance("orders", old.address) }).await;
    let mut ads = Ads::open::<Routes>(&weft, node("", &[]), &["orders"]).await;
    ads.until(|routes| retried(routes) == [PathSpecifier::Path(ECHO.into())]).await;

    let file = "package demo.v1; message M {} service EchoService { rpc Echo(M) returns (M); }";
    let new = Script::offering("v2", &[("echo.proto", file)]).start();
    weft.join(Instance { version: "v2".into(), ..instance("orders", new.address) }).await;
    ads.until(|routes| retried(routes).is_empty()).await;
}

#[tokio::test]
async fn a_forced_breaker_lapses_by_itself() {
    let weft = Weft::up("").await;
    let mut ads = Ads::open::<Routes>(&weft, node("", &[]), &["orders"]).await;
    ads.next::<Routes>().await;
    weft.run(&["breakers", "open", "orders", "--for", "5s"]).await.success();
    ads.until(|routes| first_clusters(routes) == ["orders+open"]).await;
    assert_eq!(first_clusters(&ads.next().await[0]), ["orders"]);
}

#[tokio::test]
async fn a_cluster_is_named_before_calls_are_sent_to_it() {
    let mut weft = Weft::up("").await;
    let mut ads = Ads::open::<Routes>(&weft, node("", &[]), &["orders"]).await;
    ads.next::<Routes>().await;
    weft.rewrite("services: {orders: {split: {v1: 1}}}");
    let interim = ads.next::<Routes>().await.remove(0);
    assert_eq!(first_clusters(&interim), ["orders"]);
    let unreached = &action(&interim.virtual_hosts[0].routes[1]).cluster_specifier;
    assert_eq!(*unreached, Some(ClusterSpecifier::Cluster("orders/v1".into())));
    assert_eq!(first_clusters(&ads.next().await[0]), ["orders/v1"]);
}

#[tokio::test]
async fn with_tls_no_address_is_given_out_for_cleartext() {
    let mut weft = Weft::up(&format!("services: {{orders: {{{NO_RETRIES}}}}}")).await;
    weft.register(member("a", "127.0.0.1:1", "", "", 1)).await;
    let able = || node("", &[(BACKEND_TLS_KEY, TLS)]);
    let mut ads = Ads::open::<Endpoints>(&weft, able(), &["orders"]).await;
    assert_eq!(localities(&ads.next().await[0]), ["0 1 127.0.0.1:1"]);

    weft.rewrite(&format!("services: {{orders: {{tls: {{}}, {NO_RETRIES}}}}}"));
    assert!(localities(&ads.next().await[0]).is_empty());
    assert_eq!(first_clusters(&fetch(&weft, able(), "orders").await), ["orders+tls"]);
    assert!(fetch::<Cluster>(&weft, able(), "orders+tls").await.transport_socket.is_some());
    assert_eq!(localities(&fetch(&weft, able(), "orders+tls").await), ["0 1 127.0.0.1:1"]);
    assert!(localities(&fetch(&weft, node("", &[]), "orders+tls").await).is_empty());
    weft.process.logs("without --backend-tls").await;
}

#[tokio::test]
async fn only_a_bulkhead_limits_concurrent_calls() {
    let weft = Weft::up("services: {orders: {bulkhead: {max_concurrent: 30}}}").await;
    for (service, limit) in [("orders", 30), ("stock", i32::MAX as u32)] {
        let breakers = fetch::<Cluster>(&weft, node("", &[]), service).await.circuit_breakers.unwrap();
        assert_eq!(breakers.thresholds[0].max_requests.unwrap().value, limit);
    }
}
