//! An account as it is stored, and every statement about one account.

use sqlx::{AnyConnection, Row as _, any::AnyRow};
use weft_store::StoreError;

use crate::{username::Username, vault::Sealed};

pub(crate) const ACTIVE: i64 = 0;
pub(crate) const DISABLED: i64 = 1;
const DELETED: i64 = 2;

const EXISTS: &str = "SELECT 1 FROM users WHERE username = $1";
const READ: &str = "SELECT * FROM users WHERE username = $1 AND state <> 2";
/// An update that changes nothing locks the row in both dialects.
const LOCK: &str = "UPDATE users SET state = state WHERE username = $1 AND state <> 2 RETURNING *";
const WRITE: &str = "UPDATE users SET state = $2, password = $3, roles = $4, display_name = $5, key_id = $6,
    mail = $7, phone = $8, mail_index = $9, phone_index = $10 WHERE username = $1";
const INSERT: &str = "INSERT INTO users
    (username, state, password, roles, display_name, key_id, mail, phone, mail_index, phone_index, id, created)
    VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12) ON CONFLICT DO NOTHING";

#[derive(Clone)]
pub(crate) struct Row {
    pub(crate) username: Username,
    pub(crate) id: String,
    pub(crate) state: i64,
    pub(crate) password: String,
    /// Between commas.
    pub(crate) roles: String,
    pub(crate) display_name: String,
    pub(crate) sealed: Sealed,
    pub(crate) created: i64,
}

impl Row {
    pub(crate) fn from_sql(row: &AnyRow) -> Result<Self, StoreError> {
        let text = |column: &str| row.try_get::<String, _>(column);
        let (mail, phone) = (row.try_get("mail")?, row.try_get("phone")?);
        Ok(Self {
            username: Username::stored(text("username")?),
            id: text("id")?,
            state: row.try_get("state")?,
            password: text("password")?,
            roles: text("roles")?,
            display_name: text("display_name")?,
            sealed: Sealed {
                key_id: text("key_id")?,
                mail,
                phone,
                mail_index: text("mail_index")?,
                phone_index: text("phone_index")?,
            },
            created: row.try_get("created")?,
        })
    }

    /// Deleted accounts count.
    pub(crate) async fn exists(connection: &mut AnyConnection, name: &Username) -> Result<bool, StoreError> {
        Ok(sqlx::query(EXISTS).bind(name.to_string()).fetch_optional(connection).await?.is_some())
    }

    pub(crate) async fn read(
        connection: &mut AnyConnection,
        name: &Username,
    ) -> Result<Option<Self>, StoreError> {
        Self::fetch(connection, READ, name).await
    }

    /// Nobody else changes the account or adds a login to it until the transaction ends.
    pub(crate) async fn lock(
        connection: &mut AnyConnection,
        name: &Username,
    ) -> Result<Option<Self>, StoreError> {
        Self::fetch(connection, LOCK, name).await
    }

    async fn fetch(
        connection: &mut AnyConnection,
        sql: &'static str,
        name: &Username,
    ) -> Result<Option<Self>, StoreError> {
        let row = sqlx::query(sql).bind(name.to_string()).fetch_optional(connection).await?;
        row.as_ref().map(Self::from_sql).transpose()
    }

    pub(crate) async fn write(&self, connection: &mut AnyConnection) -> Result<(), StoreError> {
        Ok(self.statement(WRITE).execute(connection).await.map(drop)?)
    }

    /// Says whether the name was free.
    pub(crate) async fn insert(&self, connection: &mut AnyConnection) -> Result<bool, StoreError> {
        let insert = self.statement(INSERT).bind(self.id.clone()).bind(self.created);
        Ok(insert.execute(connection).await?.rows_affected() > 0)
    }

    /// Leaves only the name and the id.
    pub(crate) fn erase(&mut self) {
        (self.password, self.roles, self.display_name, self.sealed) = Default::default();
        self.state = DELETED;
    }

    pub(crate) fn roles(&self) -> Vec<String> {
        self.roles.split_terminator(',').map(String::from).collect()
    }

    fn statement(&self, sql: &'static str) -> weft_store::Statement {
        let Self { username, state, password, roles, display_name, sealed, .. } = self.clone();
        let statement = sqlx::query(sql)
            .bind(username.to_string())
            .bind(state)
            .bind(password)
            .bind(roles)
            .bind(display_name);
        statement
            .bind(sealed.key_id)
            .bind(sealed.mail)
            .bind(sealed.phone)
            .bind(sealed.mail_index)
            .bind(sealed.phone_index)
    }
}

#[cfg(test)]
mod tests {
    use sqlx::{AssertSqlSafe, Connection, PgConnection};
    use weft_store::Store;

    use super::*;

    #[tokio::test]
    #[ignore = "needs PostgreSQL: run scripts/check servers"]
    async fn each_statement_about_one_account_touches_one_of_16_partitions() {
        let server =
            std::env::var("WEFT_TEST_POSTGRES").expect("WEFT_TEST_POSTGRES must be a superuser's URL");
        let name = format!("weft_test_{}", uuid::Uuid::new_v4().simple());
        let mut admin = PgConnection::connect(&server).await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(format!("CREATE DATABASE {name}"))).execute(&mut admin).await.unwrap();
        let url = format!("{server}{}dbname={name}", if server.contains('?') { '&' } else { '?' });
        crate::setup::open(&Store::postgres(&url), 16).await.unwrap();

        let mut connection = PgConnection::connect(&url).await.unwrap();
        let mut partitions = async |sql: String| {
            let plan = sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(&mut connection).await.unwrap();
            let lines = plan.iter().map(|row| row.get::<String, _>(0));
            lines
                .filter(|line| {
                    line.contains("Scan") && !line.contains("Bitmap Index") && line.contains(" on users_")
                })
                .count()
        };
        assert_eq!(partitions("EXPLAIN SELECT * FROM users".into()).await, 16);
        for mode in ["custom", "generic"] {
            for (sql, others) in
                [(EXISTS, ""), (READ, ""), (LOCK, ""), (WRITE, ", 0, '', '', '', '', '', '', '', ''")]
            {
                let explain = format!("EXPLAIN EXECUTE one('alice'{others}); DEALLOCATE one");
                let script =
                    format!("SET plan_cache_mode = force_{mode}_plan; PREPARE one AS {sql}; {explain}");
                assert_eq!(partitions(script).await, 1, "{mode}: {sql}");
            }
        }
    }
}
