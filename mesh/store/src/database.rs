//! Connections, and the few places where the two dialects differ.

use std::{path::Path, sync::Arc, time::Duration};

use sqlx::{
    AnyConnection, AnyPool, ConnectOptions, Connection,
    any::{AnyConnectOptions, AnyPoolOptions},
    postgres::PgListener,
    sqlite::SqliteConnectOptions,
};
use tokio::{sync::Notify, time};

use crate::StoreError;

/// How long ordinary work may take before its connection is given up.
const WORK_TIME: Duration = Duration::from_secs(10);
const POSTGRES_CONNECTIONS: u32 = 4;

const SQLITE_SETUP: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL";
/// A replica that freezes inside a transaction must not hold a ledger's lock for ever.
const POSTGRES_SETUP: &str =
    "SET idle_in_transaction_session_timeout = '5s'; SET client_min_messages = warning";

/// One service's database. Queries use `$1` placeholders, and integers, text and bytes as values.
#[derive(Clone)]
pub struct Database {
    pool: AnyPool,
    postgres_url: Option<Arc<str>>,
}

impl Database {
    pub(crate) async fn sqlite(file: &Path) -> Result<Self, StoreError> {
        // sqlx leaves `%` as it is in the URL, and then reads it as an escape.
        let file = file.to_string_lossy().replace('%', "%25");
        let url = SqliteConnectOptions::new().filename(file).create_if_missing(true).to_url_lossy();
        // SQLite has one writer. A second connection would only wait for the first in a sleep loop.
        let options = AnyPoolOptions::new().max_connections(1).idle_timeout(None).max_lifetime(None);
        let pool = connect(options.test_before_acquire(false), url.as_str(), SQLITE_SETUP).await?;
        Ok(Self { pool, postgres_url: None })
    }

    pub(crate) async fn postgres(url: &str) -> Result<Self, StoreError> {
        let pool =
            connect(AnyPoolOptions::new().max_connections(POSTGRES_CONNECTIONS), url, POSTGRES_SETUP).await?;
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
        self.lend(limit, transaction).await
    }

    /// Runs `work` outside a transaction. Each of its statements sees what is committed by then.
    pub async fn read<T>(
        &self,
        work: impl AsyncFnOnce(&mut AnyConnection) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        self.lend(WORK_TIME, work).await
    }

    async fn lend<T>(
        &self,
        limit: Duration,
        work: impl AsyncFnOnce(&mut AnyConnection) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let mut connection = self.pool.acquire().await?;
        let result = time::timeout(limit, work(&mut connection)).await;
        result.unwrap_or_else(|_| {
            // Back in the pool, a connection that hangs would hang its next user too.
            drop(connection.detach());
            Err(StoreError::TimedOut)
        })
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
            let listening = async {
                let mut listener = PgListener::connect(url).await?;
                listener.listen(&format!("weft_{channel}")).await?;
                while listener.try_recv().await?.is_some() {
                    wake.notify_one();
                }
                Ok::<_, sqlx::Error>(())
            };
            if let Err(error) = listening.await {
                tracing::debug!(%error, "cannot listen for changes");
            }
            time::sleep(Duration::from_secs(1)).await;
        }
    }
}

async fn connect(options: AnyPoolOptions, url: &str, setup: &'static str) -> Result<AnyPool, StoreError> {
    sqlx::any::install_default_drivers();
    let target = url.parse::<AnyConnectOptions>()?.disable_statement_logging();
    // The pool retries in silence and then reports a timeout, which would hide the cause.
    time::timeout(WORK_TIME, target.connect()).await.map_err(|_| StoreError::TimedOut)??.close().await?;
    let options = options.acquire_timeout(WORK_TIME).after_connect(move |connection, _| {
        Box::pin(async move { sqlx::raw_sql(setup).execute(connection).await.map(drop) })
    });
    Ok(options.connect_with(target).await?)
}
