//! What is sent when, and a stream's limits.

use envoy_types::pb::{envoy::service::discovery::v3::DiscoveryRequest, google::rpc};

use super::support::*;
use crate::support::*;

#[tokio::test]
async fn a_rejection_is_logged_once_with_its_reason_and_nothing_is_sent_again() {
    let weft = Weft::up("").await;
    let mut ads = Ads::open::<Listener>(&weft, node("", &[]), &["orders"]).await;
    let response_nonce = ads.response().await.unwrap().nonce;
    let error_detail = Some(rpc::Status { message: "no such filter\nforged".into(), ..Default::default() });
    let rejection = DiscoveryRequest { response_nonce, error_detail, ..request::<Listener>(&["orders"]) };
    ads.send(rejection.clone());
    ads.send(rejection);

    ads.send(request::<Routes>(&["orders"]));
    assert_eq!(ads.next::<Routes>().await[0].name, "orders");
    weft.process.logs("rejected an update").await;
    assert_has(&weft.process.log(), &["the-test", "lds", r"no such filter\nforged"]);
    assert_eq!(weft.metric(r#"weft_xds_rejections_total{type="lds"}"#).await, 1.0);
}

#[tokio::test]
async fn listeners_come_whole_and_endpoints_only_when_they_change() {
    let (weft, backend) = (Weft::up("").await, Backend::start("v1"));
    let mut ads = Ads::open::<Listener>(&weft, node("", &[]), &["Orders:443"]).await;
    assert_eq!(ads.next::<Listener>().await.len(), 1);
    ads.send(request::<Listener>(&["Orders:443", "stock", "not a name"]));
    let names: Vec<_> = ads.next::<Listener>().await.into_iter().map(|listener| listener.name).collect();
    assert_eq!(names, ["Orders:443", "stock"]);
    weft.process.logs("not a name").await;

    ads.send(request::<Endpoints>(&["orders", "stock"]));
    assert_eq!(ads.next::<Endpoints>().await.len(), 2);
    weft.join(instance("stock", backend.address)).await;
    let [stock] = &ads.next::<Endpoints>().await[..] else { panic!("orders has not changed") };
    assert_eq!((&*stock.cluster_name, stock.endpoints.len()), ("stock", 1));
}

#[tokio::test]
async fn a_name_that_is_dropped_and_asked_for_again_is_sent_again() {
    let weft = Weft::up("").await;
    let mut ads = Ads::open::<Cluster>(&weft, node("", &[]), &["orders"]).await;
    let first = ads.next::<Cluster>().await;
    ads.send(request::<Cluster>(&[]));
    ads.send(request::<Cluster>(&["orders"]));
    assert_eq!(ads.next::<Cluster>().await, first);
}

#[tokio::test]
async fn streams_share_a_service_and_the_last_lets_go_of_it() {
    let weft = Weft::up("").await;
    let counts = async || [weft.metric("weft_xds_streams").await, weft.metric("weft_xds_services").await];
    let mut streams = Vec::new();
    for target in ["orders", "ORDERS"] {
        let mut ads = Ads::open::<Listener>(&weft, node("", &[]), &[target]).await;
        ads.next::<Listener>().await;
        streams.push(ads);
    }
    assert_eq!(counts().await, [2.0, 1.0]);
    drop(streams);
    eventually("nothing is held", async || counts().await == [0.0, 0.0]).await;
}

#[tokio::test]
async fn too_many_names_or_bytes_end_a_stream() {
    let weft = Weft::up("").await;
    let names: Vec<_> = (0..1001).map(|number| format!("orders:{number}")).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let mut ads = Ads::open::<Listener>(&weft, node("", &[]), &names[1..]).await;
    assert_eq!(ads.next::<Listener>().await.len(), 1000);
    ads.send(request::<Listener>(&names));
    assert_eq!(error_kind(ads.response().await), ErrorKind::OutOfCapacity);

    let large = request::<Listener>(&[&"x".repeat(257 << 10)]);
    let refusal = Ads::try_open(channel(weft.mesh), Some(large)).await.map(drop);
    assert_eq!(refusal.unwrap_err().code(), Code::OutOfRange);
}
