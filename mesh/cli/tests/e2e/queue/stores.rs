//! Where the mesh keeps jobs, and what it does when there is no room.

use std::{fs, process::Command};

use weft_client::{Mesh, queue::NewJob};
use weft_proto::queue::{self, PushRequest, new_job::Content};

use super::{counts, pop, servers::Server};
use crate::support::*;

#[tokio::test]
async fn a_fault_in_the_settings_is_named_with_its_place() {
    for (yaml, parts) in [
        ("{store: mongo}", ["queue.store", "mongo"]),
        ("{store: redis}", ["queue.store", "name the server"]),
        ("{durability: relaxed}", ["queue", "only with `store: redis`"]),
        ("{store: redis, redis: 'redis+sentinel://:hunter2@127.0.0.1:1'}", ["queue.redis", "/MASTER"]),
        ("{store: redis, redis: 'redis://127.0.0.1:1', buckets: 0}", ["queue.buckets", "from 1 to 256"]),
        ("{store: redis, redis: 'redis://127.0.0.1:1', buckets: 257}", ["queue.buckets", "from 1 to 256"]),
        ("{backoff: {kind: linear}}", ["queue.backoff", "one of delay, none"]),
        ("{backoff: {factor: 0}}", ["queue.backoff", "from 0.001 to 100"]),
        ("{backoff: {min: 2s, max: 1s}}", ["queue.backoff", "max is not less than min"]),
        ("{topics: {a/b: {backoff: {}}}}", ["queue.topics", "is not a name"]),
        ("{topics: {mail: {backoff: {time: 1s}}}}", ["queue.topics.mail.backoff", "another kind"]),
        ("{stor: redis}", ["queue", "stor"]),
    ] {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, format!("queue: {yaml}")).unwrap();
        let message = Process::spawn(weft_command(&["check"]).arg(file.path())).exit().await.failure();
        assert_has(&message, &parts);
        assert!(!message.contains("hunter2"), "{message}");
    }
}

#[tokio::test]
async fn a_redis_that_cannot_be_reached_stops_the_start() {
    let port = ClosedPort::at(ANY_PORT);
    let settings = format!("queue: {{store: redis, redis: 'redis://{}'}}", port.address());
    assert_has(&Setup::new(&settings).refusal().await, &["queue.store", "refused"]);
}

#[tokio::test]
async fn adding_redis_for_quotas_strands_no_job() {
    let (mut weft, port) = (Weft::up("").await, ClosedPort::at(ANY_PORT));
    weft.queue_command("push mail --id before").await.success();
    weft.rewrite(&format!("redis: redis://{}", port.address()));
    weft.restart().await;
    weft.queue_command("push mail --id after").await.success();
    let jobs = pop(&weft.client().queue(), "mail", 10, ms(0)).await.unwrap();
    assert_eq!(Vec::from_iter(jobs.iter().map(|job| &job.id)), ["before", "after"]);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/check servers"]
async fn jobs_move_to_redis_only_once_the_database_has_none() {
    let (mut weft, redis) = (Weft::up("").await, Server::redis().await);
    let on_redis = format!("redis: {}\nqueue: {{store: redis}}", redis.url);
    weft.queue_command("push mail --id old --delay 1h").await.success();
    weft.rewrite(&on_redis);
    weft.kill();
    let mut refused = Process::spawn(weft_command(&["up"]).current_dir(weft.data().parent().unwrap()));
    assert_has(&refused.exit().await.failure(), &["queue.store: the database still has jobs, as in mail"]);

    weft.rewrite("");
    weft.restart().await;
    weft.queue_command("cancel mail old").await.success();
    weft.rewrite(&on_redis);
    weft.restart().await;
    weft.queue_command("push mail").await.success();
    assert_eq!(counts(&Weft::up(&on_redis).await.client().queue(), "mail").await.unwrap(), [0, 1, 0, 0]);
}

/// A limit on the size of files stands in for the disk, since mounting a small one needs privileges.
#[tokio::test]
async fn a_disk_that_takes_no_more_fails_the_push_and_keeps_the_accepted_jobs() {
    let mut weft = Weft::up("").await;
    // The file now has its ports.
    weft.rewrite("");
    weft.kill();
    let mut limited = Command::new("/bin/sh");
    limited.args(["-c", "trap '' XFSZ; ulimit -f 4096; exec \"$0\" up", env!("CARGO_BIN_EXE_weft")]);
    let mut process = Process::spawn(limited.env_clear().current_dir(weft.data().parent().unwrap()));
    process.prints("Try:").await;

    let (queue, body) = (Mesh::at(weft.mesh.to_string()).build().unwrap().queue(), "x".repeat(100_000));
    let job = queue::NewJob {
        topic: "mail".into(),
        content: Some(Content::Body(body.clone())),
        ..Default::default()
    };
    let mut accepted = Vec::new();
    let failure = loop {
        match queue.service().push(PushRequest { jobs: vec![job.clone()] }).await {
            Ok(reply) => accepted.push(reply.into_inner().jobs.remove(0).id),
            failure => break failure,
        }
        assert!(accepted.len() < 100, "the limit does not hold");
    };
    assert_eq!(error_kind(failure), ErrorKind::StoreFailed);
    assert!(accepted.len() >= 10);
    assert_eq!(counts(&queue, "mail").await.unwrap(), [0, accepted.len() as u32, 0, 0]);

    process.kill();
    weft.restart().await;
    queue.push(NewJob::text("other", "there is room again")).await.unwrap();
    for id in accepted {
        let job = pop(&queue, "mail", 1, ms(0)).await.unwrap().remove(0);
        assert!(job.id == id && job.content == Some(queue::job::Content::Body(body.clone())));
    }
}
