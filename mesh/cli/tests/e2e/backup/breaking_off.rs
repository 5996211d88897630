//! Work that stops half-way.

use futures_util::stream;
use weft_proto::backup::{
    ExportRequest, ImportRequest, Piece, config_backup_service_client::ConfigBackupServiceClient, piece::Kind,
};

use super::support::*;

async fn exported_config(weft: &Weft) -> Vec<Piece> {
    let mut client = ConfigBackupServiceClient::new(with_token(weft.mesh, weft.token()));
    let (mut replies, mut pieces) = (client.export(ExportRequest {}).await.unwrap().into_inner(), Vec::new());
    while let Some(reply) = soon(replies.message()).await.unwrap() {
        pieces.extend(reply.piece);
    }
    pieces
}

async fn import_config(weft: &Weft, pieces: Vec<Piece>, replace: bool) -> Result<(), Status> {
    let requests = pieces.into_iter().map(move |piece| ImportRequest { piece: Some(piece), replace });
    let mut client = ConfigBackupServiceClient::new(with_token(weft.mesh, weft.token()));
    client.import(stream::iter(requests)).await.map(drop)
}

async fn a_part_that_fails_changes_nothing(target: Weft) {
    let source = Weft::up("").await;
    source.config().publish("orders.yml", "a: 1").await;
    target.config().publish("orders.yml", "a: 0").await;
    let good = exported_config(&source).await;
    let spoiled = |spoil: fn(&mut Kind)| {
        let mut pieces = good.clone();
        pieces.iter_mut().flat_map(|piece| &mut piece.kind).for_each(spoil);
        pieces
    };
    let bad_record = spoiled(|kind| {
        if let Kind::Records(batch) = kind {
            batch.records[0].value = vec![255];
        }
    });
    let other_table = spoiled(|kind| {
        if let Kind::Rows(batch) = kind {
            batch.table = "config_watchers".into();
        }
    });
    for (pieces, cause) in [
        (good[..good.len() - 1].to_vec(), "ends before its tail"),
        (good[1..].to_vec(), "starts with its head"),
        ([&good[..1], &good[2..]].concat(), "entries are missing"),
        (bad_record, "a record is damaged"),
        (other_table, "is not known"),
    ] {
        assert_has(&refusal(import_config(&target, pieces, true).await, ErrorKind::BadRequest), &[cause]);
        assert_eq!(target.ok("config show orders.yml").await, "a: 0");
    }
    assert_has(
        &refusal(import_config(&target, good.clone(), false).await, ErrorKind::Conflict),
        &["1 document"],
    );
    assert_eq!(target.config().publish("orders.yml", "a: 9").await, 2);
    import_config(&target, good, true).await.unwrap();
    assert_eq!(target.config().get("orders").await, "a=1");
}

#[tokio::test]
async fn a_part_that_fails_changes_nothing_in_sqlite() {
    a_part_that_fails_changes_nothing(Weft::up("").await).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run scripts/check servers"]
async fn a_part_that_fails_changes_nothing_in_postgres() {
    a_part_that_fails_changes_nothing(Weft::up(&Postgres::create().await.settings()).await).await;
}

#[tokio::test]
async fn a_restore_that_broke_off_says_where_and_runs_again() {
    let shelf = Shelf::new().await;
    let (source, target) = (Source::filled(shelf.mesh("").await).await, shelf.mesh("").await);
    shelf.back_up(&source.weft).await;
    target.visitor().join("mallory").await;
    target
        .sql("CREATE TRIGGER fault BEFORE INSERT ON user_logins BEGIN SELECT RAISE(FAIL, 'a fault'); END")
        .await;
    let failure = shelf.restore(&target, &["--replace"]).await.failure();
    assert_has(&failure, &["broke off in the part `users`, after discovery, config", "C0100"]);
    target.process.logs("a fault").await;
    assert_eq!(columns(&target.ok("users list").await, &[0]), ["mallory"]);

    target.sql("DROP TRIGGER fault").await;
    shelf.restore(&target, &["--replace"]).await.success();
    source.assert_works_in(&target).await;
}

#[tokio::test]
async fn a_backup_that_is_stopped_leaves_no_file() {
    let (shelf, mut weft) = (Shelf::new().await, Weft::up("").await);
    weft.process.signal(SIGSTOP);
    let mut backup = weft.spawn(&["backup", &shelf.backup]);
    backup.logs("Backing up discovery").await;
    assert_eq!(shelf.files().len(), 1);
    backup.signal(SIGINT);
    assert_has(&backup.exit().await.failure(), &["no backup was made"]);
    assert_eq!(shelf.files(), [""; 0]);
}
