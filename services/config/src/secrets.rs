//! The server's keys, which follow their file.

use std::{path::PathBuf, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time;
use weft_keys::{Cipher, Decrypted, KeyError, KeyRing, SpringKey};
use weft_proto::{Error, ErrorKind, admin::TokenKind};
use weft_server::control::Caller;

use crate::{access::own_application, changes::Changes, query};

const POLL: Duration = Duration::from_secs(1);
pub(crate) const MAX_PLAINTEXT_BYTES: usize = 256 << 10;

pub(crate) struct Secrets {
    file: Option<PathBuf>,
    cipher: Mutex<Arc<Cipher>>,
    changes: Changes,
}

impl Secrets {
    pub(crate) fn open(
        file: Option<PathBuf>,
        spring: Option<SpringKey>,
        changes: Changes,
    ) -> Result<Self, KeyError> {
        let ring = file.as_ref().map(KeyRing::load).transpose()?.unwrap_or_default();
        Ok(Self { file, cipher: Mutex::new(Arc::new(Cipher { ring, spring })), changes })
    }

    pub(crate) fn cipher(&self) -> Arc<Cipher> {
        self.cipher.lock().clone()
    }

    /// With a key that was activated or retired a moment ago.
    pub(crate) fn fresh_cipher(&self) -> Arc<Cipher> {
        let _ = self.reload();
        self.cipher()
    }

    pub(crate) fn encrypt(
        &self,
        caller: &Caller,
        application: &str,
        plaintext: &str,
    ) -> Result<String, Error> {
        // Over HTTP, every kind of token gets this far.
        if caller
            .identity
            .as_ref()
            .is_some_and(|it| !matches!(it.kind, TokenKind::Admin | TokenKind::Service))
        {
            return Err(ErrorKind::Forbidden.because("only an admin or a service may encrypt"));
        }
        let application = query::application(application)?;
        if let Some(own) = own_application(caller).filter(|own| **own != application) {
            return Err(
                ErrorKind::Forbidden.because(format!("the token encrypts for {own}, not for {application}"))
            );
        }
        if plaintext.len() > MAX_PLAINTEXT_BYTES {
            return Err(ErrorKind::BadRequest.because("plaintext: at most 256 KiB"));
        }
        self.fresh_cipher()
            .encrypt(&application, plaintext)
            .map_err(|error| ErrorKind::NotFound.because(error.to_string()))
    }

    pub(crate) fn decrypt(&self, caller: &Caller, ciphertext: &str) -> Result<Decrypted, Error> {
        if caller.identity.as_ref().is_some_and(|identity| identity.kind != TokenKind::Admin) {
            return Err(ErrorKind::Forbidden.because("only an admin may decrypt"));
        }
        let decrypted = self.fresh_cipher().decrypt(ciphertext);
        let decrypted = decrypted
            .map_err(|error| ErrorKind::BadRequest.because(format!("cannot decrypt the value: {error}")))?;
        tracing::info!(application = decrypted.application, by = caller.name(), "decrypted a value");
        Ok(decrypted)
    }

    pub(crate) async fn follow(&self) {
        let mut was_failing = false;
        while self.file.is_some() {
            time::sleep(POLL).await;
            let result = self.reload();
            if let (Err(error), false) = (&result, was_failing) {
                tracing::error!(%error, "kept the last good keys");
            }
            was_failing = result.is_err();
        }
    }

    fn reload(&self) -> Result<(), KeyError> {
        let Some(file) = &self.file else { return Ok(()) };
        // Under the lock, an older read cannot overtake a newer one.
        let mut cipher = self.cipher.lock();
        let ring = KeyRing::load(file)?;
        if ring != cipher.ring {
            *cipher = Arc::new(Cipher { ring, spring: cipher.spring.clone() });
            self.changes.announce();
            tracing::info!("reloaded the keys");
        }
        Ok(())
    }
}
