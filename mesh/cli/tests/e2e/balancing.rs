//! Which instance gets a call.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use futures_util::future::join_all;
use h2::Reason;
use tokio::io::AsyncReadExt;

use crate::{
    support::{frames::Frame, *},
    unstable::{PLACE, shop},
};

async fn two_instances() -> (Weft, Backend, Backend) {
    let (good, bad) = (Backend::start("good"), Backend::start("bad"));
    (Weft::up(&route_all_to(&[good.address, bad.address])).await, good, bad)
}

#[tokio::test]
async fn calls_on_one_connection_are_shared_out_by_weight() {
    let (light, heavy, weft) = (Backend::start("light"), Backend::start("heavy"), Weft::up("").await);
    weft.expose("echo", &light).await;
    weft.register(Instance { weight: 4, ..exposed("echo", heavy.address) }).await;
    reaches(weft.gateway, "heavy").await;
    // 80 are expected, give or take 8.
    let counts = spread(weft.gateway, 400).await;
    assert!((40..=125).contains(&counts["light"]), "{counts:?}");
}

#[tokio::test]
async fn the_callers_zone_is_preferred_for_as_long_as_it_has_an_instance() {
    let (near, far, weft) = (Backend::start("near"), Backend::start("far"), Weft::up("zone: west").await);
    weft.register(Instance { zone: "east".into(), ..exposed("echo", far.address) }).await;
    reaches(weft.gateway, "far").await;
    weft.register(Instance { zone: "west".into(), ..exposed("echo", near.address) }).await;
    reaches(weft.gateway, "near").await;
    assert_eq!(spread(weft.gateway, 40).await["near"], 40);

    near.stop().await;
    assert_eq!(spread(weft.gateway, 40).await["far"], 40);
}

#[tokio::test]
async fn a_call_goes_to_the_instance_with_the_least_load() {
    let (busy, idle, weft) = (Backend::start("busy"), Backend::start("idle"), Weft::up("").await);
    weft.expose("echo", &busy).await;
    let mut echo = echo_client(weft.gateway);
    let _streams = [Chat::open(&mut echo).await, Chat::open(&mut echo).await, Chat::open(&mut echo).await];
    weft.expose("echo", &idle).await;
    assert_eq!(spread(weft.gateway, 40).await["idle"], 40);
}

#[tokio::test]
async fn an_instance_out_of_service_gets_no_new_calls_and_keeps_its_streams() {
    let (resting, working, weft) = (Backend::start("resting"), Backend::start("working"), Weft::up("").await);
    weft.expose("echo", &resting).await;
    let mut chat = Chat::open(&mut echo_client(weft.gateway)).await;
    weft.run(&["services", "disable", "echo", &resting.address.to_string()]).await.success();
    eventually("it gets no calls", async || call(weft.gateway, ECHO).await.is_err()).await;
    weft.expose("echo", &working).await;
    chat.assert_alive().await;
    chat.finish().await;
    assert_eq!(spread(weft.gateway, 20).await["working"], 20);
}

#[tokio::test]
async fn a_call_whose_connection_is_refused_goes_to_another_instance() {
    let (closed, good) = (ClosedPort::at(ANY_PORT), Backend::start("good"));
    let weft = Weft::up(&route_all_to(&[closed.address(), good.address])).await;
    assert_eq!(spread(weft.gateway, 40).await["good"], 40);
    weft.process.logs("cannot connect").await;
}

#[tokio::test]
async fn a_refused_stream_goes_to_another_instance_with_all_that_was_sent() {
    let (mut refusing, good) = (RawBackend::start().await, Backend::start("good"));
    let weft = Weft::up(&route_all_to(&[refusing.address, good.address])).await;
    let (mut echo, mut refused) = (echo_client(weft.gateway), 0);
    let refuse = async {
        loop {
            let (mut request, mut respond) = refusing.next().await;
            request.body_mut().data().await;
            respond.send_reset(Reason::REFUSED_STREAM);
            refused += 1;
        }
    };
    let calls = async {
        for _ in 0..30 {
            let requests = vec![CollectRequest { message: "x".repeat(10_000) }; 10];
            let total = echo.collect(tokio_stream::iter(requests)).await.unwrap().into_inner();
            assert_eq!(total, CollectResponse { messages: 10, bytes: 100_000 });
        }
    };
    tokio::select! { () = refuse => {}, () = calls => {} }
    assert!(refused > 0);
    assert_eq!(good.calls(), 30);
}

#[tokio::test]
async fn a_call_beyond_a_goaway_goes_to_another_instance() {
    let (good, turned_away) = (Backend::start("good"), Arc::new(AtomicUsize::new(0)));
    let count = turned_away.clone();
    let leaving = TcpServer::start(move |mut socket| {
        let count = count.clone();
        async move {
            socket.read_exact(&mut [0; frames::PREFACE.len()]).await.ok()?;
            Frame::settings().write(&mut socket).await?;
            while let Some(frame) = Frame::read(&mut socket).await {
                if frame.kind == frames::DATA {
                    count.fetch_add(usize::from(frame.payload == framed(&hello())), Relaxed);
                    // No stream was processed, and there is no error.
                    Frame { kind: frames::GOAWAY, payload: vec![0; 8], ..Frame::default() }
                        .write(&mut socket)
                        .await?;
                }
            }
            Some(())
        }
    })
    .await;
    let weft = Weft::up(&route_all_to(&[leaving.address, good.address])).await;
    assert_eq!(spread(weft.gateway, 40).await["good"], 40);
    assert!(turned_away.load(Relaxed) > 0);
}

#[tokio::test]
async fn a_call_that_a_backend_has_seen_is_not_sent_again() {
    let (one, other) = (shop("one"), shop("other"));
    let weft = Weft::up(&route_all_to(&[one.address, other.address])).await;
    one.set(Mood::Fail(Code::Unavailable));
    other.set(Mood::Fail(Code::Unavailable));
    assert_eq!(call(weft.gateway, PLACE).await.unwrap_err().message(), "told to fail");
    assert_eq!(one.calls() + other.calls(), 1);
}

#[tokio::test]
async fn a_failing_instance_is_ejected_for_a_time() {
    let (weft, _good, bad) = two_instances().await;
    let mut echo = echo_client(weft.gateway);
    bad.set(Mood::Fail(Code::Internal));
    for _ in 0..100 {
        let _ = echo.echo(hello()).await;
    }
    assert!((1..=7).contains(&bad.calls()), "it got {} calls", bad.calls());

    bad.set(Mood::Answer);
    reaches(weft.gateway, "bad").await;
}

#[tokio::test]
async fn failures_in_trailers_eject_an_instance_too() {
    let (mut bad, good) = (RawBackend::start().await, Backend::start("good"));
    let weft = Weft::up(&route_all_to(&[bad.address, good.address])).await;
    let mut echo = echo_client(weft.gateway);
    let fail = async {
        loop {
            let mut reply = bad.next().await.1.send_response(grpc_head(&[]), false).unwrap();
            reply.send_trailers(header_map(&[("grpc-status", "14")])).unwrap();
        }
    };
    let calls = async {
        for _ in 0..100 {
            let _ = echo.echo(hello()).await;
        }
    };
    tokio::select! { () = fail => {}, () = calls => {} }
    assert!((93..100).contains(&good.calls()), "the good one got {} calls", good.calls());
}

#[tokio::test]
async fn callers_errors_eject_nobody() {
    let (weft, _good, strict) = two_instances().await;
    let mut echo = echo_client(weft.gateway);
    strict.set(Mood::Fail(Code::InvalidArgument));
    for _ in 0..100 {
        let _ = echo.echo(hello()).await;
    }
    assert!(strict.calls() > 20, "it got {} calls", strict.calls());
}

#[tokio::test]
async fn a_hanging_instance_is_ejected_though_its_callers_give_up_first() {
    let (weft, _good, hanging) = two_instances().await;
    let (caller, mut in_a_row) = (RawCaller::connect(weft.gateway).await, 0);
    hanging.set(Mood::Hang);
    eventually("30 calls in a row succeed", async || {
        let reply = caller.call(ECHO, &[("grpc-timeout", "300m")], &hello()).await;
        in_a_row = if reply.status().code() == Code::Ok { in_a_row + 1 } else { 0 };
        in_a_row == 30
    })
    .await;
    weft.process.logs("it does not answer").await;
    assert_has(&weft.process.log(), &[&hanging.address.to_string()]);
}

#[tokio::test]
async fn when_all_instances_fail_calls_still_reach_them() {
    let (weft, one, other) = two_instances().await;
    let mut echo = echo_client(weft.gateway);
    one.set(Mood::Fail(Code::Internal));
    other.set(Mood::Fail(Code::Internal));
    for _ in 0..40 {
        assert_eq!(echo.echo(hello()).await.unwrap_err().message(), "told to fail");
    }
    one.set(Mood::Answer);
    other.set(Mood::Answer);
    assert_eq!(spread(weft.gateway, 10).await.values().sum::<usize>(), 10);
}

#[tokio::test]
async fn a_backends_stream_limit_neither_fails_nor_blocks_calls() {
    let backend = Script { max_streams: Some(4), ..Script::new("a") }.start();
    let weft = Weft::up(&route_all_to(&[backend.address])).await;
    let echo = echo_client(weft.gateway);
    let mut chats = join_all((0..20).map(async |_| Chat::open(&mut echo.clone()).await)).await;
    for reply in join_all((0..100).map(async |_| echo.clone().echo(slow(ms(20))).await)).await {
        reply.unwrap();
    }
    join_all(chats.iter_mut().map(Chat::assert_alive)).await;
}
