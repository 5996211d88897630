//! Keys, buckets and scripts.

use crate::{pushing::one_in_each_state, support::*};

#[tokio::test]
#[ignore = "needs Redis: run scripts/check servers"]
async fn a_topic_is_spread_over_a_cluster_under_one_prefix_and_leaves_no_keys() {
    let servers = Servers::cluster(0, "").await;
    let mut q = Place::at(&servers.url).open().await;
    // The name decides the slots.
    q.topic = "orders".to_owned();
    let keys = |node: &Node| node.ask::<Vec<String>>("KEYS *");
    let held = one_in_each_state(&q).await;
    q.push_numbered(200).await;
    for keys in servers.nodes.iter().map(keys) {
        assert!(keys.iter().any(|key| key.ends_with("}:waiting")), "{keys:?}");
        assert!(keys.iter().all(|key| key.starts_with("weft:v1:queue:")), "{keys:?}");
    }
    q.finish(&[q.take_all(201).await, vec![held]].concat()).await;
    for id in ["dead", "delayed"] {
        q.cancel(id, false).await.unwrap();
    }
    assert_eq!(Vec::from_iter(servers.nodes.iter().flat_map(keys)), ["weft:v1:queue:topics"]);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/check servers"]
async fn any_node_of_a_cluster_is_refused_as_a_single_server() {
    for node in &Servers::cluster(0, "").await.nodes {
        let message = Place::at(&format!("redis://127.0.0.1:{}", node.port)).refusal().await;
        assert_eq!(message, "queue.store: this Redis is a node of a Cluster: write redis+cluster://");
    }
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/check servers"]
async fn a_topic_keeps_its_number_of_buckets() {
    let servers = Servers::single("").await;
    let place = Place::at(&servers.url);
    let pushed = place.open_with("buckets: 3").await.push_numbered(20).await;
    let q = place.open_with("buckets: 256").await;
    assert_eq!(q.push_all(pushed.iter().map(|id| q.job(id))).await, [PushOutcome::Duplicate; 20]);
    let new = q.beside("new");
    new.push_numbered(20).await;
    assert_eq!((q.stats().await.buckets, new.stats().await.buckets), (3, 256));
    assert_eq!(sorted(ids(&new.pop(100).await)), pushed);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/check servers"]
async fn flushed_scripts_are_sent_again() {
    let sentinel = Servers::sentinel(1, "", "", 60_000).await;
    for (servers, masters) in
        [(Servers::single("").await, 1), (sentinel, 1), (Servers::cluster(0, "").await, 3)]
    {
        let q = Place::at(&servers.url).open().await;
        for _ in 0..2 {
            let pushed = q.push_numbered(50).await;
            let jobs = q.pop(100).await;
            assert_eq!(sorted(ids(&jobs)), pushed);
            assert_eq!(q.finish(&jobs).await, NONE);
            assert_eq!(q.counts().await, [0; 4]);
            servers.nodes[..masters].iter().for_each(|node| node.run("SCRIPT FLUSH"));
        }
    }
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/check servers"]
async fn a_job_that_was_not_announced_is_found_despite_a_backlog_in_another_bucket() {
    let servers = Servers::single("user default on nopass ~* &* +@all -publish").await;
    let place = Place::at(&servers.url);
    let (q, other) = (place.open_with("buckets: 2").await, place.open().await);
    let in_bucket =
        |bucket| numbered(100).into_iter().filter(move |id| crc32fast::hash(id.as_bytes()) % 2 == bucket);
    let (lone, mut consumer) = (in_bucket(1).next().unwrap(), q.consume(1).await);
    q.push(q.job(&in_bucket(0).next().unwrap())).await;
    consumer.receive(1).await;
    assert_eq!(q.pop(1).await, []);
    other.push(other.job(&lone)).await;
    eventually("the lone job comes", async || {
        q.push_all(in_bucket(0).map(|id| q.job(&id).replace())).await;
        consumer.send(more(1));
        consumer.receive(1).await[0].id == lone
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/check servers"]
async fn a_waiting_consumer_asks_only_about_once_a_second() {
    let servers = Servers::single("").await;
    let q = Place::at(&servers.url).open().await;
    let paused = q.beside("paused");
    q.hold(q.job("held")).await;
    paused.pause().await;
    q.push_all([q.job("later").delay(HOUR), paused.job("ready")]).await;
    servers.nodes[0].run("CONFIG RESETSTAT");
    let (one, two) = tokio::join!(q.try_pop(1, ms(1500)), paused.try_pop(1, ms(1500)));
    assert_eq!([one.unwrap(), two.unwrap()], [[], []]);
    let stats: String = servers.nodes[0].ask("INFO commandstats");
    let calls = stats.split_once("cmdstat_evalsha:calls=").unwrap().1.split_once(',').unwrap().0;
    assert!(calls.parse::<u32>().unwrap() <= 10, "{calls} scripts");
}
