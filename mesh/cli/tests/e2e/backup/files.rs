//! The file: pipes, bad ones, and one that an earlier release wrote.

use std::{collections::BTreeSet, fs, path::Path, process::Stdio};

use sqlx::{Connection, SqliteConnection, sqlite::SqliteConnectOptions};
use weft_proto::queue::{JobState, job::Content};

use super::support::*;

#[tokio::test]
async fn a_backup_is_piped_into_a_restore() {
    let shelf = Shelf::new().await;
    let (source, target) = (Source::filled(shelf.mesh("").await).await, shelf.mesh("").await);
    let mut backup =
        source.weft.command(&["backup", "-"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let restore = target.command(&["restore", "-"]).stdin(backup.stdout.take().unwrap()).output().unwrap();
    let backup = backup.wait_with_output().unwrap();
    assert!(backup.status.success() && restore.status.success(), "{backup:?} {restore:?}");
    for summary in [backup.stderr, restore.stdout] {
        assert_has(&String::from_utf8(summary).unwrap(), SUMMARY);
    }
    source.assert_is_in(&target).await;
}

#[tokio::test]
async fn a_bad_file_is_named_for_what_it_is_and_changes_nothing() {
    let shelf = Shelf::new().await;
    let (source, target) = (Source::filled(shelf.mesh("").await).await, shelf.mesh("").await);
    // So that the damage is many blocks behind the first parts.
    let noise = Vec::from_iter(std::iter::repeat_with(|| fastrand::u8(..)).take(300_000));
    source.weft.client().queue().push(NewJob::bytes("noise", noise)).await.unwrap();
    shelf.back_up(&source.weft).await;
    let good = fs::read(&shelf.backup).unwrap();
    let changed = |index: usize| {
        let mut bytes = good.clone();
        bytes[index] ^= 2;
        bytes
    };
    for (bytes, cause) in [
        (Vec::new(), "it is empty"),
        (b"listen: {mesh: 127.0.0.1:7400}".to_vec(), "not a backup"),
        (good[..good.len() / 2].to_vec(), "cut short"),
        (good[..good.len() - 1].to_vec(), "cut short"),
        (changed(good.len() - 100_000), "damaged"),
        ([&good[..], b"\n"].concat(), "something follows its end"),
        (changed(15), "format 3, which needs a newer weft"),
    ] {
        fs::write(&shelf.backup, bytes).unwrap();
        assert_has(
            &shelf.restore(&target, &[]).await.failure(),
            &["nothing was restored", "mesh.backup", cause],
        );
    }
    fs::remove_file(&shelf.backup).unwrap();
    assert_has(&shelf.restore(&target, &[]).await.failure(), &["mesh.backup", "No such file"]);
    target.assert_empty().await;
}

#[tokio::test]
async fn a_place_that_takes_no_file_fails_the_backup() {
    let (shelf, weft) = (Shelf::new().await, Weft::up("").await);
    for (place, cause) in [("", "not a plain file"), ("missing/mesh.backup", "cannot write")] {
        assert_has(&weft.run(&["backup", &shelf.folder.name(place)]).await.failure(), &[cause]);
    }
    assert_eq!(shelf.files(), [""; 0]);
}

#[tokio::test]
async fn a_newer_schema_is_refused_before_any_part_changes() {
    let shelf = Shelf::new().await;
    let (source, target) = (Source::filled(shelf.mesh("").await).await, shelf.mesh("").await);
    source.weft.sql("INSERT INTO weft_migrations VALUES ('user', 1000, 0)").await;
    shelf.back_up(&source.weft).await;
    assert_has(&shelf.restore(&target, &[]).await.failure(), &["part `users`", "upgrade the mesh first"]);
    target.assert_empty().await;
}

#[tokio::test]
async fn every_table_is_either_in_a_backup_or_left_out_on_purpose() {
    let saved = "weft_records config_versions users user_logins user_keys queue_topics queue_jobs";
    let left_out = "weft_migrations weft_ledgers weft_log discovery_clock discovery_leases config_last_good \
        config_watchers discovery_replicas user_guesses user_setup user_changes admin_events";
    let (weft, mut tables) = (Weft::up("").await, BTreeSet::<String>::new());
    for entry in fs::read_dir(weft.data()).unwrap() {
        let file = entry.unwrap().path();
        if file.extension().is_some_and(|extension| extension == "db") {
            let options = SqliteConnectOptions::new().filename(file);
            let mut connection = SqliteConnection::connect_with(&options).await.unwrap();
            let names =
                sqlx::query_scalar::<_, String>("SELECT name FROM sqlite_schema WHERE type = 'table'");
            tables.extend(names.fetch_all(&mut connection).await.unwrap());
        }
    }
    assert_eq!(tables, saved.split(' ').chain(left_out.split(' ')).map(String::from).collect());
}

/// Never make this file again: every later release must restore it as it is.
#[tokio::test]
async fn a_backup_of_format_1_is_restored() {
    let (folder, weft) =
        (Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/e2e/backup/format-1"), Weft::guarded().await);
    weft.take_keys(&folder.join("keys.json"));
    let summary = weft.run(&["restore", folder.join("mesh.backup").to_str().unwrap()]).await.success();
    assert_has(&summary, &["1 document, 2 versions", "1 user, 1 login", "2 topics, 3 jobs"]);

    let token = fs::read_to_string(folder.join("orders.token")).unwrap().trim().to_owned();
    Caller { mesh: weft.mesh, token: Some(token) }.gets("orders", "a=2 secret=hunter2").await;
    assert_eq!(weft.ok("config show orders.yml --version 1").await, "a: 1\n");
    assert_eq!(weft.visitor().log_in("alice").await.get("").await.unwrap().mail, MAIL);
    assert_eq!(columns(&weft.ok(&format!("users list --mail {MAIL}")).await, &[0]), ["alice"]);
    assert_eq!(columns(&weft.ok("breakers").await, &[0]), ["payments"]);

    let (dead, later) = (weft.job("mail", "dead").await, weft.job("mail", "later").await);
    assert_eq!((dead.state(), dead.attempt, dead.reason.is_empty()), (JobState::Dead, 1, false));
    assert_eq!(later.due_time.unwrap().to_string(), "2035-01-02T03:04:05Z");
    assert_eq!((later.content, later.retries), (Some(Content::Body("hello".into())), 9));
    assert_eq!(pop(&weft.client().queue(), "paused", 1, ms(0)).await.unwrap(), []);
    assert_eq!(counts(&weft.client().queue(), "paused").await.unwrap(), [0, 1, 0, 0]);
}
