//! Encrypts mails and phones, and makes the keyed hashes by which they are found.
//!
//! The hashes have a key of their own, which is stored under each key of the ring that is in use. So a
//! rotation leaves the indexes alone, and a start can tell at once whether it has the right key file.

use std::path::PathBuf;

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use sqlx::AnyConnection;
use weft_keys::{KeyError, KeyKind, KeyRing};
use weft_proto::{Error, ErrorKind};
use weft_store::{Database, StoreError};

use crate::contact::Contact;

const INDEX_KEY_CONTEXT: &[u8] = b"user 1:index key";

pub(crate) struct Vault {
    database: Database,
    file: Option<PathBuf>,
}

/// A row's five columns. All are empty if it has neither a mail nor a phone.
#[derive(Clone, Default)]
pub(crate) struct Sealed {
    pub(crate) key_id: String,
    pub(crate) mail: Vec<u8>,
    pub(crate) phone: Vec<u8>,
    pub(crate) mail_index: String,
    pub(crate) phone_index: String,
}

/// The keys as they are now.
pub(crate) struct Sealer {
    pub(crate) ring: KeyRing,
    index_key: Vec<u8>,
}

fn unusable(cause: impl std::fmt::Display) -> Error {
    tracing::error!(%cause, "cannot use the keys for mails and phones");
    ErrorKind::CannotDecrypt.because("the server has no key for mails and phones; its log has the cause")
}

fn context(user_id: &str, contact: Contact) -> Vec<u8> {
    format!("user 1:{user_id}:{}", contact.column()).into_bytes()
}

/// Each key's id, with the indexes' key encrypted by it.
pub(crate) async fn stored_keys(
    connection: &mut AnyConnection,
) -> Result<Vec<(String, Vec<u8>)>, StoreError> {
    Ok(sqlx::query_as("SELECT key_id, index_key FROM user_keys").fetch_all(connection).await?)
}

/// Nothing until the first mail or phone is stored.
async fn stored_index_key(
    connection: &mut AnyConnection,
    ring: &KeyRing,
) -> Result<Option<Result<Vec<u8>, Error>>, StoreError> {
    let stored = stored_keys(connection).await?;
    let opened = stored.iter().map(|(id, wrapped)| ring.open(id, INDEX_KEY_CONTEXT, wrapped));
    Ok(opened.reduce(Result::or).map(|key| key.map_err(unusable)))
}

impl Sealed {
    /// The mail and the phone.
    pub(crate) fn open(&self, ring: &KeyRing, user_id: &str) -> Result<[String; 2], KeyError> {
        let open = |contact, bytes: &[u8]| {
            if bytes.is_empty() {
                return Ok(String::new());
            }
            let text = ring.open(&self.key_id, &context(user_id, contact), bytes)?;
            Ok::<_, KeyError>(String::from_utf8_lossy(&text).into_owned())
        };
        Ok([open(Contact::Mail, &self.mail)?, open(Contact::Phone, &self.phone)?])
    }
}

impl Vault {
    /// The inner error says that the file does not open what is stored.
    pub(crate) async fn open(
        database: Database,
        file: Option<PathBuf>,
    ) -> Result<Result<Self, KeyError>, StoreError> {
        let (stored, vault) = (database.read(stored_keys).await?, Self { database, file });
        Ok(stored.iter().try_for_each(|(id, wrapped)| vault.check_key(id, wrapped)).map(|()| vault))
    }

    /// Whether the file opens one of the [`stored_keys`], of this database or another.
    pub(crate) fn check_key(&self, id: &str, wrapped: &[u8]) -> Result<(), KeyError> {
        self.ring()?.open(id, INDEX_KEY_CONTEXT, wrapped).map(drop)
    }

    /// The file is small, and reading it each time follows a rotation at once.
    fn ring(&self) -> Result<KeyRing, KeyError> {
        self.file.as_ref().map_or_else(|| Ok(KeyRing::default()), KeyRing::load)
    }

    /// A row's mail and phone.
    pub(crate) fn unseal(&self, user_id: &str, sealed: &Sealed) -> Result<[String; 2], Error> {
        let ring = self.ring_for([sealed])?;
        sealed
            .open(&ring, user_id)
            .map_err(|error| unusable(format_args!("the user with the id {user_id}: {error}")))
    }

    /// Rows without a mail or a phone need no key file.
    pub(crate) fn ring_for<'r>(&self, rows: impl IntoIterator<Item = &'r Sealed>) -> Result<KeyRing, Error> {
        let is_needed = rows.into_iter().any(|sealed| !sealed.mail.is_empty() || !sealed.phone.is_empty());
        if is_needed { self.ring().map_err(unusable) } else { Ok(KeyRing::default()) }
    }

    pub(crate) async fn sealer(&self) -> Result<Sealer, Error> {
        let ring = self.ring().map_err(unusable)?;
        if ring.active().map_err(unusable)?.kind == KeyKind::Public {
            return Err(unusable("the active key is only the public half of a pair"));
        }
        // Read each time, since a restore on any replica replaces it.
        let stored = self.database.read(async |connection| stored_index_key(connection, &ring).await).await?;
        let index_key = match stored {
            Some(key) => key?,
            None => self.make_index_key(&ring).await?,
        };
        Ok(Sealer { ring, index_key })
    }

    async fn make_index_key(&self, ring: &KeyRing) -> Result<Vec<u8>, Error> {
        let fresh = crate::random::<32>()?;
        let load = async |connection: &mut AnyConnection| {
            // Replicas that both find none must not make two.
            sqlx::query("UPDATE user_setup SET one = 1").execute(&mut *connection).await?;
            if let Some(key) = stored_index_key(connection, ring).await? {
                return Ok(key);
            }
            let sealer = Sealer { ring: ring.clone(), index_key: fresh.to_vec() };
            Ok(sealer.record_key(connection).await?.map(|()| sealer.index_key))
        };
        self.database.transact(load).await?
    }
}

impl Sealer {
    pub(crate) fn key_id(&self) -> &str {
        self.ring.active().map_or("", |key| &key.id)
    }

    /// Empty for an empty text.
    pub(crate) fn index(&self, contact: Contact, text: &str) -> String {
        let hash = Hmac::<Sha256>::new_from_slice(&self.index_key).ok().filter(|_| !text.is_empty());
        let message = format!("{}:{}", contact.column(), contact.essence(text));
        hash.map(|hash| hex::encode(&hash.chain_update(message).finalize().into_bytes()[..16]))
            .unwrap_or_default()
    }

    pub(crate) fn seal(&self, user_id: &str, [mail, phone]: &[String; 2]) -> Result<Sealed, Error> {
        let seal = |contact, text: &str| match text {
            "" => Ok(Vec::new()),
            _ => self
                .ring
                .seal(&context(user_id, contact), text.as_bytes())
                .map(|(_, bytes)| bytes)
                .map_err(unusable),
        };
        Ok(Sealed {
            key_id: if mail.is_empty() && phone.is_empty() { "" } else { self.key_id() }.to_owned(),
            mail: seal(Contact::Mail, mail)?,
            phone: seal(Contact::Phone, phone)?,
            mail_index: self.index(Contact::Mail, mail),
            phone_index: self.index(Contact::Phone, phone),
        })
    }

    /// Belongs in each transaction that stores what this sealed.
    pub(crate) async fn record_key(
        &self,
        connection: &mut AnyConnection,
    ) -> Result<Result<(), Error>, StoreError> {
        // It matches no row, but waits for a restore that is under way, and keeps a new one waiting.
        sqlx::query("DELETE FROM user_keys WHERE key_id = ''").execute(&mut *connection).await?;
        match stored_index_key(connection, &self.ring).await?.transpose() {
            Ok(Some(stored)) if stored != self.index_key => {
                return Ok(Err(ErrorKind::Conflict.because("the users were restored meanwhile: try again")));
            }
            Err(error) => return Ok(Err(error)),
            Ok(_) => {}
        }
        let (id, wrapped) = match self.ring.seal(INDEX_KEY_CONTEXT, &self.index_key) {
            Ok(sealed) => sealed,
            Err(error) => return Ok(Err(unusable(error))),
        };
        let insert = sqlx::query("INSERT INTO user_keys VALUES ($1, $2) ON CONFLICT DO NOTHING");
        insert.bind(id.to_owned()).bind(wrapped).execute(connection).await?;
        Ok(Ok(()))
    }
}
