//! Accounts and logins in a backup. The salt, and the counts of wrong guesses that it hashes, stay with
//! their database.

use std::sync::Arc;

use tokio::sync::mpsc;
use weft_proto::{
    Error, ErrorKind,
    backup::{Count, Head, ImportResponse, Part, Piece},
};
use weft_server::control::{
    Caller,
    backup::{Batches, Role},
};
use weft_store::{Store, Tables};

use crate::{Users, changes, vault};

#[derive(Clone)]
pub(crate) struct Backup {
    tables: Tables,
    users: Arc<Users>,
}

impl Backup {
    pub(crate) fn new(store: &Store, users: Arc<Users>) -> Self {
        let tables = Tables::new(store, "user", &["user_keys", "users", "user_logins"]);
        Self {
            tables: tables.counting(&[("user", "users WHERE state <> 2"), ("login", "user_logins")]),
            users,
        }
    }
}

#[tonic::async_trait]
impl Role for Backup {
    fn part(&self) -> Part {
        Part::Users
    }

    async fn export(&self, pieces: mpsc::Sender<Piece>) -> Result<Vec<Count>, Error> {
        let mut snapshot = self.tables.snapshot().await?;
        let key_proofs = vault::stored_keys(snapshot.connection()).await?.into_iter().collect();
        snapshot.export(self.part(), key_proofs, &pieces).await
    }

    async fn schema_version(&self) -> Result<u32, Error> {
        self.tables.schema_version().await
    }

    async fn check_import(&self, head: &Head, _: &Caller) -> Result<Vec<Count>, Error> {
        for (id, proof) in &head.key_proofs {
            self.users.vault.check_key(id, proof).map_err(|cause| {
                ErrorKind::CannotDecrypt.because(format!(
                    "this mesh's key file does not open the backup's mails and phones: {cause}. Give it the \
                     key file of the mesh that was backed up, under `keys` or as keys.json in its data folder"
                ))
            })?;
        }
        self.tables.counts().await
    }

    async fn import(&self, batches: Batches, _: &Caller) -> Result<ImportResponse, Error> {
        let mut replacement = self.tables.replace(batches).await?;
        changes::break_off(replacement.connection()).await?;
        replacement.commit().await?;
        self.users.changes.spread().await;
        Ok(ImportResponse::default())
    }
}
