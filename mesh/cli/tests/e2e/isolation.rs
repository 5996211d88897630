//! No caller can harm another.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use tonic::Streaming;

use crate::support::*;

/// A well-behaved caller with a stream of each sort open.
struct Bystander {
    echo: EchoClient,
    chat: Chat,
    /// Its request is whole and small, so it is on the connection that callers share.
    trickle: Streaming<RepeatResponse>,
}

impl Bystander {
    async fn arrive(weft: &Weft) -> Self {
        let mut echo = other_echo_client(weft.gateway);
        let trickle = echo.repeat(trickle()).await.unwrap().into_inner();
        // From the same connection, the chat would make the trickle's backend connection private.
        Self { chat: Chat::open(&mut other_echo_client(weft.gateway)).await, trickle, echo }
    }

    async fn assert_unharmed(&mut self) {
        self.chat.assert_alive().await;
        for message in ["small".to_owned(), "large".repeat(100_000)] {
            let reply = self.echo.echo(EchoRequest { message: message.clone(), ..hello() }).await.unwrap();
            assert!(reply.into_inner().message == message);
        }
        // Only a message that has to be waited for was sent after the trouble.
        while let Ok(message) = tokio::time::timeout(ms(2), self.trickle.message()).await {
            message.unwrap().unwrap();
        }
        soon(self.trickle.message()).await.unwrap().unwrap();
    }
}

async fn start(more_settings: &str) -> (Weft, Backend, Bystander) {
    let backend = Backend::start("a");
    let weft = Weft::up(&(route_all_to(&[backend.address]) + more_settings)).await;
    let bystander = Bystander::arrive(&weft).await;
    (weft, backend, bystander)
}

async fn send_many(
    caller: &RawCaller,
    count: usize,
    path: &str,
    request: &impl prost::Message,
) -> Vec<h2::client::ResponseFuture> {
    futures_util::future::join_all((0..count).map(|_| caller.send(path, &[], request))).await
}

#[tokio::test]
async fn hanging_up_with_hundreds_of_calls_in_flight_harms_nobody() {
    let (weft, backend, mut bystander) = start("").await;
    let load = Load::start(weft.gateway, 4, slow(ms(10)));
    for arrived in [1, 50, 300, 1] {
        let (rude, before) = (RawCaller::connect(weft.gateway).await, backend.in_flight());
        let _calls = send_many(&rude, 300, ECHO, &slow(secs(60))).await;
        eventually("the calls arrive", async || backend.in_flight() + 4 >= before + arrived).await;
        drop(rude);
        load.answered_by("a", 8).await;
        eventually("the calls are cancelled", async || backend.in_flight() <= 6).await;
    }
    load.assert_no_failure().await;
    bystander.assert_unharmed().await;
}

/// The worst case for a tonic backend: every reset is there before it has accepted the stream.
#[tokio::test]
async fn hanging_up_on_calls_that_the_backend_has_not_yet_accepted_harms_nobody() {
    let mut demo = Demo::start("a").await;
    let weft = Weft::up(&route_all_to(&[demo.address])).await;
    let mut bystander = Bystander::arrive(&weft).await;
    let in_flight = async || weft.metric("weft_gateway_calls_in_flight").await;

    demo.process.signal(SIGSTOP);
    let rude = RawCaller::connect(weft.gateway).await;
    let _calls = send_many(&rude, 300, ECHO, &slow(secs(60))).await;
    eventually("the calls are in flight", async || in_flight().await == 302.0).await;
    drop(rude);
    eventually("the calls are dropped", async || in_flight().await == 2.0).await;
    demo.process.signal(SIGCONT);
    bystander.assert_unharmed().await;
}

#[tokio::test]
async fn a_caller_that_does_not_read_holds_up_the_backend_and_nobody_else() {
    let (weft, backend, mut bystander) = start("").await;
    let lazy = RawCaller::connect(weft.gateway).await;
    let mut unread = soon(lazy.send(REPEAT, &[], &flood()).await).await.unwrap().into_body();
    let sent = standstill(|| backend.sent() >> 10).await << 10;
    assert!(sent < 4 << 20, "the backend could send {sent} bytes");
    bystander.assert_unharmed().await;

    let mut read = 0;
    while read < 2 * sent {
        let length = soon(unread.data()).await.unwrap().unwrap().len();
        unread.flow_control().release_capacity(length).unwrap();
        read += length;
    }
}

#[tokio::test]
async fn many_unread_streams_of_tiny_messages_harm_nobody() {
    let (weft, backend, mut bystander) = start("").await;
    let lazy = RawCaller::connect(weft.gateway).await;
    let _unread = send_many(&lazy, 8, REPEAT, &RepeatRequest { message: "x".repeat(100), ..flood() }).await;
    standstill(|| backend.sent() >> 10).await;
    bystander.assert_unharmed().await;
    assert_eq!(backend.in_flight(), 10);
}

#[tokio::test]
async fn a_caller_that_grants_a_huge_window_and_never_reads_its_socket_ties_up_little() {
    let (weft, backend, mut bystander) = start("").await;
    let relay = Relay::to(weft.gateway).await;
    let mut settings = h2::client::Builder::new();
    settings.initial_window_size(1 << 30).initial_connection_window_size(1 << 30);
    let deaf = RawCaller::over(connect(relay.address).await, &settings).await;
    let _unread = soon(deaf.send(REPEAT, &[], &flood()).await).await.unwrap();
    relay.pause();

    // The kernel's buffers take most of it.
    let sent = standstill(|| backend.sent() >> 10).await << 10;
    assert!(sent < 64 << 20, "the backend could send {sent} bytes");
    assert!(weft.metric("weft_gateway_buffered_bytes").await < 2e6);
    bystander.assert_unharmed().await;
}

#[tokio::test]
async fn an_upload_that_fills_the_backends_window_holds_up_only_its_sender() {
    let (weft, _backend, mut bystander) = start("").await;
    let (pushy, uploaded) = (RawCaller::connect(weft.gateway).await, Arc::new(AtomicUsize::new(0)));
    let mut unread = Vec::new();
    for _ in 0..3 {
        let ((response, upload), uploaded) = (pushy.open(CHAT, &[]).await, uploaded.clone());
        let message = framed(&ChatRequest { message: flood().message });
        tokio::spawn(keep_sending(upload, message, move |bytes| _ = uploaded.fetch_add(bytes, Relaxed)));
        unread.push(response);
    }
    let uploaded = standstill(|| uploaded.load(Relaxed)).await;
    assert!((1 << 20..16 << 20).contains(&uploaded), "the caller could send {uploaded} bytes");

    bystander.assert_unharmed().await;
    Bystander::arrive(&weft).await.assert_unharmed().await;
}

#[tokio::test]
async fn stalled_uploads_on_a_hundred_connections_do_not_hold_up_another_callers_call() {
    let mut backend = RawBackend::start().await;
    let (weft, mut stalled) = (Weft::up(&route_all_to(&[backend.address])).await, Vec::new());
    for _ in 0..100 {
        let pushy = RawCaller::connect(weft.gateway).await;
        let (response, mut upload) = pushy.open(CHAT, &[]).await;
        // More than the window of the backend, which does not read it.
        upload.send_data(vec![0; 70_000].into(), false).unwrap();
        stalled.push((pushy, response, upload, backend.next().await));
    }

    let other = RawCaller::over(connect_from(OTHER_ORIGIN, weft.gateway).await, &Default::default()).await;
    let _response = other.send(ECHO, &[], &hello()).await;
    let arrival = async { read_data(backend.next().await.0.body_mut()).await.unwrap() };
    assert_eq!(tokio::time::timeout(secs(3), arrival).await.expect("the message arrives"), framed(&hello()));
}

#[tokio::test]
async fn past_the_limit_on_buffered_bytes_the_connection_with_the_most_is_closed() {
    let (weft, backend, mut bystander) = start("limits: {buffered: 2MiB}").await;
    let greedy = RawCaller::connect(weft.gateway).await;
    let _unread = send_many(&greedy, 30, REPEAT, &flood()).await;
    greedy.closed().await;

    assert_eq!(weft.metric(r#"weft_gateway_over_limit_total{limit="buffered"}"#).await, 1.0);
    eventually("its calls are cancelled", async || backend.in_flight() == 2).await;
    eventually("its bytes are freed", async || weft.metric("weft_gateway_buffered_bytes").await < 1e5).await;
    bystander.assert_unharmed().await;
}

#[tokio::test]
async fn headers_too_large_for_the_backend_fail_only_their_own_call() {
    let (weft, _backend, mut bystander) = start("limits: {header_size: 256KiB}").await;
    let caller = RawCaller::connect(weft.gateway).await;
    for size in [20_000, 200_000] {
        let reply = caller.call(ECHO, &[("padding", &"~".repeat(size))], &hello()).await;
        assert!(reply.http_status == 431 || reply.status().code() != Code::Ok, "{reply:?}");
        bystander.assert_unharmed().await;
    }
}
