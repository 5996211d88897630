//! Passes reports between replicas through PostgreSQL. A replica reads them only when somebody looks.

use std::time::Duration;

use prost::Message;
use sqlx::AnyConnection;
use tokio::{
    sync::Mutex,
    time::{self, Instant},
};
use weft_proto::admin::Report;
use weft_store::{Database, StoreError};

use super::{
    PATIENCE,
    board::{Board, Source},
    slot::{KEPT, RECENT, Slot},
};

const FRESH_FOR: Duration = Duration::from_millis(400);
const ROWS_AT_ONCE: i64 = 200;

pub(super) struct Shared {
    database: Database,
    /// Locked while it reads.
    reading: Mutex<Reading>,
    caught_up_at: parking_lot::Mutex<Option<Slot>>,
}

#[derive(Default)]
struct Reading {
    tried: Option<Instant>,
    /// Rows commit out of order and replicas' clocks differ, so the slots after this one are read again.
    settled: Slot,
}

impl Shared {
    pub(super) fn new(database: Database) -> Self {
        Self { database, reading: Mutex::default(), caught_up_at: Default::default() }
    }

    /// Says whether it worked.
    pub(super) async fn add(&self, slot: Slot, report: &Report) -> bool {
        let add = async |connection: &mut AnyConnection| {
            let sql = "WITH old AS (DELETE FROM admin_reports WHERE id IN \
                           (SELECT id FROM admin_reports WHERE slot <= $1 LIMIT 100 FOR UPDATE SKIP LOCKED)) \
                       INSERT INTO admin_reports (slot, report) VALUES ($2, $3)";
            let query = sqlx::query(sql).bind(slot.back(KEPT).0).bind(slot.0).bind(report.encode_to_vec());
            Ok(query.execute(connection).await?)
        };
        matches!(time::timeout(PATIENCE, self.database.read(add)).await, Ok(Ok(_)))
    }

    pub(super) fn caught_up_at(&self) -> Option<Slot> {
        *self.caught_up_at.lock()
    }

    pub(super) async fn catch_up(&self, board: &parking_lot::Mutex<Board>) {
        let mut reading = self.reading.lock().await;
        if reading.tried.is_some_and(|tried| tried.elapsed() < FRESH_FOR) {
            return;
        }
        let (now, mut after) = (Slot::last_complete(), 0);
        let settled = reading.settled.max(now.back(KEPT));
        while let Ok(Ok(rows)) = time::timeout(PATIENCE, self.read(settled, after)).await {
            let is_last = (rows.len() as i64) < ROWS_AT_ONCE;
            for (row, slot, report) in rows {
                after = row;
                if let Ok(report) = Report::decode(&*report) {
                    board.lock().apply(Slot(slot), report, Source::Database);
                }
            }
            if is_last {
                (reading.settled, *self.caught_up_at.lock()) = (now.back(RECENT), Some(now));
                break;
            }
        }
        reading.tried = Some(Instant::now());
    }

    async fn read(&self, settled: Slot, after: i64) -> Result<Vec<(i64, i64, Vec<u8>)>, StoreError> {
        let sql =
            "SELECT id, slot, report FROM admin_reports WHERE slot > $1 AND id > $2 ORDER BY id LIMIT $3";
        let read = async |connection: &mut AnyConnection| {
            Ok(sqlx::query_as(sql)
                .bind(settled.0)
                .bind(after)
                .bind(ROWS_AT_ONCE)
                .fetch_all(connection)
                .await?)
        };
        self.database.read(read).await
    }
}
