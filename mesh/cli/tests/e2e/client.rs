//! `weft-client`, as an application uses it.

use std::collections::BTreeSet;

use tokio::{net::TcpListener, sync::oneshot, task::JoinHandle};
use weft_client::{Channel, Mesh, Registration};
use weft_proto::demo::echo_service_client::EchoServiceClient;

use crate::support::*;

#[allow(dead_code, reason = "its `main` is not called")]
#[path = "../../../../examples/rust/client.rs"]
mod example;

/// An exposed instance of `echo` under [`Mesh::serve`].
pub struct Served {
    stop: oneshot::Sender<()>,
    task: JoinHandle<Result<(), weft_client::Error>>,
}

impl Served {
    pub async fn start(mesh: &Mesh, version: &str) -> Self {
        let (mesh, router, (stop, stopped)) =
            (mesh.clone(), Script::new(version).router(), oneshot::channel());
        let registration = Registration::new("echo").version(version).expose();
        let listener = TcpListener::bind(ANY_PORT).await.unwrap();
        let shutdown = async { _ = stopped.await };
        Self {
            stop,
            task: tokio::spawn(async move { mesh.serve(registration, router, listener, shutdown).await }),
        }
    }

    pub async fn stop(self) {
        drop(self.stop);
        soon(self.task).await.unwrap().unwrap();
    }
}

fn by_name(mesh: &Mesh) -> EchoServiceClient<Channel> {
    EchoServiceClient::new(mesh.channel("Echo").unwrap())
}

async fn answered_by(echo: &mut EchoServiceClient<Channel>, versions: &[&str]) {
    eventually(&format!("exactly {versions:?} answer"), async || {
        let mut seen = BTreeSet::new();
        for _ in 0..30 {
            seen.insert(echo.echo(hello()).await.map(|reply| reply.into_inner().version).unwrap_or_default());
        }
        seen.iter().eq(versions)
    })
    .await;
}

#[tokio::test]
async fn a_channel_follows_instances_as_they_join_and_leave() {
    let (a, b, weft) = (Backend::start("a"), Backend::start("b"), Weft::guarded().await);
    let mut echo = by_name(&weft.client());
    assert_eq!(error_kind(soon(echo.echo(hello())).await), ErrorKind::NoInstance);

    let first = weft.register(instance("echo", a.address)).await;
    answered_by(&mut echo, &["a"]).await;
    weft.register(instance("echo", b.address)).await;
    answered_by(&mut echo, &["a", "b"]).await;
    weft.deregister(&first).await;
    answered_by(&mut echo, &["b"]).await;
}

#[tokio::test]
async fn a_new_channel_takes_all_four_kinds_of_call_at_once() {
    let (backend, weft) = (Backend::start("a"), Weft::up("").await);
    weft.join(instance("echo", backend.address)).await;
    let mut echo = by_name(&weft.client());
    assert_eq!(soon(echo.echo(hello())).await.unwrap().into_inner().message, "hello");

    let replies = soon(echo.repeat(RepeatRequest { count: 100, ..flood() })).await.unwrap().into_inner();
    let replies: Vec<_> = soon(futures_util::TryStreamExt::try_collect(replies)).await.unwrap();
    assert_eq!(replies.len(), 100);

    let requests = tokio_stream::iter(vec![CollectRequest { message: flood().message }; 100]);
    assert_eq!(soon(echo.collect(requests)).await.unwrap().into_inner().bytes, 100 * (16 << 10));
    Chat::open(&mut echo).await.finish().await;
}

#[tokio::test]
async fn a_channel_keeps_deadlines_and_passes_cancellation_on() {
    let (backend, weft) = (Backend::start("a"), Weft::up("").await);
    weft.join(instance("echo", backend.address)).await;
    let mut echo = by_name(&weft.client());
    let mut request = tonic::Request::new(slow(secs(60)));
    request.set_timeout(ms(100));
    assert_eq!(error_kind(soon(echo.echo(request)).await), ErrorKind::TimedOut);

    drop(soon(echo.repeat(trickle())).await.unwrap());
    eventually("the backend's calls end", async || backend.in_flight() == 0).await;
}

#[tokio::test]
async fn a_channel_goes_on_while_the_mesh_is_down_and_catches_up_afterwards() {
    let (a, b, c) = (Backend::start("a"), Backend::start("b"), Backend::start("c"));
    let mut weft = Weft::up("").await;
    weft.register(instance("echo", a.address)).await;
    weft.register(instance("echo", b.address)).await;
    let mut echo = by_name(&weft.client());
    answered_by(&mut echo, &["a", "b"]).await;

    weft.kill();
    a.stop().await;
    for _ in 0..30 {
        assert_eq!(soon(echo.echo(hello())).await.unwrap().into_inner().version, "b");
    }
    weft.restart().await;
    weft.register(instance("echo", c.address)).await;
    answered_by(&mut echo, &["b", "c"]).await;
}

#[tokio::test]
async fn a_channel_prefers_its_own_zone() {
    let (near, far, weft) = (Backend::start("near"), Backend::start("far"), Weft::up("").await);
    weft.join(Instance { zone: "west".into(), ..instance("echo", near.address) }).await;
    weft.join(Instance { zone: "east".into(), ..instance("echo", far.address) }).await;
    answered_by(&mut by_name(&Mesh::at(weft.mesh.to_string()).zone("west").build().unwrap()), &["near"])
        .await;
    assert_eq!(far.calls(), 0);
}

#[tokio::test]
async fn a_channel_says_why_it_cannot_resolve() {
    let mut weft = Weft::guarded().await;
    let tokenless = Mesh::at(weft.mesh.to_string()).build().unwrap();
    assert_eq!(error_kind(soon(by_name(&tokenless).echo(hello())).await), ErrorKind::Unauthenticated);

    weft.kill();
    let status = soon(by_name(&weft.client()).echo(hello())).await.unwrap_err();
    assert_eq!(status.code(), Code::Unavailable);
    assert_has(status.message(), &["cannot resolve echo"]);
}

#[tokio::test]
async fn serve_registers_and_on_shutdown_deregisters_and_lets_calls_end() {
    let weft = Weft::guarded().await;
    let served = Served::start(&weft.client(), "v7").await;
    reaches(weft.gateway, "v7").await;
    assert_eq!(weft.instances("echo").await[0].version, "v7");
    let mut chat = Chat::open(&mut by_name(&weft.client())).await;

    let address = weft.instances("echo").await.remove(0).address;
    tokio::join!(served.stop(), async {
        eventually("it stops taking calls", async || call(address.parse().unwrap(), ECHO).await.is_err())
            .await;
        assert_eq!(weft.instances("echo").await, []);
        chat.assert_alive().await;
        chat.finish().await;
    });
}

#[tokio::test]
async fn serve_fails_if_the_registration_is_refused() {
    let weft = Weft::guarded().await;
    let served = Served::start(&Mesh::at(weft.mesh.to_string()).build().unwrap(), "a").await;
    assert!(matches!(soon(served.task).await.unwrap(), Err(weft_client::Error::Refused(_))));
}

#[tokio::test]
async fn the_example_greets_and_leaves_nothing_registered() {
    let weft = Weft::up("").await;
    assert_eq!(soon(example::greet(&weft.client())).await.unwrap(), "Hello, mesh!");
    assert_eq!(weft.instances("greeter").await, []);
}
