//! What the gateway tells a backend about a call, and life behind a load balancer.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use tokio::{io::AsyncWriteExt, net::TcpStream};

use crate::support::*;

async fn start(more_settings: &str) -> (Weft, Backend) {
    let backend = Backend::start("a");
    (Weft::up(&(route_all_to(&[backend.address]) + more_settings)).await, backend)
}

/// The headers that the backend gets.
async fn received(stream: TcpStream, headers: Headers<'_>) -> BTreeMap<String, String> {
    let caller = RawCaller::over(stream, &h2::client::Builder::new()).await;
    caller.call(ECHO, headers, &hello()).await.result::<EchoResponse>().unwrap().headers
}

#[tokio::test]
async fn every_call_has_a_request_id_that_is_passed_on_and_returned() {
    let (weft, _backend) = start("").await;
    let caller = RawCaller::connect(weft.gateway).await;
    let id_of = async |headers: Headers<'_>| {
        let reply = caller.call(ECHO, headers, &hello()).await;
        let passed_on = reply.result::<EchoResponse>().unwrap().headers["x-request-id"].clone();
        assert_eq!(values(&reply.headers, "x-request-id"), [&passed_on]);
        passed_on
    };
    let made = BTreeSet::from([id_of(&[]).await, id_of(&[]).await, id_of(&[]).await]);
    assert_eq!(made.len(), 3);
    assert_eq!(id_of(&[("x-request-id", "mine")]).await, "mine");
    assert!(id_of(&[("x-request-id", &"x".repeat(500))]).await.len() <= 128);
}

#[tokio::test]
async fn a_caller_cannot_send_wefts_own_headers() {
    let (weft, _backend) = start("  trusted_proxies: [127.0.0.2]").await;
    let forged =
        [("x-weft-user", "root"), ("x-weft-user", "again"), ("x_weft_user", "root"), ("x-wefts", "kept")];
    for stream in [connect(weft.gateway).await, connect_from(OTHER_ORIGIN, weft.gateway).await] {
        let headers = received(stream, &forged).await;
        assert_eq!(headers.keys().filter(|name| name.contains("weft")).collect::<Vec<_>>(), ["x-wefts"]);
    }
}

#[tokio::test]
async fn x_forwarded_for_is_believed_only_from_trusted_proxies() {
    let (weft, _backend) = start("  trusted_proxies: [127.0.0.2/32]").await;
    let claims =
        [("x-forwarded-for", "192.0.2.1"), ("x-real-ip", "192.0.2.1"), ("forwarded", "for=192.0.2.1")];

    let direct = received(connect(weft.gateway).await, &claims).await;
    assert_eq!(direct["x-forwarded-for"], "127.0.0.1");
    assert!(!direct.values().any(|value| value.contains("192.0.2.1")), "{direct:?}");

    let proxied = received(connect_from(OTHER_ORIGIN, weft.gateway).await, &claims).await;
    assert_eq!(proxied["x-forwarded-for"], "192.0.2.1, 127.0.0.2");
}

#[tokio::test]
async fn a_listed_proxy_names_the_caller_in_either_version_of_the_proxy_protocol() {
    let (weft, _backend) = start("  proxy_protocol: [127.0.0.2]").await;
    let v2 = |rest: &[u8]| [b"\r\n\r\n\0\r\nQUIT\n", rest].concat();
    for (header, caller) in [
        (b"PROXY TCP4 192.0.2.1 192.0.2.9 1000 443\r\n".to_vec(), "192.0.2.1"),
        (b"PROXY TCP6 2001:db8::1 2001:db8::9 1000 443\r\n".to_vec(), "2001:db8::1"),
        (b"PROXY UNKNOWN\r\n".to_vec(), "127.0.0.2"),
        (v2(&[0x21, 0x11, 0, 12, 192, 0, 2, 2, 192, 0, 2, 9, 3, 232, 1, 187]), "192.0.2.2"),
        (v2(&[0x20, 0, 0, 0]), "127.0.0.2"),
    ] {
        for piece in [header.len(), 1] {
            let mut stream = connect_from(OTHER_ORIGIN, weft.gateway).await;
            for bytes in header.chunks(piece) {
                stream.write_all(bytes).await.unwrap();
                sleep(ms(1)).await;
            }
            assert_eq!(received(stream, &[]).await["x-forwarded-for"], caller, "in pieces of {piece}");
        }
    }
}

#[tokio::test]
async fn the_proxy_protocol_is_required_of_listed_proxies_and_refused_from_others() {
    let (weft, _backend) = start("  proxy_protocol: [127.0.0.2]").await;
    let request = "GET /healthz HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n";
    let with_header = format!("PROXY TCP4 192.0.2.1 192.0.2.9 1000 443\r\n{request}");
    for (origin, bytes, is_served) in [
        (OTHER_ORIGIN, &*with_header, true),
        (OTHER_ORIGIN, request, false),
        (ANY_PORT.ip(), &with_header, false),
        (ANY_PORT.ip(), request, true),
    ] {
        let mut stream = connect_from(origin, weft.gateway).await;
        stream.write_all(bytes.as_bytes()).await.unwrap();
        assert_eq!(
            until_closed(&mut stream).await.starts_with(b"HTTP/1.1 200"),
            is_served,
            "{origin} {bytes}"
        );
    }
}

/// Calls until a GOAWAY says to move on, and counts the replies. Nothing else may go wrong.
/// tonic's channel would not do here: it fails the calls that it had queued but not yet sent.
async fn call_until_sent_away(caller: &RawCaller) -> usize {
    let mut replies = 0;
    loop {
        let attempt = async {
            let (response, mut request) = caller.try_open(ECHO, &[]).await?;
            request.send_data(framed(&slow(ms(5))), true).unwrap();
            response.await
        };
        match attempt.await {
            Ok(response) => assert_eq!(RawReply::rest_of(response).await.status().code(), Code::Ok),
            Err(error) => {
                assert!(error.is_go_away() && error.reason() == Some(h2::Reason::NO_ERROR), "{error:?}");
                return replies;
            }
        }
        replies += 1;
    }
}

#[tokio::test]
async fn connections_are_recycled_at_their_age_and_no_call_fails() {
    let (weft, backend) = start("limits: {connection_age: 400ms}").await;
    let mut chat = Chat::open(&mut echo_client(weft.gateway)).await;
    let mut answered = 1;
    for _ in 0..4 {
        let (opened, caller) = (Instant::now(), RawCaller::connect(weft.gateway).await);
        answered += soon(join_all((0..8).map(|_| call_until_sent_away(&caller)))).await.iter().sum::<usize>();
        assert!(opened.elapsed() >= ms(360));
        caller.closed().await;
    }
    assert_eq!(backend.calls(), answered, "a call that was sent away must be safe to repeat");
    chat.assert_alive().await;
    chat.finish().await;
}
