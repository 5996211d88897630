//! Connections, and the few places where the two dialects differ.

use std::{path::Path, sync::Arc, time::Duration};

use sqlx::{AnyConnection, ConnectOptions, Connection, any::AnyConnectOptions, sqlite::SqliteConnectOptions};
use tokio::{sync::Notify, time};

use crate::{END_WHEN_IDLE, Pool, StoreError, WORK_TIME};

const POSTGRES_CONNECTIONS: usize = 4;

const SQLITE_SETUP: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL";
/// A replica that freezes inside a transaction must not hold a ledger's lock for ever.
const POSTGRES_SETUP: &str =
    "SET idle_in_transaction_session_timeout = '5s'; SET client_min_messages = warning";

/// One service's database. Queries use `$1` placeholders, and integers, text and bytes as values.
#[derive(Clone)]
pub struct Database {
    pool: Pool<AnyConnection>,
    postgres_url: Option<Arc<str>>,
}

impl Database {
    pub(crate) async fn sqlite(file: &Path) -> Result<Self, StoreError> {
        // SQLite has one writer. A second connection would only wait for the first in a sleep loop.
        let pool = connect(1, &sqlite_url(file, true), &[SQLITE_SETUP]).await?;
        Ok(Self { pool, postgres_url: None })
    }

    pub(crate) async fn postgres(url: &str) -> Result<Self, StoreError> {
        let pool = connect(POSTGRES_CONNECTIONS, url, &[POSTGRES_SETUP, END_WHEN_IDLE]).await?;
        Ok(Self { pool, postgres_url: Some(url.into()) })
    }

    /// Closes the connections, for all clones.
    pub async fn close(&self) {
        self.pool.close().await;
    }

    /// Whether other replicas can share it.
    pub fn is_postgres(&self) -> bool {
        self.postgres_url.is_some()
    }

    /// Runs `work` in a transaction, which is durable when this returns.
    pub async fn transact<T>(
        &self,
        work: impl AsyncFnOnce(&mut AnyConnection) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        self.transact_within(WORK_TIME, work).await
    }

    pub(crate) async fn transact_within<T>(
        &self,
        limit: Duration,
        work: impl AsyncFnOnce(&mut AnyConnection) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let begin = if self.is_postgres() { "BEGIN" } else { "BEGIN IMMEDIATE" };
        let transaction = async |connection: &mut AnyConnection| {
            let mut transaction = connection.begin_with(begin).await?;
            let result = work(&mut transaction).await?;
            transaction.commit().await?;
            Ok(result)
        };
        self.pool.lend(limit, transaction).await
    }

    /// Runs `work` outside a transaction. Each of its statements sees what is committed by then.
    pub async fn read<T>(
        &self,
        work: impl AsyncFnOnce(&mut AnyConnection) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        self.pool.lend(WORK_TIME, work).await
    }

    /// The database's clock, in milliseconds since 1970.
    pub async fn now(&self, connection: &mut AnyConnection) -> Result<i64, StoreError> {
        let sql = match self.is_postgres() {
            true => "SELECT CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT)",
            false => "SELECT CAST(unixepoch('subsec') * 1000 AS BIGINT)",
        };
        Ok(sqlx::query_scalar(sql).fetch_one(connection).await?)
    }

    /// Wakes other replicas' [`Database::listen`] when the transaction commits.
    pub(crate) async fn notify(
        &self,
        connection: &mut AnyConnection,
        channel: &str,
    ) -> Result<(), StoreError> {
        if self.is_postgres() {
            let sql = "SELECT 1 FROM pg_notify($1, '')";
            sqlx::query(sql).bind(format!("weft_{channel}")).execute(connection).await?;
        }
        Ok(())
    }

    /// Passes notifications on, for ever. Some can be lost, so a reader must poll as well.
    pub(crate) async fn listen(&self, channel: &str, wake: &Notify) {
        let Some(url) = &self.postgres_url else { return std::future::pending().await };
        loop {
            if let Err(error) = crate::listen(url, &format!("weft_{channel}"), &|_| wake.notify_one()).await {
                tracing::debug!(%error, "cannot listen for changes");
            }
            time::sleep(Duration::from_secs(1)).await;
        }
    }
}

pub(crate) fn sqlite_url(file: &Path, create_if_missing: bool) -> String {
    // sqlx leaves `%` as it is in the URL, and then reads it as an escape.
    let file = file.to_string_lossy().replace('%', "%25");
    SqliteConnectOptions::new().filename(file).create_if_missing(create_if_missing).to_url_lossy().into()
}

async fn connect(
    size: usize,
    url: &str,
    setup: &'static [&'static str],
) -> Result<Pool<AnyConnection>, StoreError> {
    sqlx::any::install_default_drivers();
    let target = url.parse::<AnyConnectOptions>()?.disable_statement_logging();
    let pool = Pool::new(size, move || {
        let target = target.clone();
        Box::pin(async move {
            let mut connection = target.connect().await?;
            for &sql in setup {
                sqlx::raw_sql(sql).execute(&mut connection).await?;
            }
            Ok(connection)
        })
    });
    pool.lend(WORK_TIME, async |_| Ok(())).await?;
    Ok(pool)
}
