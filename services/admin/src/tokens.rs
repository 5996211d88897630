//! Makes, finds and revokes tokens.

use std::{collections::BTreeMap, sync::Arc, time::SystemTime};

use futures_util::{FutureExt, future::BoxFuture};
use sha2::{Digest, Sha256};
use weft_proto::{
    Error, ErrorKind,
    admin::{Token, TokenKind, admin_service_server::AdminServiceServer},
    parse_name,
};
use weft_server::control::{Authenticator, Identity, KnownServices, Services};
use weft_store::{Database, Key, Ledger, Store, StoreError, Tables, Transaction};

use crate::{DeclaredTokens, backup, grpc};

/// Each token is stored under both groups.
pub(crate) const BY_NAME: &str = "name";
pub(crate) const BY_FINGERPRINT: &str = "fingerprint";
/// The services that have had a token. They stay, so that revoking one does not open its config to others.
const SERVICES: &str = "service";
const MAX_TOKENS: usize = 100_000;
const MAX_TOPICS: usize = 100;

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Record {
    #[prost(message, required, tag = "1")]
    pub(crate) token: Token,
    /// The SHA-256 of the secret, in hexadecimal.
    #[prost(string, tag = "2")]
    pub(crate) fingerprint: String,
}

/// All tokens. A check is a hash and a look-up in memory. Clones share everything.
#[derive(Clone)]
pub struct Tokens {
    pub(crate) stored: Arc<Ledger<Record>>,
    pub(crate) tables: Tables,
    declared: Arc<BTreeMap<String, Token>>,
}

/// A secret for a token.
pub fn new_secret() -> Result<String, Error> {
    let mut random = [0; 24];
    getrandom::fill(&mut random).map_err(|error| ErrorKind::Internal.because(error.to_string()))?;
    Ok(format!("weft_{}", hex::encode(random)))
}

pub(crate) fn fingerprint(secret: &str) -> String {
    hex::encode(Sha256::digest(secret))
}

pub(crate) fn identity(token: Token) -> Identity {
    Identity {
        kind: token.kind(),
        service: token.service.parse().ok(),
        name: token.name,
        topics: token.topics,
    }
}

/// Checks what a caller may set of a token.
pub(crate) fn check(token: Token) -> Result<Token, String> {
    let name = parse_name(&token.name).map_err(|error| format!("name: {error}"))?;
    let service = match (token.kind(), &*token.service) {
        (TokenKind::Unspecified, _) => {
            return Err("kind: one of admin, gateway, reader and service".to_owned());
        }
        (TokenKind::Service, "") => name.clone(),
        (TokenKind::Service, service) => parse_name(service).map_err(|error| format!("service: {error}"))?,
        (_, "") => String::new(),
        _ => return Err("service: only a token of the kind `service` has one".to_owned()),
    };
    let is_pattern = |topic: &String| {
        let start = topic.strip_suffix('*').unwrap_or(topic);
        (1..=128).contains(&topic.len())
            && start.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    };
    if token.topics.len() > MAX_TOPICS || !token.topics.iter().all(is_pattern) {
        return Err(format!("topics: up to {MAX_TOPICS} names, each of which may end in `*`"));
    }
    if service.is_empty() && !token.topics.is_empty() {
        return Err("topics: only a token of the kind `service` has any".to_owned());
    }
    let topics = token.topics.iter().map(|topic| topic.to_ascii_lowercase()).collect();
    Ok(Token { name, kind: token.kind, service, topics, ..Token::default() })
}

impl Tokens {
    /// Loads the stored tokens, and follows them from then on.
    pub(crate) async fn open(
        store: &Store,
        database: Database,
        declared: &DeclaredTokens,
    ) -> Result<Self, StoreError> {
        let stored = Ledger::open(database, "tokens").await?;
        Ok(Self { stored: Arc::new(stored), tables: backup::tables(store), declared: declared.0.clone() })
    }

    /// Adds `AdminService` to a port's services.
    pub fn serve(&self, services: Services) -> Services {
        services.grpc(AdminServiceServer::new(self.clone()), grpc::RULES)
    }

    /// Whether it has lost touch with the database.
    pub fn is_stale(&self) -> bool {
        self.stored.is_stale()
    }

    /// Whether anybody could manage a mesh that needs tokens.
    pub fn has_admin(&self) -> bool {
        self.list("").iter().any(|token| token.kind() == TokenKind::Admin)
    }

    /// The tokens whose names come after `after`, in order.
    pub(crate) fn list(&self, after: &str) -> Vec<Token> {
        let stored = self.stored.read();
        let stored = stored.group(BY_NAME, after).map(|(_, record)| &record.token);
        let mut all: Vec<_> =
            self.declared.values().filter(|token| *token.name > *after).chain(stored).cloned().collect();
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all
    }

    /// Gives the token and its secret.
    pub(crate) async fn create(&self, token: Token) -> Result<(Token, String), Error> {
        let token = check(token).map_err(|cause| ErrorKind::BadRequest.because(cause))?;
        let token = Token { create_time: Some(SystemTime::now().into()), ..token };
        let secret = new_secret()?;
        let is_declared = self.is_declared(&token.name);
        let record = Record { token: token.clone(), fingerprint: fingerprint(&secret) };
        let insert = move |transaction: &mut Transaction<'_, Record>| {
            let name = Key::new(BY_NAME, &record.token.name);
            if is_declared || transaction.get(&name).is_some() {
                return Err(ErrorKind::AlreadyExists.because(format!("there is a token named {}", name.name)));
            }
            if transaction.count(BY_NAME) >= MAX_TOKENS {
                return Err(
                    ErrorKind::OutOfCapacity.because(format!("there are {MAX_TOKENS} tokens: revoke some"))
                );
            }
            transaction.put(Key::new(BY_FINGERPRINT, &record.fingerprint), record.clone());
            if !record.token.service.is_empty() {
                transaction.put(Key::new(SERVICES, &record.token.service), Record::default());
            }
            transaction.put(name, record);
            Ok(())
        };
        self.stored.write(insert).await??;
        Ok((token, secret))
    }

    pub(crate) async fn revoke(&self, name: &str) -> Result<(), Error> {
        let key = Key::new(BY_NAME, parse_name(name)?);
        let is_declared = self.is_declared(&key.name);
        let remove = move |transaction: &mut Transaction<'_, Record>| match transaction.get(&key) {
            Some(record) => {
                transaction.delete(Key::new(BY_FINGERPRINT, &record.fingerprint));
                transaction.delete(key);
                Ok(())
            }
            None if is_declared => Err(ErrorKind::BadRequest
                .because(format!("{} is declared in the settings: take it out there", key.name))),
            None => Err(ErrorKind::NotFound.because(format!("there is no token named {}", key.name))),
        };
        self.stored.write(remove).await??;
        self.stored.spread().await;
        Ok(())
    }

    pub(crate) fn is_declared(&self, name: &str) -> bool {
        self.declared.values().any(|token| token.name == name)
    }

    fn find(&self, fingerprint: &str) -> Option<Token> {
        let stored = || Some(self.stored.read().get(&Key::new(BY_FINGERPRINT, fingerprint))?.token.clone());
        self.declared.get(fingerprint).cloned().or_else(stored)
    }
}

impl KnownServices for Tokens {
    fn contains(&self, service: &str) -> bool {
        self.stored.read().get(&Key::new(SERVICES, service)).is_some()
            || !service.is_empty() && self.declared.values().any(|token| token.service == service)
    }

    fn revision(&self) -> u64 {
        self.stored.read().revision
    }
}

impl Authenticator for Tokens {
    fn identify(&self, secret: &str) -> Option<Identity> {
        self.find(&fingerprint(secret)).map(identity)
    }

    fn revoked(&self, secret: &str) -> BoxFuture<'static, ()> {
        let (tokens, secret) = (self.clone(), secret.to_owned());
        async move {
            let (mut feed, fingerprint) = (tokens.stored.feed(), fingerprint(&secret));
            while tokens.find(&fingerprint).is_some() {
                feed.next().await;
            }
        }
        .boxed()
    }
}
