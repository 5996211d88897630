//! Plain SQL, which must mean the same in both dialects.

use std::time::{SystemTime, UNIX_EPOCH};

use weft_store::{Database, Migration, StoreError, for_rows};

use crate::{Place, number};

on_both!(
    work_that_fails_is_rolled_back,
    work_that_is_dropped_is_rolled_back,
    any_number_of_rows_goes_in_and_comes_back,
    the_clock_counts_milliseconds_since_1970,
);

const INSERT: &str = "INSERT INTO things (id) VALUES (1)";
const COUNT: &str = "SELECT COUNT(*) FROM things";

async fn open(place: &Place) -> Database {
    let create = Migration::compatible("CREATE TABLE things (id BIGINT, body BYTEA)");
    place.store.open("test", &[create]).await.unwrap()
}

async fn work_that_fails_is_rolled_back(place: Place) {
    let database = open(&place).await;
    let result = database.transact(async |connection| {
        sqlx::query(INSERT).execute(connection).await?;
        Err::<(), _>(StoreError::Busy)
    });
    assert!(matches!(result.await, Err(StoreError::Busy)));
    assert_eq!(number(&database, COUNT).await.unwrap(), 0);
}

async fn work_that_is_dropped_is_rolled_back(place: Place) {
    let (database, (inserted, has_inserted)) = (open(&place).await, tokio::sync::oneshot::channel());
    let work = database.transact(async |connection| {
        inserted.send(sqlx::query(INSERT).execute(connection).await?).unwrap();
        std::future::pending::<Result<(), _>>().await
    });
    tokio::select! {
        result = work => panic!("{result:?}"),
        _ = has_inserted => {}
    }
    assert_eq!(number(&database, COUNT).await.unwrap(), 0);
}

async fn any_number_of_rows_goes_in_and_comes_back(place: Place) {
    let database = open(&place).await;
    for count in [0, 1, 3, 777] {
        let rows: Vec<_> = (0..count).map(|id| (i64::MIN + id, vec![0, 255, id as u8])).collect();
        let stored = database.transact(async |connection| {
            sqlx::query("DELETE FROM things").execute(&mut *connection).await?;
            let insert = "INSERT INTO things VALUES {rows}";
            for_rows(connection, insert, 2, &rows, |query, (id, body)| query.bind(*id).bind(body.clone()))
                .await?;
            Ok(sqlx::query_as::<_, (i64, Vec<u8>)>("SELECT * FROM things ORDER BY id")
                .fetch_all(connection)
                .await?)
        });
        assert_eq!(stored.await.unwrap(), rows);
    }
}

async fn the_clock_counts_milliseconds_since_1970(place: Place) {
    let database = place.open().await;
    let theirs = database.transact(async |connection| database.now(connection).await).await.unwrap();
    let ours = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64;
    assert!(ours.abs_diff(theirs) < 60_000, "{theirs} against {ours}");
}
