//! An issuer's public keys.

use std::{fs::File, io::Read, path::Path};

use jsonwebtoken::{
    Algorithm, DecodingKey,
    jwk::{AlgorithmParameters, Jwk, PublicKeyUse},
};
use serde::Deserialize;

use crate::settings::{JwtSettings, KeySource};

const MAX_BYTES: usize = 1 << 20;
const MAX_KEYS: usize = 100;

pub(crate) struct Key {
    pub(super) jwk: Jwk,
    pub(super) decoding: DecodingKey,
}

#[derive(Deserialize)]
struct KeySet {
    keys: Vec<serde_json::Value>,
}

impl Key {
    /// A token that names no key may be from any.
    pub(super) fn fits(&self, id: Option<&String>, algorithm: Algorithm) -> bool {
        let common = &self.jwk.common;
        self.decoding.family().algorithms().contains(&algorithm)
            && id.zip(common.key_id.as_ref()).is_none_or(|(wanted, own)| wanted == own)
            && common
                .key_algorithm
                .as_ref()
                .is_none_or(|own| own.to_string().parse().is_ok_and(|own: Algorithm| own == algorithm))
    }
}

pub(super) async fn load(settings: &JwtSettings) -> Result<Vec<Key>, String> {
    match &settings.jwks {
        KeySource::File(path) => read_file(path),
        KeySource::Url(url) => {
            parse(&weft_client::transport::fetch(url, settings.ca_file.as_deref(), MAX_BYTES).await?)
        }
    }
}

pub(crate) fn read_file(path: &Path) -> Result<Vec<Key>, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_BYTES as u64).read_to_end(&mut bytes));
    read.map_err(|error| error.to_string())
        .and_then(|_| parse(&bytes))
        .map_err(|cause| format!("{}: {cause}", path.display()))
}

/// Issuers list keys for other uses and of other kinds too, so those are passed over.
fn parse(bytes: &[u8]) -> Result<Vec<Key>, String> {
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let set: KeySet = serde_json::from_slice(json)
        .map_err(|error| format!("not a JWK set of up to 1 MiB: see line {}", error.line()))?;
    let usable = |jwk: Jwk| {
        let is_for_signing =
            jwk.common.public_key_use.as_ref().is_none_or(|usage| *usage == PublicKeyUse::Signature);
        let is_public = !matches!(jwk.algorithm, AlgorithmParameters::OctetKey(_));
        Some(Key { decoding: DecodingKey::from_jwk(&jwk).ok().filter(|_| is_for_signing && is_public)?, jwk })
    };
    let keys = Vec::from_iter(set.keys.into_iter().flat_map(serde_json::from_value).filter_map(usable));
    // An empty set is no failure, or an issuer could not withdraw its last key.
    if keys.len() <= MAX_KEYS { Ok(keys) } else { Err(format!("more than {MAX_KEYS} public signing keys")) }
}
