//! Bulkheads in the gateway.

use futures_util::{StreamExt, stream::FuturesUnordered};

use crate::{support::*, unstable::*};

/// Takes a place, until the result is dropped.
async fn hold(rig: &Rig) -> h2::client::ResponseFuture {
    rig.backend.will(&[Act::Hang, Act::Answer]);
    let held = rig.caller.send(GET, &[], &hello()).await;
    rig.backend.sees_calls(1).await;
    held
}

#[tokio::test]
async fn a_full_bulkhead_refuses_until_a_stream_ends() {
    let backend = Backend::start("a");
    let weft = Weft::up(&shop_route(backend.address, "bulkhead: {max_concurrent: 2}")).await;
    let mut echo = echo_client(weft.gateway);
    let (first, _second) = (Chat::open(&mut echo).await, Chat::open(&mut echo).await);
    for _ in 0..5 {
        let refused = call(weft.gateway, ECHO).await;
        assert_eq!(refused.as_ref().unwrap_err().code(), Code::ResourceExhausted);
        assert_eq!(error_kind(refused), ErrorKind::OutOfCapacity);
    }
    assert_eq!(backend.calls(), 2);
    first.finish().await;
    assert_eq!(spread(weft.gateway, 20).await["a"], 20);
}

#[tokio::test]
async fn as_many_calls_wait_as_the_queue_holds() {
    let rig = Rig::start("bulkhead: {max_concurrent: 1, max_queued: 2}").await;
    let held = hold(&rig).await;
    let mut calls = FuturesUnordered::from_iter((0..3).map(|_| ask(&rig.caller, GET)));
    assert_eq!(calls.next().await.unwrap(), "OutOfCapacity");
    assert_eq!(rig.backend.calls(), 1);
    drop(held);
    assert_eq!(calls.collect::<Vec<_>>().await, ["Ok", "Ok"]);
}

#[tokio::test]
async fn a_call_whose_time_runs_out_leaves_the_queue() {
    let rig = Rig::start("bulkhead: {max_concurrent: 1, max_queued: 1}").await;
    let _held = hold(&rig).await;
    for _ in 0..3 {
        let reply = rig.caller.call(GET, &[("grpc-timeout", "50m")], &hello()).await;
        assert_eq!(ending(&reply.status()), "TimedOut");
    }
    assert_eq!(rig.backend.calls(), 1);
}

#[tokio::test]
async fn every_ending_gives_the_place_back() {
    let rig = Rig::start("timeout: 700ms, bulkhead: {max_concurrent: 1}").await;
    let reset = Act::Reset(h2::Reason::INTERNAL_ERROR);
    for act in [DOWN, Act::FailLate(Code::Internal), reset, Act::Hang, Act::Stall] {
        assert_ne!(rig.play(&[act]).await.0, "Ok");
        assert_eq!(rig.play(&[Act::Answer]).await.0, "Ok", "after {act:?}");
    }
}

#[tokio::test]
async fn a_reload_that_widens_it_lets_waiting_calls_in() {
    let mut rig = Rig::start("bulkhead: {max_concurrent: 1, max_queued: 1}").await;
    let (_held, caller) = (hold(&rig).await, RawCaller::connect(rig.weft.gateway).await);
    let mut calls = FuturesUnordered::from_iter((0..2).map(|_| ask(&caller, GET)));
    assert_eq!(calls.next().await.unwrap(), "OutOfCapacity");
    rig.reload("bulkhead: {max_concurrent: 2}").await;
    assert_eq!(calls.next().await.unwrap(), "Ok");

    let _second = hold(&rig).await;
    rig.expect(GET, 1, "OutOfCapacity").await;
}

#[tokio::test]
async fn a_reload_that_narrows_it_counts_the_calls_in_flight_and_ends_none() {
    let backend = Backend::start("a");
    let mut weft = Weft::up(&shop_route(backend.address, "bulkhead: {max_concurrent: 3}")).await;
    let mut echo = echo_client(weft.gateway);
    let chats = [Chat::open(&mut echo).await, Chat::open(&mut echo).await];
    reload(&mut weft, &shop_route(backend.address, "bulkhead: {max_concurrent: 1}")).await;
    for mut chat in chats {
        assert_eq!(error_kind(echo.echo(hello()).await), ErrorKind::OutOfCapacity);
        chat.assert_alive().await;
        chat.finish().await;
    }
    echo.echo(hello()).await.unwrap();
}

#[tokio::test]
async fn a_slow_service_fills_only_its_own() {
    let (slow, quick) = (Unstable::start().await, Unstable::start().await);
    let weft = Weft::up(
        "gateway:
  workers: 1
  defaults: {bulkhead: {max_concurrent: 4}}
  routes:
    - {name: quick, match: /a.Quick/*, to: quick}
    - {name: slow, match: /a.Slow/Get, to: slow}
    - {name: also-slow, match: /a.Slow/List, to: slow}
    - {name: own, match: /a.Slow/Own, to: slow, bulkhead: {max_concurrent: 1}}",
    )
    .await;
    weft.register(slow.instance("slow")).await;
    weft.register(quick.instance("quick")).await;
    let caller = RawCaller::connect(weft.gateway).await;
    comes_to(&caller, "/a.Quick/Get", "Ok").await;

    slow.will(&[Act::Hang, Act::Hang, Act::Hang, Act::Hang, Act::Answer]);
    let request = hello();
    let _held =
        futures_util::future::join_all((0..4).map(|_| caller.send("/a.Slow/Get", &[], &request))).await;
    slow.sees_calls(4).await;
    for _ in 0..10 {
        assert_eq!(ask(&caller, "/a.Slow/List").await, "OutOfCapacity");
        assert_eq!(ask(&caller, "/a.Quick/Get").await, "Ok");
        assert_eq!(ask(&caller, "/a.Slow/Own").await, "Ok");
    }
}
