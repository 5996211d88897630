//! Callers leave a replica that is of no use.

use std::sync::{Arc, Mutex};

use tokio::{io::copy_bidirectional, net::TcpStream};
use weft_proto::queue::ConsumeRequest;

use super::{addresses, gateway_of, relayed_pair, watches_at};
use crate::support::*;

/// Sooner than a watch's own limit on silence would notice.
const FAILOVER: Duration = secs(12);

async fn reaches_soon(gateway: &Weft, version: &str) {
    within(FAILOVER, "the gateway follows the other replica", async || {
        call(gateway.gateway, ECHO).await.is_ok_and(|reply| reply.version == version)
    })
    .await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run scripts/check servers"]
async fn a_frozen_replica_is_left_and_costs_no_registration() {
    let [(mut one, _first), (mut two, _second)] = relayed_pair().await;
    let mesh = addresses(&[&one, &two]);
    let (gateway, backend) = (gateway_of(&mesh).await, Backend::start("a"));
    if watches_at(&one).await == 0.0 {
        std::mem::swap(&mut one, &mut two);
    }
    let lease = secs(4).try_into().ok();
    let holders = (0..8).map(async |id| {
        let client = weft_client::Mesh::at(&mesh).build().unwrap();
        client.register(Instance { lease, ..unchecked("live", &id.to_string()) }.into()).await.unwrap()
    });
    let holders = futures_util::future::join_all(holders).await;
    two.register(Instance { lease, ..unchecked("dead", "1") }).await;

    one.process.signal(SIGSTOP);
    two.register(exposed("echo", backend.address)).await;
    reaches_soon(&gateway, "a").await;
    assert_has(&two.run(&["services", "--mesh", &mesh]).await.success(), &["echo"]);
    eventually("the dead one is removed", async || two.instances("dead").await.is_empty()).await;
    assert_eq!(
        two.instances("live").await,
        Vec::from_iter(holders.iter().map(|held| held.instance().clone()))
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run scripts/check servers"]
async fn behind_one_address_a_stale_replica_is_left_for_a_fresh_one() {
    let [(one, first), (two, _second)] = relayed_pair().await;
    let target = Arc::new(Mutex::new(one.mesh));
    let own = target.clone();
    let balancer = TcpServer::start(move |mut near| {
        let target = *own.lock().unwrap();
        async move { copy_bidirectional(&mut near, &mut TcpStream::connect(target).await?).await }
    })
    .await;
    let (gateway, backend) = (gateway_of(&balancer.address.to_string()).await, Backend::start("a"));
    assert_eq!((watches_at(&one).await, watches_at(&two).await), (1.0, 0.0));

    *target.lock().unwrap() = two.mesh;
    first.pause();
    two.register(exposed("echo", backend.address)).await;
    reaches(gateway.gateway, "a").await;
    assert_eq!(watches_at(&two).await, 1.0);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run scripts/check servers"]
async fn a_watcher_does_not_go_back_to_what_a_stale_replica_has() {
    let [(one, first), (mut two, _second)] = relayed_pair().await;
    let (old, new) = (Backend::start("old"), Backend::start("new"));
    let lease = one.expose("echo", &old).await;
    first.pause();
    eventually("it is stale", async || one.metric("weft_stale").await == 1.0).await;
    let gateway = gateway_of(&addresses(&[&one, &two])).await;
    two.deregister(&lease).await;
    two.register(exposed("echo", new.address)).await;
    reaches(gateway.gateway, "new").await;

    two.kill();
    eventually("the gateway has tried the stale one", async || watches_at(&one).await >= 2.0).await;
    assert_eq!(spread(gateway.gateway, 10).await["new"], 10);
}

async fn a_workers_stream_ends_on_a_replica_that_was_left(freezes: bool) {
    let mut pair = relayed_pair().await;
    let queue = weft_client::Mesh::at(addresses(&[&pair[0].0, &pair[1].0])).build().unwrap().queue();
    // It asks for no job, so the replica has no reason to end it.
    let first = ConsumeRequest { topic: "mail".into(), ..ConsumeRequest::default() };
    let requests = tokio_stream::StreamExt::chain(tokio_stream::once(first), tokio_stream::pending());
    let mut stream = queue.service().consume(requests).await.unwrap().into_inner();
    let streams = r#"weft_mesh_requests_total{path="/weft.queue.v1.DelayQueueService/Consume",code="ok"}"#;
    if pair[0].0.metric(streams).await == 0.0 {
        pair.reverse();
    }
    let (replica, relay) = &mut pair[0];
    assert_eq!(replica.metric(streams).await, 1.0);

    relay.pause();
    eventually("calls go to the other replica", async || {
        tokio::time::timeout(secs(1), queue.cancel("mail", "none")).await.is_ok_and(|reply| reply.is_ok())
    })
    .await;
    if freezes {
        replica.process.signal(SIGSTOP);
    }
    let end = tokio::time::timeout(FAILOVER, stream.message()).await.expect("the stream hangs");
    assert_has(end.unwrap_err().message(), &["left a replica"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run scripts/check servers"]
async fn a_worker_leaves_a_replica_that_stays_stale() {
    a_workers_stream_ends_on_a_replica_that_was_left(false).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run scripts/check servers"]
async fn a_worker_leaves_a_stale_replica_that_freezes() {
    a_workers_stream_ends_on_a_replica_that_was_left(true).await;
}
