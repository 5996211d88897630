//! Merged settings under flat keys. The server and the client finish them with the same code.

use std::borrow::Cow;

use indexmap::IndexMap;
use weft_keys::{Cipher, PREFIX};
use weft_proto::{Error, ErrorKind, config::ValueKind};

/// One setting.
#[derive(Clone)]
pub struct Value<'a> {
    /// As it is served.
    pub text: Cow<'a, str>,
    /// What its file wrote.
    pub kind: ValueKind,
    /// It was decrypted, or holds a value that was.
    pub is_secret: bool,
}

/// Settings in the order of their files.
#[derive(Clone, Default)]
pub struct Values<'a>(pub IndexMap<&'a str, Value<'a>, foldhash::fast::RandomState>);

impl<'a> Value<'a> {
    /// A value as it stands in a file.
    pub fn new(text: &'a str, kind: ValueKind) -> Self {
        Self { text: text.into(), kind, is_secret: false }
    }

    /// Whether it is still encrypted.
    pub fn is_sealed(&self) -> bool {
        !self.is_secret && self.text.starts_with(PREFIX)
    }

    /// Decrypts it, if it is encrypted, for these applications. The error names `key`.
    pub fn decrypt(&mut self, key: &str, cipher: &Cipher, applications: &[String]) -> Result<(), Error> {
        if self.is_sealed() {
            let plaintext = cipher.decrypt_for(applications, &self.text);
            let failed = |cause| ErrorKind::CannotDecrypt.because(format!("cannot decrypt {key}: {cause}"));
            (self.text, self.is_secret) = (plaintext.map_err(failed)?.into(), true);
        }
        Ok(())
    }
}

impl Values<'_> {
    /// Decrypts every `{cipher}` value for these applications.
    pub fn decrypt(&mut self, cipher: &Cipher, applications: &[String]) -> Result<(), Error> {
        self.0.iter_mut().try_for_each(|(key, value)| value.decrypt(key, cipher, applications))
    }
}
