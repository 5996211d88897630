//! `weft-client` obeys the policy under `services.NAME`.

use tonic::{Request, client::Grpc};
use tonic_prost::ProstCodec;
use weft_client::Channel;
use weft_proto::demo::echo_service_client::EchoServiceClient;

use crate::{support::*, unstable::*};

fn policy(keys: &str) -> String {
    format!("services: {{shop: {{{keys}}}}}")
}

/// A mesh where `shop` has this policy and this instance, and a channel to it.
async fn mesh(keys: &str, instance: Instance) -> (Weft, Channel) {
    let weft = Weft::up(&policy(keys)).await;
    weft.join(instance).await;
    let channel = weft.client().channel("shop").unwrap();
    (weft, channel)
}

/// The [`ending`] of one call.
async fn send(channel: &Channel, path: &str) -> String {
    let (mut grpc, codec) = (Grpc::new(channel.clone()), ProstCodec::<_, EchoResponse>::default());
    grpc.ready().await.unwrap();
    let result = soon(grpc.unary(Request::new(hello()), path.parse().unwrap(), codec)).await;
    result.map_or_else(|status| ending(&status), |_| "Ok".into())
}

#[tokio::test]
async fn a_timeout_holds_from_the_first_call_and_is_passed_on() {
    let backend = Unstable::start().await;
    let (_weft, channel) = mesh("timeout: 1s", backend.instance("shop")).await;
    backend.will(&[Act::Hang]);
    assert_eq!(send(&channel, GET).await, "TimedOut");
    assert!(backend.arrivals()[0].headers.contains_key("grpc-timeout"));
    backend.sees_cancellations(1).await;
}

#[tokio::test]
async fn a_breaker_opens_for_one_method_by_its_trailers_and_closes_again() {
    let backend = Unstable::start().await;
    let (_weft, channel) = mesh("breaker: {min_calls: 2, open_for: 1s}", backend.instance("shop")).await;
    backend.will(&[Act::FailLate(Code::DataLoss), Act::FailLate(Code::DataLoss), Act::Answer]);
    for expected in ["DataLoss", "DataLoss", "BreakerOpen"] {
        assert_eq!(send(&channel, GET).await, expected);
    }
    assert_eq!(send(&channel, PLACE).await, "Ok");
    eventually("it closes", async || send(&channel, GET).await == "Ok").await;
}

#[tokio::test]
async fn a_forced_breaker_reaches_old_and_new_channels_and_expires() {
    let backend = Unstable::start().await;
    let (weft, channel) = mesh("", backend.instance("shop")).await;
    assert_eq!(send(&channel, GET).await, "Ok");
    weft.run(&["breakers", "open", "shop", "--for", "2s"]).await.success();
    assert_eq!(send(&weft.client().channel("shop").unwrap(), GET).await, "BreakerOpen");
    eventually("it opens", async || send(&channel, GET).await == "BreakerOpen").await;
    eventually("it closes", async || send(&channel, GET).await == "Ok").await;
}

#[tokio::test]
async fn a_bulkhead_bounds_calls_and_a_reload_resizes_it() {
    let backend = Backend::start("a");
    let (mut weft, channel) = mesh("bulkhead: {max_concurrent: 1}", instance("shop", backend.address)).await;
    let mut echo = EchoServiceClient::new(channel.clone());
    let _first = Chat::open(&mut echo).await;
    assert_eq!(send(&channel, ECHO).await, "OutOfCapacity");

    weft.rewrite(&policy("bulkhead: {max_concurrent: 2}"));
    eventually("there is room", async || send(&channel, ECHO).await == "Ok").await;
    let _second = Chat::open(&mut echo).await;
    assert_eq!(send(&channel, ECHO).await, "OutOfCapacity");
}

#[tokio::test]
async fn a_written_retry_holds_until_the_policy_is_removed() {
    let backend = Unstable::start().await;
    let keys = "retry: {idempotent: true, attempts: 4, codes: [aborted]}";
    let (mut weft, channel) = mesh(keys, backend.instance("shop")).await;
    let attempts = async || {
        backend.will(&[Act::Fail(Code::Aborted)]);
        assert_eq!(send(&channel, PLACE).await, "Aborted");
        backend.calls()
    };
    assert_eq!(attempts().await, 4);
    weft.rewrite("");
    eventually("it is tried once", async || attempts().await == 1).await;
}

#[tokio::test]
async fn without_a_policy_it_learns_which_methods_are_idempotent() {
    let backend = shop("a");
    let (_weft, channel) = mesh("", instance("shop", backend.address)).await;
    backend.set(Mood::Fail(Code::Unavailable));
    let attempts = async |path: &str| {
        let before = backend.calls();
        assert_eq!(send(&channel, path).await, "Unavailable");
        backend.calls() - before
    };
    eventually("it is retried", async || attempts(GET).await == 3).await;
    assert_eq!(attempts(PLACE).await, 1);
}

#[tokio::test]
async fn a_split_and_a_pin_choose_the_version() {
    let (old, new) = (Backend::start("v1"), Backend::start("v2"));
    let weft = Weft::up(&policy("split: {v1: 100, v2: 0}, pin_header: x-version")).await;
    for backend in [&old, &new] {
        weft.join(Instance { version: backend.version().into(), ..instance("shop", backend.address) }).await;
    }
    let mut echo = EchoServiceClient::new(weft.client().channel("shop").unwrap());
    for _ in 0..10 {
        assert_eq!(soon(echo.echo(hello())).await.unwrap().into_inner().version, "v1");
        let mut pinned = Request::new(hello());
        pinned.metadata_mut().insert("x-version", "v2".parse().unwrap());
        assert_eq!(soon(echo.echo(pinned)).await.unwrap().into_inner().version, "v2");
    }
}

#[tokio::test]
async fn the_policy_holds_while_the_mesh_is_down() {
    let backend = Unstable::start().await;
    let (mut weft, channel) = mesh("retry: {idempotent: true}", backend.instance("shop")).await;
    assert_eq!(send(&channel, PLACE).await, "Ok");
    weft.kill();
    for _ in 0..5 {
        backend.will(&[DOWN, DOWN, Act::Answer]);
        assert_eq!(send(&channel, PLACE).await, "Ok");
    }
}
