//! The `tokens` of the settings file.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures_util::future::BoxFuture;
use serde::Deserialize;
use weft_proto::admin::{Token, TokenKind};
use weft_server::control::{Authenticator, Identity};

use crate::tokens::{check, fingerprint, identity};

/// Secrets are stored as a plain hash, which is safe only if they cannot be guessed.
const MIN_SECRET_LENGTH: usize = 16;

/// The tokens from the settings, by the hashes of their secrets.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "Vec<DeclaredToken>")]
pub struct DeclaredTokens(pub(crate) Arc<BTreeMap<String, Token>>);

#[derive(Deserialize)]
#[serde(try_from = "Written")]
struct DeclaredToken {
    token: Token,
    fingerprint: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    name: String,
    kind: String,
    #[serde(default)]
    service: String,
    #[serde(default)]
    topics: Vec<String>,
    secret: String,
}

impl DeclaredTokens {
    /// Whether one of them is an admin's.
    pub fn has_admin(&self) -> bool {
        self.0.values().any(|token| token.kind() == TokenKind::Admin)
    }
}

impl TryFrom<Vec<DeclaredToken>> for DeclaredTokens {
    type Error = String;

    fn try_from(declared: Vec<DeclaredToken>) -> Result<Self, String> {
        let (mut names, mut tokens) = (BTreeSet::new(), BTreeMap::new());
        for DeclaredToken { token, fingerprint } in declared {
            let name = token.name.clone();
            if !names.insert(name.clone()) || tokens.insert(fingerprint, token).is_some() {
                return Err(format!("the token {name} shares its name or its secret with another"));
            }
        }
        Ok(Self(Arc::new(tokens)))
    }
}

/// For a process without a database.
impl Authenticator for DeclaredTokens {
    fn identify(&self, secret: &str) -> Option<Identity> {
        self.0.get(&fingerprint(secret)).cloned().map(identity)
    }

    fn revoked(&self, _: &str) -> BoxFuture<'static, ()> {
        Box::pin(std::future::pending())
    }
}

impl TryFrom<Written> for DeclaredToken {
    type Error = String;

    fn try_from(Written { name, kind, service, topics, secret }: Written) -> Result<Self, String> {
        let kind = TokenKind::from_str_name(&format!("TOKEN_KIND_{}", kind.to_ascii_uppercase()))
            .unwrap_or_default();
        let token = check(Token { name, kind: kind.into(), service, topics, ..Token::default() })?;
        // A secret from a mounted file often ends in a newline, which no header can carry.
        let secret = secret.trim();
        if secret.len() < MIN_SECRET_LENGTH || !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(format!(
                "secret: at least {MIN_SECRET_LENGTH} visible ASCII characters, chosen at random"
            ));
        }
        Ok(Self { token: Token { declared: true, ..token }, fingerprint: fingerprint(secret) })
    }
}
