//! The `limits` of the settings: each refuses quickly, and only the caller who is over it.

use tokio::{io::AsyncWriteExt, net::TcpStream};

use crate::support::{frames::Frame, *};

async fn start(limits: &str) -> (Weft, Backend) {
    let backend = Backend::start("a");
    (Weft::up(&format!("{}limits: {{{limits}}}", route_all_to(&[backend.address]))).await, backend)
}

async fn greeted(mut stream: TcpStream) -> TcpStream {
    let _ = stream.write_all(frames::PREFACE).await;
    Frame::settings().write(&mut stream).await;
    stream
}

/// The connection, if the gateway took it.
async fn admitted(stream: TcpStream) -> Option<TcpStream> {
    let mut stream = greeted(stream).await;
    soon(Frame::read(&mut stream)).await.map(|_| stream)
}

#[tokio::test]
async fn a_socket_that_never_says_what_it_speaks_is_closed() {
    let (weft, _backend) = start("handshake_time: 300ms").await;
    let started = Instant::now();
    let (mut silent, mut stuttering) = (connect(weft.gateway).await, connect(weft.gateway).await);
    stuttering.write_all(&frames::PREFACE[..20]).await.unwrap();
    until_closed(&mut silent).await;
    until_closed(&mut stuttering).await;
    assert!((ms(300)..secs(3)).contains(&started.elapsed()), "{:?}", started.elapsed());
}

#[tokio::test]
async fn an_idle_connection_is_closed_and_one_with_a_quiet_stream_is_not() {
    let (weft, _backend) = start("idle_time: 300ms").await;
    let mut quiet = Chat::open(&mut echo_client(weft.gateway)).await;
    let polite = RawCaller::connect(weft.gateway).await;
    let mut deaf = greeted(connect(weft.gateway).await).await;
    let mut unfinished = connect(weft.gateway).await;
    unfinished.write_all(b"GET /healthz HTTP/1.1\r\nhost: local").await.unwrap();

    polite.closed().await;
    until_closed(&mut deaf).await;
    until_closed(&mut unfinished).await;
    quiet.assert_alive().await;
}

#[tokio::test]
async fn one_origin_gets_half_of_the_connections() {
    let (weft, _backend) = start("connections: 8").await;
    let from = async |last: u8| admitted(connect_from([127, 0, 0, last].into(), weft.gateway).await).await;
    let mut held = Vec::new();
    for origin in [1, 2] {
        for _ in 0..4 {
            held.push(from(origin).await.expect("it is within its half"));
        }
        assert!(from(origin).await.is_none());
    }
    assert!(from(3).await.is_none(), "all places are taken");
    assert_eq!(weft.metric(r#"weft_gateway_over_limit_total{limit="connections"}"#).await, 3.0);

    held.clear();
    eventually("the places are free again", async || weft.metric("weft_gateway_connections").await == 0.0)
        .await;
    call(weft.gateway, ECHO).await.unwrap();
}

#[tokio::test]
async fn one_origin_gets_half_of_the_calls() {
    let (weft, _backend) = start("calls: 4").await;
    let mut echo = echo_client(weft.gateway);
    let (first, _second) = (Chat::open(&mut echo).await, Chat::open(&mut echo).await);

    let refused = call(weft.gateway, ECHO).await;
    assert_eq!(refused.as_ref().unwrap_err().code(), Code::ResourceExhausted);
    assert_eq!(error_kind(refused), ErrorKind::OutOfCapacity);
    other_echo_client(weft.gateway).echo(hello()).await.unwrap();

    first.finish().await;
    eventually("the place is free again", async || echo.echo(hello()).await.is_ok()).await;
}

#[tokio::test]
async fn calls_over_http_1_count_against_the_limit_too() {
    let silent = TcpServer::start(async |mut stream| until_closed(&mut stream).await).await;
    let route = format!("{{name: web, match: /**, addresses: ['http://{}']}}", silent.address);
    let weft = Weft::up(&format!("gateway: {{routes: [{route}]}}\nlimits: {{calls: 4}}")).await;
    let calls = (0..3).map(|_| Box::pin(http_get(weft.gateway, "/slow", &[])));
    let first_reply = tokio::time::timeout(secs(3), futures_util::future::select_all(calls)).await;
    assert_has(first_reply.expect("the third call is refused").0.body(), &["B0310"]);
}

#[tokio::test]
async fn the_limit_on_streams_is_stated_and_a_stream_beyond_it_is_refused() {
    let (weft, backend) = start("streams: 3").await;
    let mut stream = greeted(connect(weft.gateway).await).await;
    let settings = soon(Frame::read(&mut stream)).await.unwrap();
    let max_concurrent_streams = [0, 3, 0, 0, 0, 3];
    assert!(settings.payload.chunks(6).any(|setting| setting == max_concurrent_streams), "{settings:?}");

    for id in [1, 3, 5, 7] {
        Frame::call(id, CHAT).write(&mut stream).await.unwrap();
    }
    let reset = loop {
        match soon(Frame::read(&mut stream)).await.unwrap() {
            frame if frame.kind == frames::RST_STREAM => break frame,
            _ => {}
        }
    };
    assert_eq!(
        (reset.stream, reset.payload),
        (7, u32::from(h2::Reason::REFUSED_STREAM).to_be_bytes().into())
    );
    eventually("the others go on", async || backend.in_flight() == 3).await;
}

#[tokio::test]
async fn headers_over_the_limit_are_refused_and_the_connection_goes_on() {
    let (weft, backend) = start("header_size: 8KiB").await;
    let (fitting, oversized) = ("x".repeat(7000), "x".repeat(9000));
    let caller = RawCaller::connect(weft.gateway).await;
    let refusal = soon(caller.send(ECHO, &[("padding", &oversized)], &hello()).await).await.unwrap();
    assert_eq!((refusal.status().as_u16(), backend.calls()), (431, 0));
    assert_eq!(caller.call(ECHO, &[("padding", &fitting)], &hello()).await.status().code(), Code::Ok);

    assert_eq!(http_get(weft.gateway, "/healthz", &[("padding", &fitting)]).await.status(), 200);
    assert_eq!(http_get(weft.gateway, "/healthz", &[("padding", &oversized)]).await.status(), 431);
}
