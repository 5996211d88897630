//! TLS on Weft's own ports.

use futures_util::{StreamExt, stream};
use tokio::io::{AsyncWriteExt, BufStream};
use weft_client::Mesh;

use crate::tls_support::*;

#[tokio::test]
async fn large_messages_and_streams_pass_with_tls_on_both_sides() {
    let (pki, backend) = (Pki::new(), Backend::start("a"));
    let front = pki.front(backend.address).await;
    let tls = pki.client().replace("{client", &format!("{{gateway: {}, client", pki.port()));
    let weft = Weft::up(&(tls + &route_to(format!("grpcs://{}", front.address), ""))).await;
    let mut echo = pki.caller(None).echo(weft.gateway);

    for size in [0, 16_384, 65_537, 3 << 20] {
        let message = "x".repeat(size);
        let reply =
            echo.echo(EchoRequest { message: message.clone(), ..hello() }).await.unwrap().into_inner();
        assert!(reply.message == message, "{size}");
        assert_eq!(reply.headers["x-forwarded-proto"], "https");
    }
    let uploads = stream::iter(0..200).map(|_| CollectRequest { message: "x".repeat(50_000) });
    assert_eq!(echo.collect(uploads).await.unwrap().into_inner().bytes, 10_000_000);

    // The reader starts only once every buffer on the way is full.
    let replies = echo.repeat(RepeatRequest { count: 2000, ..flood() }).await.unwrap().into_inner();
    standstill(|| backend.sent()).await;
    assert_eq!(soon(replies.map(Result::unwrap).count()).await, 2000);
    Chat::open(&mut echo).await.finish().await;
}

#[tokio::test]
async fn a_mutual_port_lets_in_only_callers_with_a_certificate_from_its_ca() {
    let (pki, backend) = (Pki::new(), Backend::start("a"));
    let weft =
        Weft::up(&format!("tls: {{gateway: {}}}\n{}", pki.mutual_port(), route_to(backend.address, "")))
            .await;
    assert!(pki.caller(None).echo(weft.gateway).echo(hello()).await.is_err());
    assert!(pki.caller(Some(&Pki::new())).echo(weft.gateway).echo(hello()).await.is_err());
    assert!(echo_client(weft.gateway).echo(hello()).await.is_err());
    assert_eq!(backend.calls(), 0);
    pki.caller(Some(&pki)).echo(weft.gateway).echo(hello()).await.unwrap();
    let hint = format!("grpcurl -cacert CA_FILE -cert CERT_FILE -key KEY_FILE {} list", weft.gateway);
    assert_has(&weft.process.stdout(), &["TLS on   gateway\n", &hint]);
}

#[tokio::test]
async fn tls_starts_after_a_proxy_header_also_in_the_same_packet() {
    let pki = Pki::new();
    let backend = http_backend(|request| (200, format!("{:?}", request.headers()))).await;
    let route = route_to(format!("http://{}", backend.address), "")
        .replace("workers: 1", "proxy_protocol: [127.0.0.1]");
    let weft = Weft::up(&format!("tls: {{gateway: {}}}\n{route}", pki.port())).await;
    let mut stream = BufStream::new(connect(weft.gateway).await);
    stream.write_all(b"PROXY TCP4 192.0.2.7 192.0.2.1 1234 443\r\n").await.unwrap();
    let reply = pki.caller(None).get_on(stream, "/").await.unwrap();
    assert_has(&reply, &["200 OK", r#""x-forwarded-for": "192.0.2.7""#, r#""x-forwarded-proto": "https""#]);
}

#[tokio::test]
async fn a_handshake_that_stalls_is_closed_after_the_handshake_time() {
    let pki = Pki::new();
    let weft =
        Weft::up(&format!("tls: {{gateway: {}}}\nlimits: {{handshake_time: 200ms}}", pki.port())).await;
    let (mut stream, started) = (connect(weft.gateway).await, Instant::now());
    stream.write_all(&[22, 3, 1]).await.unwrap();
    assert_eq!(until_closed(&mut stream).await, b"");
    assert!((ms(150)..secs(8)).contains(&started.elapsed()));
}

#[tokio::test]
async fn commands_gateways_and_the_client_reach_a_mesh_over_mutual_tls() {
    let pki = Pki::new();
    let weft = Setup::new(&format!("tls: {{mesh: {}}}", pki.mutual_port())).args(&["--demo"]).start().await;
    let url = format!("https://{}", weft.mesh);
    let alone =
        Setup::new(&format!("tls: {{mesh: {}}}", pki.port())).args(&["--only", "discovery"]).start().await;
    let hint = format!("WEFT_TLS_CA=CA_FILE weft services --mesh https://{}", alone.mesh);
    assert_has(&alone.process.stdout(), &[&hint]);
    let services = async |change: &dyn Fn(&mut std::process::Command) -> &mut std::process::Command| {
        Process::spawn(change(&mut pki.command(weft.mesh, &["services"]))).exit().await
    };
    assert_has(&services(&|command| command).await.success(), &["echo"]);
    let other_ca = Pki::new();
    let refusal = services(&|command| command.env("WEFT_TLS_CA", other_ca.path("ca.pem"))).await.failure();
    assert_has(&refusal, &["not from a trusted CA"]);
    let refusal =
        services(&|command| command.env_remove("WEFT_TLS_CERT").env_remove("WEFT_TLS_KEY")).await.failure();
    assert_has(&refusal, &["requires a client certificate"]);
    assert_has(&weft.run(&["services"]).await.failure(), &["https://"]);

    let gateway = Setup::new(&pki.client()).args(&["--only", "gateway", "--mesh", &url]).start().await;
    reaches(gateway.gateway, "v1").await;
    let mesh =
        Mesh::at(url).tls_ca(pki.path("ca.pem")).tls_identity(pki.path("client.pem"), pki.path("client.key"));
    let channel = mesh.build().unwrap().channel("echo").unwrap();
    echo_service_client::EchoServiceClient::new(channel).echo(hello()).await.unwrap();
}

#[tokio::test]
async fn files_that_cannot_be_used_stop_the_start_and_are_named() {
    let pki = Pki::new();
    pki.write("empty", "");
    pki.write("cut.pem", &pki.read("server.pem")[..200]);
    pki.write("locked.key", &pki.read("server.key").replace("PRIVATE", "ENCRYPTED PRIVATE"));
    for (good, bad, cause) in [
        ("server.pem", "missing.pem", "cannot read"),
        ("server.pem", "cut.pem", "cut short"),
        ("server.pem", "server.key", "holds no certificate"),
        ("server.key", "client.key", "is not the key of the first certificate"),
        ("server.key", "empty", "holds no private key"),
        ("server.key", "locked.key", "is encrypted"),
        ("ca.pem", "empty", "holds no certificate"),
    ] {
        let refusal =
            Setup::new(&format!("tls: {{admin: {}}}", pki.mutual_port().replace(good, bad))).refusal().await;
        assert_has(&refusal, &["tls.admin: ", &pki.path(bad), cause]);
    }
    for (yaml, fault) in [
        ("tls:\n  gateway:\n", "tls.gateway"),
        ("tls: {mesh: {cert: a, key: b, client_ca: ''}}", "tls.mesh.client_ca"),
        ("tls: {client: {cert: a}}", "tls.client: give both"),
        ("services: {a: {tls: {server_name: 'a:443'}}}", "services.a.tls.server_name"),
    ] {
        assert_has(&Setup::new(yaml).refusal().await, &[fault]);
    }
}

/// The key inside a PKCS#8 one is the older form: PKCS#1 for RSA, and SEC1 for ECDSA.
fn older_form(key: &rcgen::KeyPair, label: &str) -> String {
    use base64::Engine;
    fn element(der: &[u8]) -> (&[u8], &[u8]) {
        let (size, rest) = der[2..].split_at(der[1].saturating_sub(0x80).into());
        let length = size.iter().map(|&byte| usize::from(byte)).reduce(|high, low| high << 8 | low);
        rest.split_at(length.unwrap_or(der[1].into()))
    }
    let after_version = element(element(key.serialized_der()).0).1;
    let inner = base64::engine::general_purpose::STANDARD.encode(element(element(after_version).1).0);
    format!("-----BEGIN {label}-----\n{inner}\n-----END {label}-----\n")
}

#[tokio::test]
async fn pem_is_read_as_people_save_it() {
    let pki = Pki::new();
    let [rsa, ecdsa, ed25519] =
        [&rcgen::PKCS_RSA_SHA256, &rcgen::PKCS_ECDSA_P256_SHA256, &rcgen::PKCS_ED25519]
            .map(|algorithm| rcgen::KeyPair::generate_for(algorithm).unwrap());
    for (key, text) in [
        (&rsa, older_form(&rsa, "RSA PRIVATE KEY")),
        (&ecdsa, older_form(&ecdsa, "EC PRIVATE KEY")),
        (&ed25519, ed25519.serialize_pem()),
    ] {
        let [leaf, middle] = pki.chain_for(key);
        pki.write(
            "server.pem",
            &format!("\u{feff}{}\u{feff}{middle}a remark", leaf.trim_end()).replace('\n', "\r\n"),
        );
        pki.write("server.key", &format!("\u{feff}{text}").replace('\n', " \r\n  "));
        let weft = Weft::up(&format!("tls: {{admin: {}}}", pki.port())).await;
        assert_has(&pki.caller(None).get(weft.admin, "/healthz").await.unwrap(), &["200 OK"]);
    }
}

#[tokio::test]
async fn keys_inside_the_config_directory_are_not_served() {
    let pki = Pki::new();
    let tls = pki.client().replace("{client", &format!("{{gateway: {}, client", pki.port()));
    let weft = Weft::up(&format!("{tls}config: {{directory: {}}}", pki.path(""))).await;
    for (file, status) in [("server.pem", 200), ("server.key", 404), ("client.key", 404)] {
        assert_eq!(
            http_get(weft.mesh, &format!("/config/a/default/main/{file}"), &[]).await.status(),
            status
        );
    }
}
