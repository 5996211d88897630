//! TLS to backends.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use hyper::{server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use weft_client::{Mesh, transport::fetch};
use weft_proto::demo::echo_service_client::EchoServiceClient;

use crate::tls_support::*;

#[tokio::test]
async fn checks_reflection_the_gateway_and_the_client_obey_a_services_policy() {
    let (pki, backend) = (Pki::new(), Backend::start("a"));
    pki.issue("named", "orders.internal", 2100);
    let front = tls_front(pki.acceptor("named", true), backend.address).await;
    let policy = "services: {Orders: {tls: {server_name: orders.internal}, retry: {attempts: 2}}}";
    let weft = Weft::up(&(pki.client() + policy)).await;
    weft.join(exposed("orders", front.address)).await;
    reaches(weft.gateway, "a").await;

    let mesh = Mesh::at(weft.mesh.to_string()).tls_ca(pki.path("ca.pem"));
    let mesh = mesh.tls_identity(pki.path("client.pem"), pki.path("client.key")).build().unwrap();
    let mut echo = EchoServiceClient::new(mesh.channel("orders").unwrap());
    assert_eq!(echo.echo(hello()).await.unwrap().into_inner().version, "a");
    backend.set(Mood::Fail(Code::Unavailable));
    eventually("the client has learned that Echo may be retried", async || {
        let before = backend.calls();
        echo.echo(hello()).await.unwrap_err();
        backend.calls() == before + 2
    })
    .await;
}

#[tokio::test]
async fn a_policy_that_turns_tls_on_reaches_running_checks_and_never_falls_back() {
    let (pki, clear) = (Pki::new(), Backend::start("a"));
    let mut weft = Weft::up(&pki.client()).await;
    weft.expose("orders", &clear).await;
    weft.rewrite(&(pki.client() + "services:\n  orders:\n    tls:\n"));
    assert_has(&weft.becomes("orders", InstanceStatus::Unhealthy).await, &["TLS"]);
    let before = clear.calls();
    assert!(call(weft.gateway, ECHO).await.is_err());
    assert_eq!(clear.calls(), before);

    weft.rewrite(&(pki.client() + "services: {orders: {tls: {enabled: false}}}"));
    reaches(weft.gateway, "a").await;
}

#[tokio::test]
async fn a_failed_handshake_names_its_cause() {
    let (pki, other, backend) = (Pki::new(), Pki::new(), Backend::start("a"));
    pki.issue("named", "orders.internal", 2100);
    pki.issue("old", "127.0.0.1", 2001);
    let ca_alone = format!("tls: {{client: {{ca: {}}}}}\n", pki.path("ca.pem"));
    let stranger = other.client().replace(&other.path("ca.pem"), &pki.path("ca.pem"));
    for (tls, certificate, cause) in [
        (other.client(), "server", "not from a trusted CA"),
        (String::new(), "server", "not from a trusted CA"),
        (pki.client(), "named", "is for another name"),
        (pki.client(), "old", "has expired"),
        (ca_alone, "server", "requires a client certificate"),
        (stranger, "server", "refuses the client certificate"),
    ] {
        let front = tls_front(pki.acceptor(certificate, true), backend.address).await;
        let plain_http = Weft::up(&(tls.clone() + &route_to(format!("https://{}", front.address), ""))).await;
        assert_has(http_get(plain_http.gateway, "/", &[]).await.body(), &[cause]);
        let weft = Weft::up(&(tls + &route_to(front.address, "tls: {}"))).await;
        let status = call(weft.gateway, ECHO).await.unwrap_err();
        assert_has(status.message(), &[cause]);
        assert_eq!(ErrorKind::of(&status), Some(ErrorKind::BackendFailed));
    }
    assert_eq!(backend.calls(), 0);
}

#[tokio::test]
async fn a_route_overrides_the_defaults_but_not_an_addresss_scheme() {
    let pki = Pki::new();
    let clear = http_backend(|_| (200, "x".repeat(1 << 20))).await;
    let front = pki.front(clear.address).await;
    let route = |name: &str, scheme: &str, address: SocketAddr, keys: &str| {
        format!("    - {{name: {name}, match: /{name}, addresses: ['{scheme}://{address}'], {keys}}}\n")
    };
    let yaml = [
        pki.client() + "gateway:\n  defaults: {tls: {}}\n  routes:\n",
        route("inherits", "http", front.address, ""),
        route("off", "http", clear.address, "tls: {enabled: false}"),
        route("scheme", "https", front.address, "tls: {enabled: false}"),
        route("mismatch", "http", clear.address, ""),
    ];
    let weft = Weft::up(&yaml.concat()).await;
    for path in ["/inherits", "/off", "/scheme"] {
        assert_eq!(http_get(weft.gateway, path, &[]).await.body().len(), 1 << 20, "{path}");
    }
    assert_has(http_get(weft.gateway, "/mismatch", &[]).await.body(), &["does not speak TLS"]);
}

#[tokio::test]
async fn the_scheme_is_that_of_the_backends_connection() {
    let pki = Pki::new();
    let clear = TcpServer::start(|stream| {
        let service = service_fn(async |request: http::Request<_>| {
            Ok::<_, Infallible>(http::Response::new(format!("<{}>", request.uri().scheme().unwrap())))
        });
        http2::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(stream), service)
    })
    .await;
    let front = pki.front(clear.address).await;
    for (address, keys, sent, got) in
        [(front.address, "tls: {}", "http", "<https>"), (clear.address, "", "https", "<http>")]
    {
        let weft = Weft::up(&(pki.client() + &route_to(format!("h2c://{address}"), keys))).await;
        let reply = http_get(weft.gateway, &format!("{sent}://localhost/a"), &[]).await;
        assert_eq!(reply.body(), got);
    }
}

#[tokio::test]
async fn a_spring_application_is_refreshed_over_tls() {
    let (pki, refreshes) = (Pki::new(), Arc::new(AtomicUsize::new(0)));
    let counted = refreshes.clone();
    let application = http_backend(move |_| (200, counted.fetch_add(1, Relaxed).to_string())).await;
    let front = pki.front(application.address).await;
    let weft =
        Weft::up(&(pki.client() + "services: {shop: {tls: {}}}\nconfig: {refresh_spring: true}")).await;
    let port =
        Port { number: front.address.port().into(), protocol: Protocol::Http.into(), ..Port::default() };
    weft.join(Instance { address: front.address.to_string(), ports: vec![port], ..unchecked("shop", "1") })
        .await;
    eventually("it is refreshed", async || {
        weft.config().publish("shop.yml", &format!("turn: {}", fastrand::u32(..))).await;
        sleep(ms(50)).await;
        refreshes.load(Relaxed) > 0
    })
    .await;
}

#[tokio::test]
async fn fetch_takes_only_a_small_200_from_a_trusted_server() {
    let pki = Pki::new();
    let clear =
        http_backend(|request| (if request.uri() == "/keys?a" { 200 } else { 302 }, "12345".into())).await;
    let front = tls_front(pki.acceptor("server", false), clear.address).await;
    let ca = std::path::PathBuf::from(pki.path("ca.pem"));
    let get = async |url: String, ca, most| fetch(&url.parse().unwrap(), ca, most).await;
    let url = format!("https://{}/keys?a", front.address);
    assert_eq!(get(url.clone(), Some(&*ca), 5).await.unwrap(), "12345");
    assert_eq!(get(format!("http://{}/keys?a", clear.address), None, 5).await.unwrap(), "12345");
    assert_has(&get(url.clone(), Some(&*ca), 4).await.unwrap_err(), &["larger than 4 bytes"]);
    assert_has(&get(url.replace("keys", "moved"), Some(&*ca), 5).await.unwrap_err(), &["302"]);
    assert_has(&get(url, None, 5).await.unwrap_err(), &["not from a trusted CA"]);
}
