//! Login tokens. Only their hashes are stored.

use std::{net::IpAddr, time::Duration};

use sha2::{Digest, Sha256};
use sqlx::{AnyConnection, AssertSqlSafe};
use tokio::time;
use weft_proto::{Error, ErrorKind, relay::LOGIN_PREFIX};
use weft_store::StoreError;

use crate::{
    Users, changes,
    guesses::login_failed,
    row::{ACTIVE, Row},
    username::Username,
};

/// One more ends the account's oldest.
const MAX_LOGINS: i64 = 1000;
const SWEEP: Duration = Duration::from_secs(60);

pub(crate) struct Login {
    pub(crate) row: Row,
    fingerprint: String,
    /// In milliseconds, by the database's clock.
    pub(crate) expires: i64,
    pub(crate) time_left: Duration,
}

fn fingerprint(token: &[u8]) -> String {
    hex::encode(Sha256::digest(token))
}

pub(crate) async fn end_all(connection: &mut AnyConnection, name: &Username) -> Result<(), StoreError> {
    Ok(sqlx::query("DELETE FROM user_logins WHERE username = $1")
        .bind(name.to_string())
        .execute(connection)
        .await
        .map(drop)?)
}

impl Users {
    /// Gives the token, and when it expires.
    pub(crate) async fn log_in(
        &self,
        name: &str,
        password: &str,
        origin: IpAddr,
    ) -> Result<(String, i64), Error> {
        let proven = self.prove(name.parse().ok().as_ref(), password, origin).await?;
        let (name, token) =
            (&proven.username, format!("{LOGIN_PREFIX}{}", hex::encode(crate::random::<24>()?)));
        let store = async |connection: &mut AnyConnection| {
            // The password can have been changed, or the account disabled, during the hashing.
            if !Row::lock(connection, name)
                .await?
                .is_some_and(|row| row.state == ACTIVE && row.password == proven.password)
            {
                return Ok(None);
            }
            let expires = self.database.now(connection).await? + self.settings.login_time.as_millis() as i64;
            let trim = "DELETE FROM user_logins WHERE username = $1 AND expires <=
                (SELECT expires FROM user_logins WHERE username = $1 ORDER BY expires DESC LIMIT 1 OFFSET $2)";
            let ended = sqlx::query(trim)
                .bind(name.to_string())
                .bind(MAX_LOGINS - 1)
                .execute(&mut *connection)
                .await?;
            let insert = sqlx::query("INSERT INTO user_logins VALUES ($1, $2, $3)")
                .bind(fingerprint(token.as_bytes()));
            insert.bind(name.to_string()).bind(expires).execute(&mut *connection).await?;
            self.forget_guesses(connection, name).await?;
            if ended.rows_affected() > 0 {
                changes::record(connection, name, true).await?;
            }
            Ok(Some(expires))
        };
        let expires = self.database.transact(store).await?.ok_or_else(login_failed)?;
        Ok((token, expires))
    }

    /// Nothing for a token that is not valid.
    pub(crate) async fn find_login(&self, token: &[u8]) -> Result<Option<Login>, Error> {
        let fingerprint = fingerprint(token);
        let read = async |connection: &mut AnyConnection| {
            let query = sqlx::query_as("SELECT username, expires FROM user_logins WHERE fingerprint = $1")
                .bind(fingerprint.clone());
            let Some((name, expires)): Option<(String, i64)> = query.fetch_optional(&mut *connection).await?
            else {
                return Ok(None);
            };
            let left = expires - self.database.now(connection).await?;
            let row = Row::read(connection, &Username::stored(name))
                .await?
                .filter(|row| row.state == ACTIVE && left > 0);
            Ok(row.map(|row| Login {
                row,
                fingerprint,
                expires,
                time_left: Duration::from_millis(left as u64),
            }))
        };
        Ok(self.database.read(read).await?)
    }

    pub(crate) async fn login(&self, token: Option<&[u8]>) -> Result<Login, Error> {
        let refusal = |cause| ErrorKind::Unauthenticated.because(cause);
        let token = token.ok_or_else(|| refusal("this needs a login: send `authorization: Bearer TOKEN`"))?;
        self.find_login(token).await?.ok_or_else(|| refusal("the login is not known, or has ended"))
    }

    pub(crate) async fn log_out(&self, login: &Login, is_everywhere: bool) -> Result<(), Error> {
        let end = async |connection: &mut AnyConnection| {
            if is_everywhere {
                Row::lock(connection, &login.row.username).await?;
                end_all(connection, &login.row.username).await?;
            } else {
                let delete = sqlx::query("DELETE FROM user_logins WHERE fingerprint = $1");
                delete.bind(login.fingerprint.clone()).execute(&mut *connection).await?;
            }
            changes::record(connection, &login.row.username, true).await
        };
        self.database.transact(end).await?;
        self.changes.catch_up().await;
        Ok(())
    }

    /// Removes the logins and the counts of guesses whose time is over.
    pub(crate) async fn sweep(&self) {
        loop {
            time::sleep(SWEEP).await;
            for table in [["user_logins", "fingerprint", "expires"], ["user_guesses", "subject", "ends"]] {
                while self.delete_some(table).await.is_ok_and(|count| count > 0) {}
            }
        }
    }

    async fn delete_some(&self, [table, key, end]: [&str; 3]) -> Result<u64, StoreError> {
        // It takes rows in no order, so waiting for one could deadlock with a login or a guess.
        let lock = if self.database.is_postgres() { "FOR UPDATE SKIP LOCKED" } else { "" };
        let sql = format!(
            "DELETE FROM {table} WHERE {key} IN (SELECT {key} FROM {table} WHERE {end} < $1 LIMIT 1000 {lock})"
        );
        let delete = async |connection: &mut AnyConnection| {
            let now = self.database.now(connection).await?;
            Ok(sqlx::query(AssertSqlSafe(sql)).bind(now).execute(connection).await?.rows_affected())
        };
        self.database.transact(delete).await
    }
}
