//! Stopping `weft up`.

use tokio::net::TcpStream;

use crate::support::*;

#[tokio::test]
async fn sigterm_fails_readiness_serves_on_and_then_drains() {
    let backend = Backend::start("a");
    let mut weft = Weft::up(&(route_all_to(&[backend.address]) + "shutdown: {delay: 1500ms}")).await;
    let mut chat = Chat::open(&mut echo_client(weft.gateway)).await;

    let signalled = Instant::now();
    weft.process.signal(SIGTERM);
    eventually("readiness fails", async || http_get(weft.gateway, "/readyz", &[]).await.status() == 503)
        .await;
    assert!(!is_serving(weft.gateway).await);
    assert_eq!(http_get(weft.admin, "/readyz", &[]).await.status(), 503);
    assert_eq!(http_get(weft.admin, "/healthz", &[]).await.status(), 200);
    call(weft.gateway, ECHO).await.unwrap();

    eventually("the port closes", async || TcpStream::connect(weft.gateway).await.is_err()).await;
    assert!(signalled.elapsed() >= ms(1500));
    chat.assert_alive().await;
    chat.finish().await;
    weft.process.exit().await.success();
}

#[tokio::test]
async fn it_exits_by_the_deadline_despite_an_endless_stream_and_a_silent_socket() {
    let backend = Backend::start("a");
    let mut weft = Weft::up(&(route_all_to(&[backend.address]) + "shutdown: {deadline: 1s}")).await;
    let _silent = (connect(weft.gateway).await, connect(weft.mesh).await);
    let _endless = echo_client(weft.gateway).repeat(trickle()).await.unwrap();

    let signalled = Instant::now();
    weft.process.signal(SIGTERM);
    let output = weft.process.exit().await;
    assert!((secs(1)..secs(3)).contains(&signalled.elapsed()), "{:?}", signalled.elapsed());
    assert_has(&output.stderr, &["shutdown.deadline has passed"]);
    output.success();
}

#[tokio::test]
async fn watches_and_silent_sockets_do_not_hold_up_a_stop() {
    let mut weft = Setup::new("shutdown: {deadline: 1h}").args(&["--demo"]).start().await;
    let _silent = connect(weft.gateway).await;
    let mut watch =
        weft.discovery().watch(WatchRequest { service: "none".into() }).await.unwrap().into_inner();
    assert!(soon(watch.message()).await.unwrap().unwrap().snapshot);

    weft.process.signal(SIGTERM);
    assert_eq!(error_kind(soon(watch.message()).await), ErrorKind::NotReady);
    weft.process.exit().await.success();
}

#[tokio::test]
async fn ctrl_c_does_not_wait_for_a_load_balancer() {
    let mut weft = Weft::up("shutdown: {delay: 1h, deadline: 2h}").await;
    weft.process.signal(SIGINT);
    weft.process.exit().await.success();
}
