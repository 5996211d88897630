//! The schema, and what the first start decides for good.

use sqlx::{AnyConnection, AssertSqlSafe};
use weft_store::{Database, Migration, Store, StoreError};

const MIGRATIONS: &[Migration] = &[Migration::compatible(include_str!("../migrations/0001_users.sql"))];

/// Gives the database, and the salt that is its own.
pub(crate) async fn open(store: &Store, partitions: u32) -> Result<(Database, String), StoreError> {
    let database = store.open("user", MIGRATIONS).await?;
    let set_up = async |connection: &mut AnyConnection| {
        let insert = sqlx::query("INSERT INTO user_setup VALUES (1, $1, 0) ON CONFLICT DO NOTHING");
        let insert = insert.bind(uuid::Uuid::new_v4().simple().to_string());
        let is_first = insert.execute(&mut *connection).await?.rows_affected() > 0;
        for index in (0..partitions).filter(|_| is_first && database.is_postgres()) {
            let sql = format!(
                "CREATE TABLE users_{index} PARTITION OF users FOR VALUES WITH (MODULUS {partitions}, REMAINDER {index})"
            );
            sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut *connection).await?;
        }
        Ok(sqlx::query_scalar("SELECT salt FROM user_setup").fetch_one(connection).await?)
    };
    let salt = database.transact(set_up).await?;
    Ok((database, salt))
}
