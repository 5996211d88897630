//! One key, and what it does to bytes.

use std::fmt;

use aes_gcm::{
    Aes256Gcm, Nonce,
    aead::{Aead, Generate, KeyInit, Payload},
};
use hpke::{
    Deserializable, Kem as _, OpModeR, OpModeS, Serializable, aead::AesGcm256, kdf::HkdfSha256,
    kem::X25519HkdfSha256 as Kem,
};
use serde::{Deserialize, Serialize};

use crate::KeyError;

const NONCE_BYTES: usize = 12;
const ENCAPSULATION_BYTES: usize = 32;
const HPKE_INFO: &[u8] = b"weft key ring 1";

/// How a key encrypts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum KeyKind {
    /// AES-256-GCM. Whoever can encrypt can decrypt.
    Shared,
    /// HPKE (RFC 9180) with X25519, HKDF-SHA256 and AES-256-GCM.
    Pair,
    /// The half of a pair that encrypts.
    Public,
}

/// What a key may be used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum KeyState {
    /// It encrypts and decrypts.
    Active,
    /// It only decrypts.
    Standby,
    /// It does neither, but can be activated again.
    Retired,
}

/// A key of a ring.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Key {
    /// Names it in ciphertexts.
    pub id: String,
    /// How it encrypts.
    pub kind: KeyKind,
    /// What it may be used for.
    pub state: KeyState,
    #[serde(with = "hex")]
    material: [u8; 32],
}

impl Key {
    pub(crate) fn generate(kind: KeyKind, state: KeyState) -> Self {
        Self { id: hex::encode(<[u8; 4]>::generate()), kind, state, material: Generate::generate() }
    }

    pub(crate) fn public_half(&self) -> Option<Self> {
        let material = match self.kind {
            KeyKind::Shared => return None,
            KeyKind::Pair => {
                Kem::sk_to_pk(&Deserializable::from_bytes(&self.material).ok()?).to_bytes().into()
            }
            KeyKind::Public => self.material,
        };
        Some(Self { kind: KeyKind::Public, material, ..self.clone() })
    }

    /// Gives the nonce or the encapsulated key, and then the ciphertext with its tag.
    pub(crate) fn seal(&self, context: &[u8], plaintext: &[u8]) -> Option<Vec<u8>> {
        let Some(public) = self.public_half() else {
            let (cipher, nonce) = (Aes256Gcm::new(&self.material.into()), Nonce::generate());
            let sealed = cipher.encrypt(&nonce, Payload { msg: plaintext, aad: context }).ok()?;
            return Some([&nonce[..], &sealed].concat());
        };
        let public = Deserializable::from_bytes(&public.material).ok()?;
        let seal = hpke::single_shot_seal::<AesGcm256, HkdfSha256, Kem>;
        let (encapsulated, sealed) = seal(&OpModeS::Base, &public, HPKE_INFO, plaintext, context).ok()?;
        Some([&encapsulated.to_bytes()[..], &sealed].concat())
    }

    pub(crate) fn open(&self, context: &[u8], sealed: &[u8]) -> Result<Vec<u8>, KeyError> {
        let with_shared = || {
            let (nonce, msg) = sealed.split_first_chunk::<NONCE_BYTES>()?;
            Aes256Gcm::new(&self.material.into()).decrypt(nonce.into(), Payload { msg, aad: context }).ok()
        };
        let with_private = || {
            let (encapsulated, sealed) = sealed.split_at_checked(ENCAPSULATION_BYTES)?;
            let private = Deserializable::from_bytes(&self.material).ok()?;
            let encapsulated = Deserializable::from_bytes(encapsulated).ok()?;
            let open = hpke::single_shot_open::<AesGcm256, HkdfSha256, Kem>;
            open(&OpModeR::Base, &private, &encapsulated, HPKE_INFO, sealed, context).ok()
        };
        match (self.state, self.kind) {
            (KeyState::Retired, _) => Err(KeyError::Retired(self.id.clone())),
            (_, KeyKind::Public) => Err(KeyError::OnlyPublic(self.id.clone())),
            (_, KeyKind::Shared) => with_shared().ok_or(KeyError::Mismatch),
            (_, KeyKind::Pair) => with_private().ok_or(KeyError::Mismatch),
        }
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Key").field(&self.id).field(&self.kind).field(&self.state).finish()
    }
}
