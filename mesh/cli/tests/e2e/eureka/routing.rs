//! The gateway calls what a Eureka client registered.

use super::support::*;
use crate::tls_support::{Pki, tls_front};

const ROUTE: &str = "gateway: {routes: [{name: web, match: /web/**, to: orders, port: http}]}\n";

async fn answers(weft: &Weft, text: &str) {
    eventually(text, async || http_get(weft.gateway, "/web/", &[]).await.body().contains(text)).await;
}

#[tokio::test]
async fn metadata_names_the_grpc_port_and_exposes_it() {
    let (grpc, web) = (Backend::start("a"), http_backend(|_| (200, "from the web port".into())).await);
    let weft = Weft::up(ROUTE).await;
    let metadata = json!({"gRPC_port": grpc.address.port(), "management.port": "9", "kept": "yes"});
    weft.eureka().register(posted("1", json!({"port": web.address.port(), "metadata": metadata}))).await;
    answers(&weft, "from the web port").await;
    let before = weft.instances("orders").await.remove(0);
    assert_eq!(before.address, grpc.address.to_string());
    assert_eq!(Vec::from_iter(before.ports.iter().map(|port| &*port.name)), ["grpc", "http", "management"]);
    assert_eq!(error_kind(call(weft.gateway, ECHO).await), ErrorKind::NoRoute);

    weft.eureka().ok("PUT apps/ORDERS/1/metadata?weft.expose=true&version=v%202&zone=z1").await;
    reaches(weft.gateway, "a").await;
    let after = weft.instances("orders").await.remove(0);
    assert_eq!([&after.version, &after.zone, &after.metadata["kept"]], ["v 2", "z1", "yes"]);
}

#[tokio::test]
async fn a_secure_port_is_called_only_over_tls() {
    let (pki, web) = (Pki::new(), http_backend(|_| (200, "through TLS".into())).await);
    pki.issue("named", "orders.internal", 2100);
    let secure = tls_front(pki.acceptor("named", false), web.address).await;
    let settings = pki.client() + ROUTE;
    let mut weft = Weft::up(&settings).await;
    let number = secure.address.port();
    let metadata = json!({"management.port": number, "gRPC_port": "-1"});
    let ports = json!({"port": port(9, false), "securePort": port(number, true), "metadata": metadata});
    weft.eureka().register(posted("1", ports)).await;
    assert_has(&weft.becomes("orders", InstanceStatus::Unhealthy).await, &["services.orders.tls"]);
    assert_eq!(weft.eureka().instance("1").await["status"], "UP");

    weft.rewrite(&format!("{settings}services: {{orders: {{tls: {{server_name: orders.internal}}}}}}"));
    answers(&weft, "through TLS").await;
    weft.rewrite(&settings);
    weft.becomes("orders", InstanceStatus::Unhealthy).await;
    answers(&weft, ErrorKind::NoInstance.code()).await;
}
