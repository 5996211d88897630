//! Reads what Spring Cloud encrypted with a symmetric `encrypt.key`. Weft never writes this format,
//! since it cannot tell a changed value from a good one.

use std::fmt;

use aes::cipher::{BlockModeDecrypt, KeyIvInit, block_padding::Pkcs7};

use crate::KeyError;

const ROUNDS: u32 = 1024;
const IV_BYTES: usize = 16;

/// The AES key that Spring derives from `encrypt.key`.
#[derive(Clone, PartialEq)]
pub struct SpringKey([u8; 32]);

impl SpringKey {
    /// Spring's default for `encrypt.salt`.
    pub const DEFAULT_SALT: [u8; 4] = [0xde, 0xad, 0xbe, 0xef];

    /// Derives the key.
    pub fn new(password: &str, salt: &[u8]) -> Self {
        Self(pbkdf2::pbkdf2_hmac_array::<sha1::Sha1, 32>(password.as_bytes(), salt, ROUNDS))
    }
}

pub(crate) fn decrypt(key: Option<&SpringKey>, mut text: &str) -> Result<Vec<u8>, KeyError> {
    // Prefixes such as `{key:alias}` choose among RSA keys, and mean nothing with a symmetric one.
    while let Some((_, rest)) = text.strip_prefix('{').and_then(|text| text.split_once('}')) {
        text = rest;
    }
    let bytes = hex::decode(text).map_err(|_| KeyError::Malformed)?;
    let (iv, blocks) = bytes.split_first_chunk::<IV_BYTES>().ok_or(KeyError::Malformed)?;
    let key = key.ok_or(KeyError::NoSpringKey)?;
    let cipher = cbc::Decryptor::<aes::Aes256>::new(&key.0.into(), iv.into());
    cipher.decrypt_padded_vec::<Pkcs7>(blocks).map_err(|_| KeyError::Mismatch)
}

impl fmt::Debug for SpringKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SpringKey")
    }
}
