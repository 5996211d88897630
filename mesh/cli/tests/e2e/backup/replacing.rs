//! What a restore refuses, and what it does to a mesh that is in use.

use sqlx::{Connection, SqliteConnection, sqlite::SqliteConnectOptions};

use super::support::*;
use crate::watch;

async fn run_as(weft: &Weft, token: &str, arguments: &[&str]) -> Output {
    Process::spawn(weft.command(arguments).env("WEFT_TOKEN", token)).exit().await
}

#[tokio::test]
async fn a_mesh_with_anything_to_lose_is_refused_before_any_part_changes() {
    let shelf = Shelf::new().await;
    let source = Source::filled(shelf.mesh("").await).await;
    shelf.back_up(&source.weft).await;
    shelf.folder.write("own.yml", "c: 1");
    let publish = format!("config publish {}", shelf.folder.name("own.yml"));
    for (command, count) in [
        ("tokens create own", "1 token"),
        ("queue push own", "1 job"),
        ("users create own", "1 user"),
        (&publish, "1 document"),
    ] {
        let target = shelf.mesh("").await;
        target.ok(command).await;
        let before = target.lists().await;
        assert_has(
            &shelf.restore(&target, &[]).await.failure(),
            &["nothing was restored", count, "--replace"],
        );
        assert_eq!(target.lists().await, before);
        shelf.restore(&target, &["--replace"]).await.success();
        source.assert_is_in(&target).await;
        assert_eq!(counts(&target.client().queue(), "own").await.unwrap(), [0; 4]);
    }
}

#[tokio::test]
async fn a_mesh_goes_back_to_its_own_backup_while_it_runs() {
    let (shelf, backend) = (Shelf::new().await, Backend::start("a"));
    let source = Source::filled(shelf.mesh(&route_to(&backend, "auth: user")).await).await;
    let (weft, queue) = (&source.weft, source.weft.client().queue());
    shelf.back_up(weft).await;

    let (mallory, spy) = (weft.visitor().join("mallory").await, weft.caller("spy", "admin").await);
    assert_has(&mallory.seen_as().await.unwrap(), &["mallory"]);
    weft.config().publish("orders.yml", "a: 3").await;
    let newer = weft.register(unchecked("orders", "2")).await;
    for command in
        ["services enable orders 1", "services disable orders 2", "queue pause mail", "users delete alice"]
    {
        weft.ok(command).await;
    }
    queue.push(NewJob::text("mail", "newer")).await.unwrap();
    let (mut config, mut registry) =
        (weft.config().watch("orders", "a=3").await, watch::open(weft, "").await);
    let epoch = watch::next(&mut registry).await.epoch;

    shelf.restore(weft, &["--replace"]).await.success();
    assert_eq!(config.next().await, "a=2 secret=hunter2");
    let snapshot = watch::next(&mut registry).await;
    assert!(snapshot.snapshot && snapshot.epoch != epoch, "{snapshot:?}");
    let statuses = Vec::from_iter(weft.instances("orders").await.iter().map(Instance::status));
    assert_eq!(statuses, [InstanceStatus::OutOfService, InstanceStatus::Serving]);
    within(secs(10), "the gateway drops the login", async || mallory.seen_as().await.is_err()).await;
    assert_eq!(error_kind(spy.try_get("orders").await), ErrorKind::Unauthenticated);
    weft.deregister(&newer).await;
    source.assert_works_in(weft).await;
}

#[tokio::test]
async fn instances_and_policies_stay_with_their_mesh() {
    let shelf = Shelf::new().await;
    let source = shelf.mesh("services: {theirs: {timeout: 7s}}").await;
    let target = shelf.mesh("services: {ours: {timeout: 3s}}").await;
    source.register(unchecked("theirs", "1")).await;
    let lease = target.register(unchecked("ours", "1")).await;
    let before = watch::next(&mut watch::open(&target, "").await).await.changes;
    assert_eq!(before.len(), 2, "{before:?}");
    shelf.back_up(&source).await;
    shelf.restore(&target, &[]).await.success();
    assert_eq!(watch::next(&mut watch::open(&target, "").await).await.changes, before);
    target.discovery().renew(lease.renewal()).await.unwrap();
}

#[tokio::test]
async fn a_namespace_keeps_the_service_that_it_holds_and_others_are_added() {
    let (shelf, (source, target)) = (Shelf::new().await, tokio::join!(Weft::up(""), Weft::up("")));
    let connect = async |weft: &Weft| {
        let file = SqliteConnectOptions::new().filename(weft.data().join("discovery.db"));
        SqliteConnection::connect_with(&file).await.unwrap()
    };
    // A record whose text is one letter, as a cluster's Services would have left it.
    for (weft, service, namespace) in
        [(&source, "both", "s"), (&source, "theirs", "s"), (&target, "both", "t"), (&target, "ours", "t")]
    {
        let sql =
            "INSERT INTO weft_records VALUES ('discovery', 'namespaces ' || ?, CAST(x'1201' || ? AS BLOB))";
        sqlx::query(sql).bind(service).bind(namespace).execute(&mut connect(weft).await).await.unwrap();
    }
    shelf.back_up(&source).await;
    shelf.restore(&target, &[]).await.success();
    let sql = "SELECT key || ' ' || substr(value, 3) FROM weft_records ORDER BY key";
    let held: Vec<String> = sqlx::query_scalar(sql).fetch_all(&mut connect(&target).await).await.unwrap();
    assert_eq!(held, ["namespaces both t", "namespaces ours t", "namespaces theirs s"]);
}

#[tokio::test]
async fn a_consumer_that_waits_gets_a_restored_job() {
    let (shelf, (source, target)) = (Shelf::new().await, tokio::join!(Weft::up(""), Weft::up("")));
    source.ok("queue push mail --id restored").await;
    shelf.back_up(&source).await;
    let queue = target.client().queue();
    let (jobs, restore) = tokio::join!(pop(&queue, "mail", 1, PATIENCE), shelf.restore(&target, &[]));
    restore.success();
    assert_eq!(jobs.unwrap()[0].id, "restored");
}

#[tokio::test]
async fn the_callers_token_is_not_in_the_way_and_outlasts_the_restore() {
    let shelf = Shelf::new().await;
    let (source, target) = tokio::join!(shelf.mesh(""), shelf.mesh(""));
    let theirs = source.caller("ops", "admin").await.token.unwrap();
    let ours = target.caller("ops", "admin").await.token.unwrap();
    shelf.back_up(&source).await;
    assert_has(&shelf.restore(&target, &[]).await.failure(), &["1 token"]);

    let restored = run_as(&target, &ours, &["restore", &shelf.backup]).await.success();
    assert_has(&restored, &["It was kept, under the name ops-2"]);
    for token in [&ours, &theirs] {
        let list = run_as(&target, token, &["tokens", "list"]).await.success();
        assert_eq!(columns(&list, &[0]), ["ops", "ops-2", "root"]);
    }
    assert_lacks(
        &run_as(&target, &theirs, &["restore", &shelf.backup, "--replace"]).await.success(),
        &["was kept"],
    );
    assert_has(&run_as(&target, &ours, &["tokens", "list"]).await.failure(), &["A0300"]);
}

#[tokio::test]
async fn a_key_file_that_does_not_open_the_users_is_refused_until_it_is_swapped() {
    let shelf = Shelf::new().await;
    let (source, target) = (Source::filled(Weft::guarded().await).await, Weft::guarded().await);
    shelf.back_up(&source.weft).await;
    let refusal = shelf.restore(&target, &["--replace"]).await.failure();
    assert_has(&refusal, &["nothing was restored", "C0202", "the key file of the mesh that was backed up"]);
    target.assert_empty().await;

    target.take_keys(&source.weft.data().join("keys.json"));
    shelf.restore(&target, &[]).await.success();
    source.assert_works_in(&target).await;
}

#[tokio::test]
async fn only_an_admin_backs_up_or_restores() {
    let shelf = Shelf::new().await;
    let (weft, other) = (shelf.mesh("").await, shelf.folder.name("other.backup"));
    shelf.back_up(&weft).await;
    let mut refused =
        vec![(String::new(), "A0300"), (weft.visitor().join("alice").await.token().into(), "A0300")];
    for kind in ["gateway", "reader", "service"] {
        refused.push((weft.caller(kind, kind).await.token.unwrap(), "A0301"));
    }
    let before = weft.lists().await;
    for (token, code) in refused {
        assert_has(&run_as(&weft, &token, &["backup", &other]).await.failure(), &[code]);
        assert_has(&run_as(&weft, &token, &["restore", &shelf.backup, "--replace"]).await.failure(), &[code]);
    }
    assert_eq!((weft.lists().await, shelf.files()), (before, vec!["mesh.backup".to_owned()]));
}
