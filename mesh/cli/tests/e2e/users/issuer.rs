//! An issuer of JWTs.

use std::time::SystemTime;

use jsonwebtoken::{Algorithm, EncodingKey, Header, jwk::Jwk};
use serde_json::{Value, json};

use super::support::*;

pub const ISSUER: &str = "https://id.example.com";

pub struct Signer {
    pub header: Header,
    pub key: EncodingKey,
}

pub fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

/// Valid claims with these changes. A null takes a claim out.
pub fn claims(changes: Value) -> Value {
    let mut claims = json!({"iss": ISSUER, "aud": "shop", "sub": "alice", "exp": now() + 3600});
    let fields = claims.as_object_mut().unwrap();
    fields.extend(changes.as_object().unwrap().clone());
    fields.retain(|_, value| !value.is_null());
    claims
}

pub fn key_set(signers: &[&Signer]) -> String {
    let public = |signer: &&Signer| {
        let mut jwk = Jwk::from_encoding_key(&signer.key, signer.header.alg).unwrap();
        jwk.common.key_id = signer.header.kid.clone();
        jwk
    };
    json!({"keys": Vec::from_iter(signers.iter().map(public))}).to_string()
}

/// Settings with one route that takes this issuer's tokens. `keys` has `jwks`, and any other of `jwt`.
pub fn jwt_route(backend: &Backend, keys: &str) -> String {
    route_to(backend, &format!("auth: {{jwt: {{issuer: {ISSUER:?}, audience: [shop, till], {keys}}}}}"))
}

impl Signer {
    pub fn new(algorithm: Algorithm, id: &str, key: EncodingKey) -> Self {
        let mut header = Header::new(algorithm);
        header.kid = Some(id.to_owned());
        Self { header, key }
    }

    pub fn es256(id: &str) -> Self {
        let pkcs8 = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap().serialize_der();
        Self::new(Algorithm::ES256, id, EncodingKey::from_ec_der(&pkcs8))
    }

    pub fn rs256(id: &str) -> Self {
        let pkcs8 = rcgen::KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).unwrap().serialize_der();
        // For 2,048 bits, PKCS #8 is this many bytes in front of PKCS #1.
        Self::new(Algorithm::RS256, id, EncodingKey::from_rsa_der(&pkcs8[26..]))
    }

    /// Signs [`claims`].
    pub fn sign(&self, changes: Value) -> String {
        jsonwebtoken::encode(&self.header, &claims(changes), &self.key).unwrap()
    }

    /// A caller with a valid token.
    pub fn caller(&self, weft: &Weft) -> Person {
        weft.visitor().bearing(&self.sign(json!({})))
    }
}
