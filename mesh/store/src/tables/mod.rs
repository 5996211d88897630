//! A service's ledger and tables as a part of a backup, which reads the same from both databases.
//!
//! The work has a connection of its own, since it takes as long as its caller does. Dropping that
//! connection ends its transaction.

mod replacement;
mod snapshot;

use std::time::Duration;

use prost::Message;
use sqlx::{AnyConnection, AssertSqlSafe, ConnectOptions, any::AnyConnectOptions};
use tokio::time;
use weft_proto::{Error, backup::Count};

pub use self::{replacement::Replacement, snapshot::Snapshot};
use crate::{Location, Store, StoreError, database::sqlite_url};

const CONNECT_TIME: Duration = Duration::from_secs(10);
const SQLITE_SETUP: &str = "PRAGMA synchronous = FULL; PRAGMA busy_timeout = 30000";
const POSTGRES_SETUP: &str = "SET statement_timeout = 0; SET client_min_messages = warning";

/// What a backup takes of one service's database.
#[derive(Clone)]
pub struct Tables {
    url: String,
    is_postgres: bool,
    service: &'static str,
    ledger: Option<LedgerPart>,
    kept: &'static [&'static str],
    names: &'static [&'static str],
    counted: &'static [(&'static str, &'static str)],
}

#[derive(Clone, Copy)]
struct LedgerPart {
    name: &'static str,
    live: &'static [&'static str],
    decodes: fn(&[u8]) -> bool,
}

impl LedgerPart {
    /// What follows `FROM` for its records, but for the live ones and those that start with one of `others`.
    fn source(&self, others: &[&str]) -> String {
        let all = format!("weft_records WHERE ledger = '{}'", self.name);
        self.live.iter().chain(others).fold(all, |sql, start| format!("{sql} AND key NOT LIKE '{start}%'"))
    }
}

/// Callers are not told the cause, so it goes to the log.
fn failed(error: impl Into<StoreError>) -> Error {
    let error = error.into();
    tracing::error!(%error, "the database failed in a backup or a restore");
    error.into()
}

async fn run(connection: &mut AnyConnection, sql: impl Into<String>) -> Result<(), Error> {
    sqlx::raw_sql(AssertSqlSafe(sql.into())).execute(connection).await.map(drop).map_err(failed)
}

async fn count(connection: &mut AnyConnection, source: &str) -> Result<u64, Error> {
    let query = sqlx::query_scalar(AssertSqlSafe(format!("SELECT COUNT(*) FROM {source}")));
    query.fetch_one(connection).await.map(i64::unsigned_abs).map_err(failed)
}

impl Tables {
    /// The tables `names` of a service that has opened its database. On PostgreSQL a restore locks them in
    /// this order, which should be that of the service's writes.
    pub fn new(store: &Store, service: &'static str, names: &'static [&'static str]) -> Self {
        let (url, is_postgres) = match store.location(service) {
            Location::Postgres(url) => (url.to_owned(), true),
            Location::Sqlite(file) => (sqlite_url(&file, false), false),
        };
        Self { url, is_postgres, service, ledger: None, kept: &[], names, counted: &[] }
    }

    /// Adds a ledger of `V`. Records whose keys start with one of `live` are neither saved nor replaced.
    pub fn with_ledger<V: Message + Default>(
        self,
        name: &'static str,
        live: &'static [&'static str],
    ) -> Self {
        Self { ledger: Some(LedgerPart { name, live, decodes: |bytes| V::decode(bytes).is_ok() }), ..self }
    }

    /// Records whose keys start with one of `kept` are saved, but a restore only adds those that are missing.
    pub fn keeping(self, kept: &'static [&'static str]) -> Self {
        Self { kept, ..self }
    }

    /// What to count for people: each noun, with what follows `FROM` for its rows.
    pub fn counting(self, counted: &'static [(&'static str, &'static str)]) -> Self {
        Self { counted, ..self }
    }

    /// How many migrations the service's data has had.
    pub async fn schema_version(&self) -> Result<u32, Error> {
        self.schema_version_in(&mut self.connect().await?).await
    }

    /// What there is now.
    pub async fn counts(&self) -> Result<Vec<Count>, Error> {
        self.counts_in(&mut self.connect().await?).await
    }

    async fn schema_version_in(&self, connection: &mut AnyConnection) -> Result<u32, Error> {
        Ok(count(connection, &format!("weft_migrations WHERE component = '{}'", self.service)).await? as u32)
    }

    async fn counts_in(&self, connection: &mut AnyConnection) -> Result<Vec<Count>, Error> {
        let mut counts = Vec::new();
        for (noun, source) in self.counted {
            counts.push(Count::new(count(connection, source).await?, noun));
        }
        Ok(counts)
    }

    /// What follows `FROM` for each kind of entry, less the records that start with one of `others`.
    fn sources(&self, others: &[&str]) -> Vec<String> {
        self.ledger
            .iter()
            .map(|ledger| ledger.source(others))
            .chain(self.names.iter().map(ToString::to_string))
            .collect()
    }

    async fn connect(&self) -> Result<AnyConnection, Error> {
        let target = self.url.parse::<AnyConnectOptions>().map_err(failed)?.disable_statement_logging();
        let connected = time::timeout(CONNECT_TIME, target.connect()).await;
        let mut connection = connected.map_err(|_| failed(StoreError::TimedOut))?.map_err(failed)?;
        run(&mut connection, if self.is_postgres { POSTGRES_SETUP } else { SQLITE_SETUP }).await?;
        Ok(connection)
    }
}
