//! Work on many accounts: listing them, and encrypting them anew.

use sqlx::{AnyConnection, AssertSqlSafe};
use weft_keys::KeyRing;
use weft_proto::{
    Error,
    user::{ReencryptResponse, User},
};

use crate::{
    Users,
    accounts::{masked, to_user},
    contact::Contact,
    row::Row,
};

const ROWS_PER_PAGE: usize = 500;
const UNREADABLE: &str = "(cannot decrypt)";

/// Opens the rows of one page. One that does not open must not stop the work on the others.
struct Opener<'a> {
    ring: &'a KeyRing,
    has_logged: bool,
}

impl<'a> Opener<'a> {
    fn new(ring: &'a KeyRing) -> Self {
        Self { ring, has_logged: false }
    }

    /// Only the first failure is logged, since under a retired key every row fails.
    fn open(&mut self, row: &Row) -> Option<[String; 2]> {
        let opened = row.sealed.open(self.ring, &row.id);
        if let (Err(cause), false) = (&opened, self.has_logged) {
            tracing::error!(id = row.id, %cause, "passed over a user whose mail or phone cannot be decrypted");
            self.has_logged = true;
        }
        opened.ok()
    }
}

impl Users {
    /// Up to `count` accounts whose names come after `after`, and that have these contacts.
    pub(crate) async fn list(
        &self,
        after: &str,
        count: usize,
        wanted: &[(Contact, String)],
    ) -> Result<Vec<User>, Error> {
        let rows = self.rows(after, count, wanted).await?;
        let ring = self.vault.ring_for(rows.iter().map(|row| &row.sealed))?;
        let mut opener = Opener::new(&ring);
        let show = |row: Row| {
            let contacts = opener.open(&row).map_or_else(|| [UNREADABLE; 2].map(String::from), masked);
            to_user(row, contacts)
        };
        Ok(rows.into_iter().map(show).collect())
    }

    async fn rows(&self, after: &str, count: usize, wanted: &[(Contact, String)]) -> Result<Vec<Row>, Error> {
        let (mut sql, mut indexes) =
            ("SELECT * FROM users WHERE state <> 2 AND username > $1".to_owned(), Vec::new());
        for (contact, text) in wanted.iter().filter(|(_, text)| !text.is_empty()) {
            indexes.push(self.vault.sealer().await?.index(*contact, text));
            // The second test lets the database use the partial index.
            sql += &format!(" AND {0}_index = ${1} AND {0}_index <> ''", contact.column(), 2 + indexes.len());
        }
        let read = async |connection: &mut AnyConnection| {
            let query = sqlx::query(AssertSqlSafe(sql + " ORDER BY username LIMIT $2"))
                .bind(after.replace('\0', ""))
                .bind(count as i64);
            let rows = indexes
                .into_iter()
                .fold(query, |query, index| query.bind(index))
                .fetch_all(connection)
                .await?;
            rows.iter().map(Row::from_sql).collect()
        };
        Ok(self.database.read(read).await?)
    }

    pub(crate) async fn reencrypt(&self, after: &str) -> Result<ReencryptResponse, Error> {
        let (sealer, rows) = (self.vault.sealer().await?, self.rows(after, ROWS_PER_PAGE, &[]).await?);
        let is_old = |row: &Row| !["", sealer.key_id()].contains(&&*row.sealed.key_id);
        let renew = async |connection: &mut AnyConnection| {
            let (mut opener, mut count) = (Opener::new(&sealer.ring), 0);
            if let Err(error) = sealer.record_key(connection).await? {
                return Ok(Err(error));
            }
            for listed in rows.iter().filter(|row| is_old(row)) {
                let Some(mut row) = Row::lock(connection, &listed.username).await? else { continue };
                let Some(contacts) = opener.open(&row) else { continue };
                row.sealed = match sealer.seal(&row.id, &contacts) {
                    Ok(sealed) => sealed,
                    Err(error) => return Ok(Err(error)),
                };
                row.write(connection).await?;
                count += 1;
            }
            Ok(Ok(count))
        };
        let count = self.database.transact(renew).await??;
        if let Some(last) = rows.get(ROWS_PER_PAGE - 1) {
            return Ok(ReencryptResponse {
                count,
                next_page_token: last.username.to_string(),
                keys_in_use: Vec::new(),
            });
        }
        let release = async |connection: &mut AnyConnection| {
            let sql = "DELETE FROM user_keys WHERE key_id <> $1 AND NOT EXISTS (SELECT 1 FROM users WHERE users.key_id = user_keys.key_id)";
            sqlx::query(sql).bind(sealer.key_id().to_owned()).execute(&mut *connection).await?;
            Ok(sqlx::query_scalar("SELECT key_id FROM user_keys ORDER BY key_id")
                .fetch_all(connection)
                .await?)
        };
        Ok(ReencryptResponse {
            count,
            next_page_token: String::new(),
            keys_in_use: self.database.transact(release).await?,
        })
    }
}
