//! Reads the tables as they were at one moment, while writes go on.

use std::{collections::BTreeMap, pin::pin};

use futures_util::{Stream, TryStreamExt};
use prost::Message;
use sqlx::{
    AnyConnection, AssertSqlSafe, Column, Executor, Row as _, SqlSafeStr, Statement, ValueRef,
    any::{AnyRow, AnyTypeInfoKind},
};
use tokio::sync::mpsc;
use weft_proto::{
    Error, ErrorKind,
    backup::{Count, Head, Part, Piece, Record, Records, Row, Rows, Value, piece::Kind, value},
};

use super::{Tables, count, failed, run};

const MAX_BATCH: usize = 1024;
/// The server gives up on a slow reader before that, so this is only for a replica that has frozen.
const POSTGRES_BEGIN: &str =
    "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET idle_in_transaction_session_timeout = '30min'";

/// A transaction that only reads.
pub struct Snapshot<'a> {
    tables: &'a Tables,
    connection: AnyConnection,
}

impl Tables {
    /// Begins a backup.
    pub async fn snapshot(&self) -> Result<Snapshot<'_>, Error> {
        let mut connection = self.connect().await?;
        run(&mut connection, if self.is_postgres { POSTGRES_BEGIN } else { "BEGIN" }).await?;
        Ok(Snapshot { tables: self, connection })
    }
}

impl Snapshot<'_> {
    /// For more reads of the same moment.
    pub fn connection(&mut self) -> &mut AnyConnection {
        &mut self.connection
    }

    /// Sends a head and every entry, no faster than they are taken, and says what they held.
    pub async fn export(
        mut self,
        part: Part,
        key_proofs: BTreeMap<String, Vec<u8>>,
        pieces: &mpsc::Sender<Piece>,
    ) -> Result<Vec<Count>, Error> {
        let (tables, connection) = (self.tables, &mut self.connection);
        let (schema_version, mut expected_entries) = (tables.schema_version_in(connection).await?, 0);
        for source in tables.sources(&[]) {
            expected_entries += count(connection, &source).await?;
        }
        send(pieces, Kind::Head(Head { part: part.into(), schema_version, expected_entries, key_proofs }))
            .await?;
        if let Some(ledger) = tables.ledger {
            let query =
                sqlx::query_as(AssertSqlSafe(format!("SELECT key, value FROM {}", ledger.source(&[]))));
            let records = query.fetch(&mut *connection).map_ok(|(key, value)| Record { key, value });
            send_all(pieces, records, |records| Kind::Records(Records { records })).await?;
        }
        for table in tables.names {
            let sql = format!("SELECT * FROM {table}");
            let statement =
                connection.prepare(AssertSqlSafe(sql.clone()).into_sql_str()).await.map_err(failed)?;
            let columns = Vec::from_iter(statement.columns().iter().map(|column| column.name().to_owned()));
            let rows = sqlx::query(AssertSqlSafe(sql)).try_map(row).fetch(&mut *connection);
            let batch = |rows| Kind::Rows(Rows { table: table.to_string(), columns: columns.clone(), rows });
            send_all(pieces, rows, batch).await?;
        }
        tables.counts_in(connection).await
    }
}

/// Any other type, or a null, fails the backup.
fn row(row: AnyRow) -> sqlx::Result<Row> {
    let value = |index| {
        let kind = match row.try_get_raw(index)?.type_info().kind() {
            AnyTypeInfoKind::Text => value::Kind::Text(row.try_get(index)?),
            AnyTypeInfoKind::Blob => value::Kind::Data(row.try_get(index)?),
            _ => value::Kind::Integer(row.try_get(index)?),
        };
        Ok(Value { kind: Some(kind) })
    };
    Ok(Row { values: (0..row.len()).map(value).collect::<sqlx::Result<_>>()? })
}

async fn send(pieces: &mpsc::Sender<Piece>, kind: Kind) -> Result<(), Error> {
    pieces.send(kind.into()).await.map_err(|_| ErrorKind::Cancelled.because("nobody reads the backup"))
}

async fn send_all<T: Message>(
    pieces: &mpsc::Sender<Piece>,
    entries: impl Stream<Item = sqlx::Result<T>>,
    piece: impl Fn(Vec<T>) -> Kind,
) -> Result<(), Error> {
    let (mut entries, mut batch, mut bytes) = (pin!(entries), Vec::new(), 0);
    while let Some(entry) = entries.try_next().await.map_err(failed)? {
        bytes += entry.encoded_len();
        batch.push(entry);
        if batch.len() == MAX_BATCH || bytes >= Piece::FULL_BYTES {
            send(pieces, piece(std::mem::take(&mut batch))).await?;
            bytes = 0;
        }
    }
    if batch.is_empty() { Ok(()) } else { send(pieces, piece(batch)).await }
}
