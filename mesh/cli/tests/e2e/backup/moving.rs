//! From each store to each other.

use std::{fs, os::unix::fs::PermissionsExt};

use super::support::*;
use crate::config::support::Repository;

#[tokio::test]
async fn sqlite_moves_to_sqlite_and_lasts_through_a_restart() {
    let shelf = Shelf::new().await;
    let (source, mut target) = (Source::filled(shelf.mesh("").await).await, shelf.mesh("").await);
    let backup = source.weft.run(&["backup", &shelf.backup]).await;
    assert_has(&backup.stderr, &["Backing up users...\n", "Backing up queue: done in"]);
    assert_has(&backup.success(), SUMMARY);
    assert_eq!(fs::metadata(&shelf.backup).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(shelf.files(), ["mesh.backup"]);

    let restore = shelf.restore(&target, &[]).await;
    assert_has(&restore.stderr, &["Checking the backup: done in", "Restoring tokens: done in"]);
    assert_lacks(&restore.stderr, &["\r", "\x1b"]);
    assert_has(&restore.success(), SUMMARY);
    source.assert_is_in(&target).await;
    target.restart().await;
    source.assert_works_in(&target).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL and Redis: run scripts/check servers"]
async fn sqlite_moves_to_two_running_replicas_that_keep_nothing_stale() {
    let (shelf, database, backend) = (Shelf::new().await, Postgres::create().await, Backend::start("a"));
    let (source, redis) = (Source::filled(shelf.mesh("").await).await, Server::redis().await);
    shelf.back_up(&source.weft).await;
    let settings =
        format!("{}redis: {}\n{}", database.settings(), redis.url, route_to(&backend, "auth: user"));
    let (one, other) = tokio::join!(shelf.mesh(&settings), shelf.mesh(&settings));

    // The other replica has used an index key, filled the filter, cached a login and has a watcher.
    other.visitor().register(with_contacts("mallory")).await.unwrap();
    let mallory = other.visitor().log_in("mallory").await;
    assert_has(&mallory.seen_as().await.unwrap(), &["mallory"]);
    other.config().publish("orders.yml", "a: 0").await;
    let mut watch = other.config().watch("orders", "a=0").await;
    let by_filter = other.metric(BY_FILTER).await;
    eventually("the filter answers", async || {
        other.visitor().is_free("alice").await.unwrap() && other.metric(BY_FILTER).await > by_filter
    })
    .await;

    assert_has(&shelf.restore(&one, &["--replace"]).await.success(), SUMMARY);
    assert!(!other.visitor().is_free("alice").await.unwrap());
    assert_eq!(watch.next().await, "a=2 secret=hunter2");
    within(secs(10), "the gateway drops the login", async || mallory.seen_as().await.is_err()).await;
    assert_has(&source.alice.via(other.gateway).seen_as().await.unwrap(), &["alice"]);
    assert!(other.visitor().is_free("mallory").await.unwrap());
    source.assert_is_in(&one).await;
    source.assert_works_in(&other).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run scripts/check servers"]
async fn postgres_moves_to_sqlite() {
    let (shelf, database) = (Shelf::new().await, Postgres::create().await);
    let (source, target) =
        (Source::filled(shelf.mesh(&database.settings()).await).await, shelf.mesh("").await);
    assert_has(&shelf.back_up(&source.weft).await, SUMMARY);
    shelf.restore(&target, &[]).await.success();
    source.assert_works_in(&target).await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/check servers"]
async fn jobs_move_to_redis_between_numbers_of_buckets_and_back() {
    let (shelf, (first, second)) = (Shelf::new().await, tokio::join!(Server::redis(), Server::redis()));
    let source = Source::filled(shelf.mesh("").await).await;
    shelf.back_up(&source.weft).await;
    for settings in [jobs_in(&first, 4), jobs_in(&second, 3), String::new()] {
        let target = shelf.mesh(&settings).await;
        target.ok("queue push mail --id stranger").await;
        shelf.restore(&target, &["--replace"]).await.success();
        assert_has(&shelf.back_up(&target).await, SUMMARY);
        source.assert_works_in(&target).await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run scripts/check servers"]
async fn roles_in_separate_processes_are_found_among_the_addresses() {
    let (shelf, database) = (Shelf::new().await, Postgres::create().await);
    shelf.back_up(&Source::filled(shelf.mesh("").await).await.weft).await;
    let start = |roles| Setup::new(&shelf.settings(&database.settings())).args(&["--only", roles]).start();
    let mut wefts = join_all(["discovery,admin", "config,user", "queue"].map(start)).await;
    let addresses = Vec::from_iter(wefts.iter().map(|weft| weft.mesh.to_string())).join(",");
    let (restore, back_up) =
        (["restore", &shelf.backup, "--mesh", &addresses], ["backup", &shelf.backup, "--mesh", &addresses]);
    assert_has(&wefts[0].run(&restore).await.success(), SUMMARY);
    assert_has(&wefts[0].run(&back_up).await.success(), SUMMARY);
    wefts[2].kill();
    assert_has(&wefts[0].run(&back_up).await.failure(), &["no backup was made", "role `queue`"]);
}

#[tokio::test]
async fn a_pin_moves_and_a_watcher_follows_it() {
    let (shelf, repository) = (Shelf::new().await, Repository::with(&[("orders.yml", "a: 1")]));
    repository.commit("later", &[("orders.yml", "a: 2")]);
    let (source, target) =
        (shelf.mesh(&repository.settings()).await, shelf.mesh(&repository.settings()).await);
    for weft in [&source, &target] {
        weft.config().gets("orders", "a=2").await;
    }
    source.ok("config rollback orders").await;
    assert_has(&shelf.back_up(&source).await, &["1 pin"]);
    let mut watch = target.config().watch("orders", "a=2").await;
    shelf.restore(&target, &[]).await.success();
    assert_eq!(watch.next().await, "a=1");
}

#[tokio::test]
async fn a_role_that_does_not_run_fails_the_backup_unless_its_part_is_left_out() {
    let shelf = Shelf::new().await;
    let weft = Setup::new("").args(&["--only", "discovery,config,user,admin"]).start().await;
    fs::write(&shelf.backup, "the last backup").unwrap();
    assert_has(
        &weft.run(&["backup", &shelf.backup]).await.failure(),
        &["no backup was made", "role `queue`"],
    );
    assert_eq!(shelf.folder.read("mesh.backup"), "the last backup");
    assert_eq!(shelf.files(), ["mesh.backup"]);

    let summary = weft.run(&["backup", &shelf.backup, "--only", "config,users"]).await.success();
    assert_has(&summary, &["queue      left out", "0 users"]);
    assert_has(&shelf.restore(&weft, &["--only", "queue"]).await.failure(), &["has no part `queue`"]);
    assert_has(&shelf.restore(&weft, &[]).await.success(), &["queue      left as it was"]);

    let whole = Weft::up("").await;
    whole.config().publish("orders.yml", "a: 1").await;
    shelf.back_up(&whole).await;
    assert_has(&shelf.restore(&weft, &[]).await.failure(), &["nothing was restored", "role `queue`"]);
    assert_lacks(&weft.ok("config list").await, &["orders"]);
    shelf.restore(&weft, &["--only", "config"]).await.success();
    assert_eq!(weft.config().get("orders").await, "a=1");
}
