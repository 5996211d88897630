//! The log of registrations and revocations, by which replicas and gateways learn of each other's.

use std::{sync::Arc, time::Duration};

use sqlx::AnyConnection;
use tokio::{
    sync::{Mutex, broadcast, watch},
    time::{self, Instant},
};
use weft_proto::user::WatchRevocationsResponse;
use weft_store::{Database, StoreError};

use crate::username::Username;

const SHARED_POLL: Duration = Duration::from_millis(100);
/// A replica trusts its name filter for this long after it has read the log, and a registration is
/// answered this long after its commit. So no replica calls a name free once its owner knows better.
const LEASE: Duration = Duration::from_millis(250);
const HEARTBEAT: Duration = Duration::from_secs(1);
const KEPT: i64 = 20_000;
const PAGE: usize = 1000;

pub(crate) struct Change {
    pub(crate) username: String,
    revokes: bool,
}

pub(crate) struct Changes {
    database: Database,
    /// Reads take turns. It holds when gateways last heard from here.
    reading: Mutex<Option<Instant>>,
    /// The last revision that was read.
    pub(crate) head: watch::Sender<i64>,
    /// When the last read began that reached the log's end. Nothing after a failure.
    current_at: parking_lot::Mutex<Option<Instant>>,
    pub(crate) revocations: broadcast::Sender<Arc<WatchRevocationsResponse>>,
}

/// Must be a transaction's last statements, since it takes a lock that all writers share.
pub(crate) async fn record(
    connection: &mut AnyConnection,
    name: &Username,
    revokes: bool,
) -> Result<(), StoreError> {
    let next = sqlx::query_scalar("UPDATE user_setup SET revision = revision + 1 RETURNING revision");
    let revision: i64 = next.fetch_one(&mut *connection).await?;
    let insert =
        sqlx::query("INSERT INTO user_changes VALUES ($1, $2, $3)").bind(revision).bind(name.to_string());
    insert.bind(i64::from(revokes)).execute(&mut *connection).await?;
    if revision % 1000 == 0 {
        sqlx::query("DELETE FROM user_changes WHERE revision <= $1")
            .bind(revision - KEPT)
            .execute(connection)
            .await?;
    }
    Ok(())
}

/// Leaves a gap in the log, at which every replica builds its filter anew and has its gateways verify all
/// logins again.
pub(crate) async fn break_off(connection: &mut AnyConnection) -> Result<(), StoreError> {
    sqlx::query("UPDATE user_setup SET revision = revision + 1").execute(&mut *connection).await?;
    Ok(sqlx::query("DELETE FROM user_changes").execute(connection).await.map(drop)?)
}

/// The log's end, and a page of the changes after `revision`, unless the log does not continue from there.
pub(crate) async fn after(
    database: &Database,
    revision: i64,
) -> Result<(i64, Option<Vec<Change>>), StoreError> {
    let read = async |connection: &mut AnyConnection| {
        let end: i64 =
            sqlx::query_scalar("SELECT revision FROM user_setup").fetch_one(&mut *connection).await?;
        if revision < 0 || revision >= end {
            return Ok((end, (revision == end).then(Vec::new)));
        }
        let last = end.min(revision + PAGE as i64);
        let sql = "SELECT username, revokes FROM user_changes WHERE revision > $1 AND revision <= $2";
        let rows: Vec<(String, i64)> =
            sqlx::query_as(sql).bind(revision).bind(last).fetch_all(connection).await?;
        let changes = Vec::from_iter(
            rows.into_iter().map(|(username, revokes)| Change { username, revokes: revokes != 0 }),
        );
        Ok((end, Some(changes).filter(|changes| changes.len() as i64 == last - revision)))
    };
    database.read(read).await
}

impl Changes {
    pub(crate) fn new(database: Database) -> Self {
        let (head, revocations) = (watch::Sender::new(-1), broadcast::Sender::new(256));
        Self {
            database,
            reading: Mutex::default(),
            head,
            current_at: parking_lot::Mutex::default(),
            revocations,
        }
    }

    /// A revision that covers every registration that has been answered, if one is known.
    pub(crate) fn known_revision(&self) -> Option<i64> {
        let current_at = (*self.current_at.lock())?;
        (!self.database.is_postgres() || current_at.elapsed() < LEASE).then(|| *self.head.borrow())
    }

    /// Waits until no replica's filter can miss a name that was just committed.
    pub(crate) async fn spread(&self) {
        match self.database.is_postgres() {
            true => time::sleep(LEASE).await,
            false => self.catch_up().await,
        }
    }

    /// Has a message sent now, for a gateway that has just come.
    pub(crate) async fn greet(&self) {
        *self.reading.lock().await = None;
        self.catch_up().await;
    }

    pub(crate) async fn follow(&self) {
        loop {
            time::sleep(if self.database.is_postgres() { SHARED_POLL } else { HEARTBEAT }).await;
            self.catch_up().await;
        }
    }

    pub(crate) async fn catch_up(&self) {
        let mut last_message = self.reading.lock().await;
        loop {
            let (started, head) = (Instant::now(), *self.head.borrow());
            let (end, changes) = match after(&self.database, head).await {
                Ok(read) => read,
                Err(error) => {
                    if self.current_at.lock().take().is_some() {
                        tracing::error!(%error, "the users' database failed");
                    }
                    return;
                }
            };
            let reached = changes.as_ref().map_or(end, |changes| head + changes.len() as i64);
            let (all, revoked) =
                (changes.is_none(), changes.into_iter().flatten().filter(|change| change.revokes));
            let usernames = Vec::from_iter(revoked.map(|change| change.username));
            if all || !usernames.is_empty() || last_message.is_none_or(|sent| sent.elapsed() >= HEARTBEAT) {
                *last_message = Some(started);
                let _ = self.revocations.send(Arc::new(WatchRevocationsResponse { usernames, all }));
            }
            self.head.send_if_modified(|head| std::mem::replace(head, reached) != reached);
            if reached == end {
                *self.current_at.lock() = Some(started);
                return;
            }
        }
    }
}
