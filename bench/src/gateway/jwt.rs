//! An issuer of RS256 tokens, with a key that lasts for one run.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::UNIX_EPOCH;

use anyhow::{Result, anyhow};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use ring::rand::SystemRandom;
use ring::rsa::{KeyPair, PublicKeyComponents};
use ring::signature::RSA_PKCS1_SHA256;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::program;

pub const ISSUER: &str = "https://id.example.com/realms/shop";
pub const AUDIENCE: &str = "shop-api";
const KEY_ID: &str = "bench-signing-key-1";

pub struct Issuer(KeyPair);

impl Issuer {
    /// Leaves the public key in `dir`, as public.pem and as jwks.json.
    pub fn create(dir: &Path) -> Result<Self> {
        // ring signs, but makes no RSA keys.
        let openssl = program::debian("openssl", "openssl")?;
        for arguments in [
            "genrsa -out private.pem 2048",
            "pkcs8 -topk8 -nocrypt -in private.pem -outform DER -out private.der",
            "pkey -in private.pem -pubout -out public.pem",
        ] {
            program::run(Command::new(&openssl).current_dir(dir).args(arguments.split(' ')))?;
        }
        let key = KeyPair::from_pkcs8(&fs::read(dir.join("private.der"))?)
            .map_err(|error| anyhow!("cannot use openssl's key: {error}"))?;
        let PublicKeyComponents::<Vec<u8>> { n, e } = key.public().into();
        let (n, e) = (BASE64.encode(n), BASE64.encode(e));
        let public = json!({"kty": "RSA", "use": "sig", "alg": "RS256", "kid": KEY_ID, "n": n, "e": e});
        fs::write(dir.join("jwks.json"), json!({"keys": [public]}).to_string())?;
        Ok(Self(key))
    }

    pub fn sign(&self, claims: &Value) -> Result<String> {
        let header = json!({"alg": "RS256", "typ": "JWT", "kid": KEY_ID});
        let signed = [&header, claims].map(|part| BASE64.encode(part.to_string())).join(".");
        let mut signature = vec![0; self.0.public().modulus_len()];
        self.0
            .sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature)
            .map_err(|_| anyhow!("cannot sign a token"))?;
        Ok(format!("{signed}.{}", BASE64.encode(signature)))
    }
}

/// Those of a usual access token.
pub fn claims(user: usize) -> Result<Value> {
    let now = now()?;
    Ok(json!({
        "iss": ISSUER,
        "aud": AUDIENCE,
        "sub": Uuid::new_v4().to_string(),
        "jti": Uuid::new_v4().to_string(),
        "iat": now,
        "exp": now + 24 * 3600,
        "azp": "shop-web",
        "scope": "openid profile email",
        "email": format!("user{user}@example.com"),
        "roles": ["customer"],
    }))
}

pub fn now() -> Result<u64> {
    Ok(UNIX_EPOCH.elapsed()?.as_secs())
}
