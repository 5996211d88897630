//! Numbered migrations that let a release be rolled back.

use std::time::Duration;

use sqlx::AssertSqlSafe;

use crate::{Database, StoreError};

const MIGRATION_TIME: Duration = Duration::from_secs(3600);
/// "weft" in ASCII.
const LOCK: &str = "SELECT 1 FROM pg_advisory_xact_lock(2003134068)";
const SCHEMA: &str = "CREATE TABLE IF NOT EXISTS weft_migrations (
    component TEXT NOT NULL, version BIGINT NOT NULL, oldest_reader BIGINT NOT NULL, PRIMARY KEY (component, version))";

/// One step of a schema. Its number is its place in the list, from 1. A released step never changes.
#[derive(Clone, Copy, Debug)]
pub struct Migration {
    sql: &'static str,
    is_breaking: bool,
}

impl Migration {
    /// A step that only adds, so that binaries that do not know it still run.
    /// It is written for PostgreSQL; `BYTEA` becomes `BLOB` on SQLite, and only PostgreSQL runs what is
    /// in a comment that opens with `/*postgres`. Other comments start with `--`.
    pub const fn compatible(sql: &'static str) -> Self {
        Self { sql, is_breaking: false }
    }

    /// A step after which binaries that do not know it refuse to start.
    pub const fn breaking(sql: &'static str) -> Self {
        Self { sql, is_breaking: true }
    }
}

pub(crate) async fn run(
    database: &Database,
    component: &'static str,
    steps: &[Migration],
) -> Result<(), StoreError> {
    let migrate = async |connection: &mut sqlx::AnyConnection| {
        if database.is_postgres() {
            sqlx::query(LOCK).execute(&mut *connection).await?;
        }
        sqlx::query(SCHEMA).execute(&mut *connection).await?;
        let sql = "SELECT COALESCE(MAX(version), 0), COALESCE(MAX(oldest_reader), 0) FROM weft_migrations WHERE component = $1";
        let (applied, needed): (i64, i64) =
            sqlx::query_as(sql).bind(component).fetch_one(&mut *connection).await?;
        if needed > steps.len() as i64 {
            return Err(StoreError::TooOld { component, needed });
        }
        for (version, step) in (1..).zip(steps).skip(applied as usize) {
            let sql = match database.is_postgres() {
                true => step.sql.replace("/*postgres", "").replace("*/", ""),
                false => step.sql.replace("BYTEA", "BLOB"),
            };
            sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut *connection).await?;
            sqlx::query("INSERT INTO weft_migrations VALUES ($1, $2, $3)")
                .bind(component)
                .bind(version)
                .bind(if step.is_breaking { version } else { 0_i64 })
                .execute(&mut *connection)
                .await?;
        }
        Ok(())
    };
    database.transact_within(MIGRATION_TIME, migrate).await
}
