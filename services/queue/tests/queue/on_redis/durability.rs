//! A Redis that could lose a job, is closed to Weft, or is full.

use crate::support::*;

fn advice(changes: &str) -> String {
    format!(
        "this Redis could lose a job that it has acknowledged: set {changes} on each server, \
         or accept the risk with `durability: relaxed` under `queue`"
    )
}

async fn assert_works(q: &Caller) {
    assert_eq!(q.finish(&[q.hold(q.job("a")).await]).await, NONE);
}

async fn assert_needs_relaxed(url: &str, cause: &str) {
    let place = Place::at(url);
    assert_eq!(place.refusal().await, format!("queue.store: {cause}"));
    assert_works(&place.open_with("durability: relaxed").await).await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/check servers"]
async fn each_unsafe_setting_is_named_and_needs_relaxed() {
    for (config, changes) in [
        ("maxmemory-policy allkeys-lru", "`maxmemory-policy noeviction`"),
        ("appendonly no", "`appendonly yes`"),
        ("appendfsync everysec", "`appendfsync always`"),
        ("no-appendfsync-on-rewrite yes", "`no-appendfsync-on-rewrite no`"),
        ("appendonly no\nappendfsync no", "`appendonly yes`, `appendfsync always`"),
    ] {
        assert_needs_relaxed(&Servers::single(config).await.url, &advice(changes)).await;
    }
    assert_works(&Place::at(&Servers::single("maxmemory-policy volatile-lru").await.url).open().await).await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/check servers"]
async fn sentinel_needs_a_replicas_acknowledgement() {
    let servers = Servers::sentinel(1, "", "", 60_000).await;
    servers.nodes[0].run("CONFIG SET min-replicas-to-write 0");
    assert_needs_relaxed(&servers.url, &advice("`min-replicas-to-write 1`")).await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/check servers"]
async fn every_master_of_a_cluster_with_replicas_must_be_safe() {
    let servers = Servers::cluster(1, "").await;
    servers.nodes[1].run("CONFIG SET appendfsync no");
    servers.nodes[2].run("CONFIG SET min-replicas-to-write 0");
    assert_needs_relaxed(&servers.url, &advice("`appendfsync always`, `min-replicas-to-write 1`")).await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/check servers"]
async fn a_push_that_no_replica_acknowledges_fails() {
    let servers = Servers::sentinel(1, "", "", 60_000).await;
    let q = Place::at(&servers.url).open().await;
    assert_works(&q).await;
    // The master still counts it as a good replica.
    servers.nodes[1].run("CLIENT PAUSE 20000 WRITE");
    assert_eq!(error_kind(q.push_once(vec![q.wire_job("b")]).await), ErrorKind::StoreFailed);
    servers.nodes[1].run("CLIENT UNPAUSE");
    q.push(q.job("b")).await;
    assert_eq!(q.counts().await, [0, 1, 0, 0]);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/check servers"]
async fn a_setting_that_turns_unsafe_stops_pushes_until_it_is_mended() {
    let servers = Servers::single("").await;
    let q = Place::at(&servers.url).open().await;
    let push = async || q.push_once(vec![q.wire_job("a")]).await;
    push().await.unwrap();
    servers.nodes[0].run("CONFIG SET appendfsync everysec");
    eventually("pushes are refused", async || push().await.is_err()).await;
    assert_eq!(push().await.unwrap_err().message(), advice("`appendfsync always`"));
    assert_eq!(q.finish(&[q.take().await]).await, NONE);
    servers.nodes[0].run("CONFIG SET appendfsync always");
    eventually("pushes are accepted", async || push().await.is_ok()).await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/check servers"]
async fn a_redis_that_hides_its_settings_needs_relaxed() {
    let cause = "cannot tell whether this Redis could lose a job: allow CONFIG GET, \
        or accept the risk with `durability: relaxed` under `queue`";
    for config in ["rename-command CONFIG ''", "user default on nopass ~* &* +@all -config"] {
        assert_needs_relaxed(&Servers::single(config).await.url, cause).await;
    }
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/check servers"]
async fn passwords_are_sent_and_never_shown() {
    let single = Servers::single("requirepass p@ss\nuser weft on >own ~weft:v1:* &weft:v1:* +@all").await;
    let guard = "requirepass watch\nsentinel auth-pass main p@ss";
    let sentinel = Servers::sentinel(1, "requirepass p@ss\nmasterauth p@ss", guard, 60_000).await;
    let cluster = Servers::cluster(0, "requirepass p@ss").await;
    for (url, login) in [
        (single.url.clone(), ":p%40ss@"),
        (format!("{}/3", single.url), "weft:own@"),
        (format!("{}/2?sentinel_password=watch", sentinel.url), ":p%40ss@"),
        (cluster.url.clone(), ":p%40ss@"),
    ] {
        let with = |login: &str| Place::at(&url.replace("://", &format!("://{login}")));
        assert_works(&with(login).open().await).await;
        for message in [with("").refusal().await, with(":hunter2@").refusal().await] {
            assert!(message.starts_with("queue.store: ") && !message.contains("hunter2"), "{message}");
        }
    }
    assert!(single.nodes[0].ask::<String>("INFO keyspace").contains("db3:"));
    assert!(sentinel.nodes[0].ask::<String>("INFO keyspace").contains("db2:"));
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/check servers"]
async fn a_full_redis_fails_pushes_and_lets_its_jobs_be_done() {
    let servers = Servers::single("").await;
    let q = Place::at(&servers.url).open_eager().await;
    let pushed = q.push_numbered(100).await;
    servers.nodes[0].run("CONFIG SET maxmemory 1");
    let replacement = WireJob { replace: true, ..q.wire_job(&pushed[0]) };
    for job in [q.wire_job("new"), replacement, q.beside("new").wire_job("new")] {
        assert_eq!(error_kind(q.push_once(vec![job]).await), ErrorKind::OutOfCapacity);
    }
    let jobs = q.take_all(100).await;
    assert!(jobs.iter().all(|job| job.content == text(&job.id)));
    assert_eq!(q.extend(&jobs, None).await, NONE);
    assert_eq!(q.fail(&jobs, because("again")).await, NONE);
    let jobs = q.take_all(100).await;
    assert_eq!(sorted(ids(&jobs)), pushed);
    assert_eq!(q.finish(&jobs).await, NONE);
    assert_eq!(q.counts().await, [0; 4]);
    servers.nodes[0].run("CONFIG SET maxmemory 0");
    assert_works(&q).await;
}
