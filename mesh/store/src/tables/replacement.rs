//! Puts a backup in place of the tables' contents, in one transaction.

use futures_util::{TryStreamExt, stream::BoxStream};
use prost::Message;
use sqlx::AnyConnection;
use weft_proto::{
    Error,
    backup::{Piece, Record, Records, Row, Rows, piece::Kind, value},
};

use super::{LedgerPart, Tables, failed, run};
use crate::{Key, for_rows};

/// The server gives up on a slow sender before that, so this is only for a replica that has frozen.
const POSTGRES_BEGIN: &str = "BEGIN; SET idle_in_transaction_session_timeout = '60s'";

/// Holds up every other write to the tables. Unless it is committed, it has changed nothing.
pub struct Replacement<'a> {
    tables: &'a Tables,
    connection: AnyConnection,
}

impl Tables {
    /// Empties the tables, and fills them with the batches.
    pub async fn replace(
        &self,
        mut batches: BoxStream<'_, Result<Piece, Error>>,
    ) -> Result<Replacement<'_>, Error> {
        let mut replacement = Replacement { tables: self, connection: self.connect().await? };
        replacement.begin().await?;
        while let Some(batch) = batches.try_next().await? {
            match batch.kind {
                Some(Kind::Records(Records { records })) => replacement.add_records(&records).await?,
                Some(Kind::Rows(rows)) => replacement.add_rows(rows).await?,
                _ => return Err(Piece::refusal("a piece does not belong in its part")),
            }
        }
        Ok(replacement)
    }
}

impl Replacement<'_> {
    /// For more changes in the same commit.
    pub fn connection(&mut self) -> &mut AnyConnection {
        &mut self.connection
    }

    /// Whether the ledger now has this key.
    pub async fn has(&mut self, key: &Key) -> Result<bool, Error> {
        let sql = "SELECT 1 FROM weft_records WHERE ledger = $1 AND key = $2";
        let query = sqlx::query(sql).bind(self.ledger()?.name).bind(key.encode());
        Ok(query.fetch_optional(&mut self.connection).await.map_err(failed)?.is_some())
    }

    /// Adds a record that the ledger does not have.
    pub async fn add(&mut self, key: &Key, value: &impl Message) -> Result<(), Error> {
        self.add_records(&[Record { key: key.encode(), value: value.encode_to_vec() }]).await
    }

    /// It is durable when this returns. Each replica loads the ledger anew at its next turn.
    pub async fn commit(mut self) -> Result<(), Error> {
        run(&mut self.connection, "COMMIT").await
    }

    async fn begin(&mut self) -> Result<(), Error> {
        let (tables, connection) = (self.tables, &mut self.connection);
        run(connection, if tables.is_postgres { POSTGRES_BEGIN } else { "BEGIN IMMEDIATE" }).await?;
        if let Some(LedgerPart { name, .. }) = tables.ledger {
            // This takes the ledger's lock. The revision only ever rises, since caches go by it alone.
            let set = format!("epoch = '{}', revision = revision + 1", uuid::Uuid::new_v4());
            run(connection, format!("UPDATE weft_ledgers SET {set} WHERE ledger = '{name}'")).await?;
            run(connection, format!("DELETE FROM weft_log WHERE ledger = '{name}'")).await?;
            if tables.is_postgres {
                run(connection, format!("NOTIFY weft_{name}")).await?;
            }
        }
        if tables.is_postgres && !tables.names.is_empty() {
            // Reads go on, and see the old rows.
            run(connection, format!("LOCK {} IN EXCLUSIVE MODE", tables.names.join(", "))).await?;
        }
        for source in tables.sources(tables.kept) {
            run(connection, format!("DELETE FROM {source}")).await?;
        }
        Ok(())
    }

    fn ledger(&self) -> Result<LedgerPart, Error> {
        self.tables.ledger.ok_or_else(|| Piece::refusal("this part has no records"))
    }

    async fn add_records(&mut self, records: &[Record]) -> Result<(), Error> {
        let ledger = self.ledger()?;
        // One that does not decode would keep every replica from loading the ledger.
        let is_valid = |Record { key, value }: &Record| {
            Key::decode(key).is_some()
                && !ledger.live.iter().any(|start| key.starts_with(start))
                && (ledger.decodes)(value)
        };
        if !records.iter().all(is_valid) {
            return Err(Piece::refusal("a record is damaged"));
        }
        let sql = "INSERT INTO weft_records VALUES {rows} ON CONFLICT DO NOTHING";
        let inserted = for_rows(&mut self.connection, sql, 3, records, |query, record| {
            query.bind(ledger.name).bind(record.key.clone()).bind(record.value.clone())
        });
        inserted.await.map_err(failed)
    }

    /// Columns go by name, so those that a later migration added take their defaults.
    async fn add_rows(&mut self, Rows { table, columns, rows }: Rows) -> Result<(), Error> {
        let is_name = |name: &String| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if !self.tables.names.contains(&&*table) || !columns.iter().all(is_name) {
            return Err(Piece::refusal("a table or a column is not known"));
        }
        let is_whole = |row: &Row| {
            row.values.len() == columns.len() && row.values.iter().all(|value| value.kind.is_some())
        };
        if !rows.iter().all(is_whole) {
            return Err(Piece::refusal(format_args!("a row of {table} is damaged")));
        }
        let sql = format!("INSERT INTO {table} ({}) VALUES {{rows}}", columns.join(", "));
        let inserted = for_rows(&mut self.connection, &sql, columns.len(), &rows, |query, row| {
            row.values.iter().flat_map(|value| value.kind.clone()).fold(query, |query, value| match value {
                value::Kind::Integer(integer) => query.bind(integer),
                value::Kind::Text(text) => query.bind(text),
                value::Kind::Data(data) => query.bind(data),
            })
        });
        inserted.await.map_err(failed)
    }
}
