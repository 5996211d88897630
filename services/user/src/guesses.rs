//! Throttles wrong passwords. The counts are in the database, so they hold across replicas and restarts.

use std::{net::IpAddr, time::Duration};

use sha2::{Digest, Sha256};
use sqlx::AnyConnection;
use weft_proto::{Error, ErrorKind};
use weft_store::StoreError;

use crate::{
    Users,
    passwords::Password,
    row::{ACTIVE, Row},
    settings::Rate,
    username::Username,
};

pub(crate) fn login_failed() -> Error {
    ErrorKind::LoginFailed.because("the username or the password is wrong")
}

impl Users {
    /// The account, if this is its password and it is active. Every other case takes the same steps.
    pub(crate) async fn prove(
        &self,
        name: Option<&Username>,
        password: &str,
        origin: IpAddr,
    ) -> Result<Row, Error> {
        let quotas = &self.settings.quotas;
        let subjects = [
            (self.account_subject(name.map_or("", |name| name)), quotas.guesses_by_account),
            (self.subject("origin", &origin.to_string()), quotas.guesses_by_origin),
        ];
        self.check_guesses(&subjects).await?;
        // Only wrong guesses count, so right ones in parallel all pass. Looking again with the thread in
        // hand, and counting before it is given back, lets no more wrong ones through than there are threads.
        let turn = self.hasher.turn(origin).await?;
        self.check_guesses(&subjects).await?;
        let row = match name {
            Some(name) => self.database.read(async |connection| Row::read(connection, name).await).await?,
            None => None,
        };
        let is_right =
            turn.verify(Password::guess(password), row.as_ref().map(|row| row.password.clone())).await?;
        if let Some(row) = row.filter(|row| is_right && row.state == ACTIVE) {
            return Ok(row);
        }
        self.database.transact(async |connection| self.count_guess(connection, &subjects).await).await?;
        Err(login_failed())
    }

    pub(crate) async fn forget_guesses(
        &self,
        connection: &mut AnyConnection,
        name: &str,
    ) -> Result<(), StoreError> {
        let delete = sqlx::query("DELETE FROM user_guesses WHERE subject = $1");
        Ok(delete.bind(self.account_subject(name)).execute(connection).await.map(drop)?)
    }

    fn account_subject(&self, name: &str) -> String {
        self.subject("account", name)
    }

    /// Hashed, since people type passwords into the field for the name.
    fn subject(&self, kind: &str, text: &str) -> String {
        hex::encode(&Sha256::digest(format!("{}:{kind}:{text}", self.salt))[..16])
    }

    async fn check_guesses(&self, subjects: &[(String, Rate); 2]) -> Result<(), Error> {
        let read = async |connection: &mut AnyConnection| {
            let sql = "SELECT COALESCE(MAX(ends), 0) FROM user_guesses WHERE subject = $1 AND guesses >= $2 OR subject = $3 AND guesses >= $4";
            let mut query = sqlx::query_scalar::<_, i64>(sql);
            for (subject, rate) in subjects {
                query = query.bind(subject.clone()).bind(i64::from(rate.limit.get()));
            }
            match query.fetch_one(&mut *connection).await? {
                0 => Ok(0),
                ends => Ok(ends - self.database.now(connection).await?),
            }
        };
        match self.database.read(read).await? {
            ..=0 => Ok(()),
            left => Err(ErrorKind::OverQuota
                .because("too many wrong passwords")
                .retry_after(Duration::from_millis(left as u64))),
        }
    }

    async fn count_guess(
        &self,
        connection: &mut AnyConnection,
        subjects: &[(String, Rate); 2],
    ) -> Result<(), StoreError> {
        let now = self.database.now(connection).await?;
        let sql = "INSERT INTO user_guesses VALUES ($1, 1, $3) ON CONFLICT (subject) DO UPDATE SET
            guesses = CASE WHEN user_guesses.ends > $2 THEN user_guesses.guesses + 1 ELSE 1 END,
            ends = CASE WHEN user_guesses.ends > $2 THEN user_guesses.ends ELSE $3 END";
        for (subject, rate) in subjects {
            sqlx::query(sql)
                .bind(subject.clone())
                .bind(now)
                .bind(now + rate.per.as_millis() as i64)
                .execute(&mut *connection)
                .await?;
        }
        Ok(())
    }
}
