//! The statements behind a ledger.

use std::{sync::Arc, time::Duration};

use futures_util::TryStreamExt;
use prost::Message;
use sqlx::AnyConnection;

use super::{Change, Key, View};
use crate::{Database, StoreError, for_rows};

/// A replica that is further behind than the log reaches loads everything again.
const LOG_LENGTH: u64 = 8192;
const TRIM_EVERY: u64 = 1024;
const LOAD_TIME: Duration = Duration::from_secs(120);

/// Where a ledger's history stands.
pub(super) struct Head {
    pub(super) epoch: String,
    pub(super) revision: u64,
}

pub(super) async fn create_and_load<V: Message + Default>(
    database: &Database,
    name: &str,
) -> Result<View<V>, StoreError> {
    let work = async |connection: &mut AnyConnection| {
        let sql = "INSERT INTO weft_ledgers VALUES ($1, $2, 0) ON CONFLICT DO NOTHING";
        sqlx::query(sql).bind(name).bind(uuid::Uuid::new_v4().to_string()).execute(&mut *connection).await?;
        let head = head(database, connection, name, true).await?;
        load(connection, name, head).await
    };
    database.transact_within(LOAD_TIME, work).await
}

/// With `lock`, nobody else changes the ledger until the transaction ends.
pub(super) async fn head(
    database: &Database,
    connection: &mut AnyConnection,
    name: &str,
    lock: bool,
) -> Result<Head, StoreError> {
    // On SQLite every transaction holds the whole file.
    let sql = match lock && database.is_postgres() {
        true => "SELECT epoch, revision FROM weft_ledgers WHERE ledger = $1 FOR UPDATE",
        false => "SELECT epoch, revision FROM weft_ledgers WHERE ledger = $1",
    };
    let (epoch, revision): (String, i64) = sqlx::query_as(sql).bind(name).fetch_one(connection).await?;
    Ok(Head { epoch, revision: revision as u64 })
}

/// Needs the lock.
pub(super) async fn load<V: Message + Default>(
    connection: &mut AnyConnection,
    name: &str,
    head: Head,
) -> Result<View<V>, StoreError> {
    let mut view = View::new(head.epoch, head.revision);
    let mut rows =
        sqlx::query_as("SELECT key, value FROM weft_records WHERE ledger = $1").bind(name).fetch(connection);
    while let Some(row) = rows.try_next().await? {
        let (key, value) = decode(row)?;
        view.set(key, value);
    }
    Ok(view)
}

/// The changes after `from` up to `to`, unless the log no longer has them all.
pub(super) async fn read_log<V: Message + Default>(
    connection: &mut AnyConnection,
    name: &str,
    from: u64,
    to: u64,
) -> Result<Option<Vec<Change<V>>>, StoreError> {
    let sql = "SELECT key, value FROM weft_log WHERE ledger = $1 AND revision > $2 AND revision <= $3 ORDER BY revision";
    let rows = sqlx::query_as(sql).bind(name).bind(from as i64).bind(to as i64).fetch_all(connection).await?;
    let is_whole = from.checked_add(rows.len() as u64) == Some(to);
    is_whole.then(|| rows.into_iter().map(decode).collect()).transpose()
}

/// Stores changes as the revisions after `from`. Needs the lock.
pub(super) async fn append<V: Message>(
    connection: &mut AnyConnection,
    name: &'static str,
    from: u64,
    changes: &[Change<V>],
) -> Result<(), StoreError> {
    let rows: Vec<_> = (from as i64 + 1..)
        .zip(changes)
        .map(|(revision, (key, value))| {
            (revision, key.encode(), value.as_ref().map(|value| value.encode_to_vec()))
        })
        .collect();
    for_rows(connection, "INSERT INTO weft_log VALUES {rows}", 4, &rows, |query, (revision, key, value)| {
        query.bind(name).bind(*revision).bind(key.clone()).bind(value.clone())
    })
    .await?;
    let put = "INSERT INTO weft_records SELECT ledger, key, value FROM weft_log
        WHERE ledger = $1 AND revision > $2 AND value IS NOT NULL
        ON CONFLICT (ledger, key) DO UPDATE SET value = excluded.value";
    let delete = "DELETE FROM weft_records WHERE ledger = $1
        AND key IN (SELECT key FROM weft_log WHERE ledger = $1 AND revision > $2 AND value IS NULL)";
    let to = from + changes.len() as u64;
    let statements = [
        changes.iter().any(|(_, value)| value.is_some()).then_some((put, from)),
        changes.iter().any(|(_, value)| value.is_none()).then_some((delete, from)),
        Some(("UPDATE weft_ledgers SET revision = $2 WHERE ledger = $1", to)),
        (from / TRIM_EVERY != to / TRIM_EVERY).then_some((
            "DELETE FROM weft_log WHERE ledger = $1 AND revision <= $2",
            to.saturating_sub(LOG_LENGTH),
        )),
    ];
    for (sql, revision) in statements.into_iter().flatten() {
        sqlx::query(sql).bind(name).bind(revision as i64).execute(&mut *connection).await?;
    }
    Ok(())
}

fn decode<V: Message + Default>((key, value): (String, Option<Vec<u8>>)) -> Result<Change<V>, StoreError> {
    let value = value.map(|value| V::decode(&*value).map(Arc::new)).transpose().ok();
    Key::decode(&key).zip(value).ok_or(StoreError::Damaged(key))
}
