//! The stored tokens in a backup.

use tokio::sync::mpsc;
use weft_proto::{Error, backup::*};
use weft_server::control::{
    Caller,
    backup::{Batches, Role},
};
use weft_store::{Key, Replacement, Store, Tables};

use crate::{
    Tokens,
    tokens::{BY_FINGERPRINT, BY_NAME, Record},
};

pub(crate) fn tables(store: &Store) -> Tables {
    Tables::new(store, "admin", &[])
        .with_ledger::<Record>("tokens", &[])
        .counting(&[("token", "weft_records WHERE ledger = 'tokens' AND key LIKE 'name %'")])
}

impl Tokens {
    /// The caller's token, if a restore would replace it.
    fn stored_token(&self, caller: &Caller) -> Option<Record> {
        let name = Some(&caller.identity.as_ref()?.name).filter(|name| !self.is_declared(name))?;
        self.stored.read().get(&Key::new(BY_NAME, name)).map(|record| Record::clone(record))
    }

    /// So that a restore cannot lock its caller out. Gives the name, which has a number if it was taken.
    async fn keep(&self, replacement: &mut Replacement<'_>, mut own: Record) -> Result<String, Error> {
        let (by_fingerprint, first_name) =
            (Key::new(BY_FINGERPRINT, &own.fingerprint), own.token.name.clone());
        if replacement.has(&by_fingerprint).await? {
            return Ok(String::new());
        }
        let mut number = 1;
        while self.is_declared(&own.token.name)
            || replacement.has(&Key::new(BY_NAME, &own.token.name)).await?
        {
            number += 1;
            own.token.name = format!("{first_name:.55}-{number}");
        }
        replacement.add(&by_fingerprint, &own).await?;
        replacement.add(&Key::new(BY_NAME, &own.token.name), &own).await?;
        Ok(own.token.name)
    }
}

#[tonic::async_trait]
impl Role for Tokens {
    fn part(&self) -> Part {
        Part::Tokens
    }

    async fn export(&self, pieces: mpsc::Sender<Piece>) -> Result<Vec<Count>, Error> {
        self.tables.snapshot().await?.export(self.part(), Default::default(), &pieces).await
    }

    async fn schema_version(&self) -> Result<u32, Error> {
        self.tables.schema_version().await
    }

    async fn check_import(&self, _: &Head, caller: &Caller) -> Result<Vec<Count>, Error> {
        let (mut counts, own) = (self.tables.counts().await?, u64::from(self.stored_token(caller).is_some()));
        counts.iter_mut().for_each(|tokens| tokens.number = tokens.number.saturating_sub(own));
        Ok(counts)
    }

    async fn import(&self, batches: Batches, caller: &Caller) -> Result<ImportResponse, Error> {
        let mut replacement = self.tables.replace(batches).await?;
        let kept_token = match self.stored_token(caller) {
            Some(own) => self.keep(&mut replacement, own).await?,
            None => String::new(),
        };
        replacement.commit().await?;
        self.stored.catch_up().await?;
        self.stored.spread().await;
        Ok(ImportResponse { kept_token })
    }
}
