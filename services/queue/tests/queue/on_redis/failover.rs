//! A master is killed while jobs are pushed.

use std::{cell::RefCell, collections::BTreeSet};

use crate::support::*;

/// Pushes go on while the first node is killed, and a stream that was open before gets every job.
async fn loses_nothing(mut servers: Servers) {
    let place = Place::at(&servers.url);
    let (q, acknowledged) = (place.open_eager().await, RefCell::new(BTreeSet::new()));
    let mut consumer = q.consume(0).await;
    let pushing = async {
        for some in numbered(2000).chunks(20) {
            let job = |id: &String| WireJob { ttr: span(secs(5)), ..q.wire_job(id) };
            let push = async || q.push_once(some.iter().map(job).collect()).await.is_ok();
            eventually("a push is accepted", push).await;
            acknowledged.borrow_mut().extend(some.to_vec());
        }
    };
    let killing = async {
        eventually("some jobs are in", async || acknowledged.borrow().len() >= 200).await;
        servers.nodes[0].kill();
        assert!(acknowledged.borrow().len() < 2000);
    };
    tokio::join!(pushing, killing);
    assert_eq!(q.counts().await, [0, 2000, 0, 0]);
    assert_eq!(place.open().await.counts().await, [0, 2000, 0, 0], "for an engine that starts now");

    consumer.send(more(2000));
    let jobs = consumer.receive(2000).await;
    assert_eq!(sorted(ids(&jobs)), Vec::from_iter(acknowledged.take()));
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/check servers"]
async fn a_sentinel_failover_loses_no_acknowledged_job() {
    in_time(loses_nothing(Servers::sentinel(2, "", "", 1000).await)).await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/check servers"]
async fn a_cluster_failover_loses_no_acknowledged_job() {
    in_time(loses_nothing(Servers::cluster(2, "cluster-node-timeout 1500").await)).await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/check servers"]
async fn a_cluster_node_that_hangs_does_not_hold_up_the_others_buckets() {
    let servers = Servers::cluster(0, "").await;
    let q = Place::at(&servers.url).open().await;
    q.push_numbered(300).await;
    let mut consumer = q.consume(1).await;
    consumer.receive(1).await;
    servers.nodes[0].run("CLIENT PAUSE 120000 ALL");
    // One job a round: were the node asked in each, each would take a timeout.
    let one_by_one = async {
        for _ in 0..30 {
            consumer.send(more(1));
            assert_eq!(consumer.receive(1).await.len(), 1);
        }
    };
    tokio::time::timeout(secs(30), one_by_one).await.expect("the other buckets wait for the node");
}
