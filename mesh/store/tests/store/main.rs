//! One suite, run on SQLite and on PostgreSQL.

#![allow(clippy::unwrap_used)]

use std::time::Duration;

use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tempfile::TempDir;
use weft_store::{Database, Store, StoreError};

/// Makes a test on each database of each function that takes a [`Place`].
macro_rules! on_both {
    ($($test:ident),* $(,)?) => {
        mod sqlite {
            $(#[tokio::test]
            async fn $test() {
                crate::in_time(super::$test(crate::Place::sqlite())).await;
            })*
        }

        mod postgres {
            $(#[tokio::test]
            #[ignore = "needs PostgreSQL: run scripts/check servers"]
            async fn $test() {
                crate::in_time(super::$test(crate::Place::postgres().await)).await;
            })*
        }
    };
}

mod ledger;
mod migrations;
mod transactions;

/// An empty store. Each `open` has connections of its own, as another replica would.
struct Place {
    store: Store,
    _folder: Option<TempDir>,
}

impl Place {
    fn sqlite() -> Self {
        let folder = TempDir::new().unwrap();
        Self { store: Store::sqlite(folder.path()).unwrap(), _folder: Some(folder) }
    }

    async fn postgres() -> Self {
        let server =
            std::env::var("WEFT_TEST_POSTGRES").expect("WEFT_TEST_POSTGRES must be a superuser's URL");
        let name = format!("weft_test_{}", uuid::Uuid::new_v4().simple());
        let mut connection = PgConnection::connect(&server).await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(format!("CREATE DATABASE {name}")))
            .execute(&mut connection)
            .await
            .unwrap();
        let url = format!("{server}{}dbname={name}", if server.contains('?') { '&' } else { '?' });
        Self { store: Store::postgres(&url), _folder: None }
    }

    async fn open(&self) -> Database {
        self.store.open("test", &[]).await.unwrap()
    }
}

async fn in_time(test: impl Future<Output = ()>) {
    tokio::time::timeout(Duration::from_secs(60), test).await.expect("the test hangs");
}

async fn execute(database: &Database, sql: &'static str) -> Result<(), StoreError> {
    database.transact(async |connection| Ok(sqlx::raw_sql(sql).execute(connection).await.map(drop)?)).await
}

async fn number(database: &Database, sql: &'static str) -> Result<i64, StoreError> {
    database.transact(async |connection| Ok(sqlx::query_scalar(sql).fetch_one(connection).await?)).await
}

#[test]
fn a_data_folder_is_private_and_has_one_user_at_a_time() {
    use std::os::unix::fs::PermissionsExt;

    let parent = TempDir::new().unwrap();
    let folder = parent.path().join("new/data");
    let first = Store::sqlite(&folder).unwrap();
    assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    assert!(matches!(Store::sqlite(&folder), Err(StoreError::FolderInUse(_))));
    drop(first);
    assert!(Store::sqlite(&folder).is_ok());
}

#[tokio::test]
async fn a_data_folder_may_have_any_name() {
    let parent = TempDir::new().unwrap();
    for name in ["two words", "what?mode=ro", "100%25", "a#b", "żółć"] {
        let folder = parent.path().join(name);
        Store::sqlite(&folder).unwrap().open("test", &[]).await.expect(name);
        assert!(folder.join("test.db").exists(), "{name}");
    }
}
