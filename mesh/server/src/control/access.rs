//! Who is calling, and what they may do.

use std::net::IpAddr;

use futures_util::future::BoxFuture;
use weft_proto::{Error, ErrorKind, ServiceName, admin::TokenKind};

/// Who may call a method or a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// No token is needed.
    Anyone,
    /// An admin's token, or one of these kinds.
    AdminOr(&'static [TokenKind]),
    /// The same, or an end user's login, which the handler must verify.
    LoginOr(&'static [TokenKind]),
    /// Every kind of token, sent within a message. The handler must show it to its [`super::Checkpoint`].
    TokenInMessage,
}

impl Access {
    /// Only an admin's token.
    pub const ADMIN: Self = Self::AdminOr(&[]);
    /// Every kind of token.
    pub const ANY_TOKEN: Self = Self::AdminOr(&[TokenKind::Gateway, TokenKind::Reader, TokenKind::Service]);
}

/// The holder of a token.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// The token's name, for logs.
    pub name: String,
    /// What the token allows.
    pub kind: TokenKind,
    /// For a service's token, that service.
    pub service: Option<ServiceName>,
    /// The topics that it is granted. A last `*` stands for any rest.
    pub topics: Vec<String>,
}

/// Knows the tokens.
pub trait Authenticator: Send + Sync + 'static {
    /// The holder of the token with this secret.
    fn identify(&self, secret: &str) -> Option<Identity>;

    /// Completes once the secret is no longer valid.
    fn revoked(&self, secret: &str) -> BoxFuture<'static, ()>;
}

/// Knows which services have a token, or once had one.
pub trait KnownServices: Send + Sync + 'static {
    /// Whether this is one.
    fn contains(&self, service: &str) -> bool;

    /// Changes whenever an answer of [`KnownServices::contains`] does.
    fn revision(&self) -> u64;
}

/// Who made a request. Handlers get it from [`Caller::of`].
#[derive(Clone, Debug)]
pub struct Caller {
    /// Nobody, on a port that needs no token. Such a caller may do everything.
    pub identity: Option<Identity>,
    /// Where the request came from.
    pub address: IpAddr,
}

impl Caller {
    /// The caller of a request that came through a [`super::Port`].
    pub fn of<T>(request: &tonic::Request<T>) -> Result<&Self, Error> {
        request
            .extensions()
            .get()
            .ok_or_else(|| ErrorKind::Internal.because("the request passed no access check"))
    }

    /// A name for logs.
    pub fn name(&self) -> &str {
        self.identity.as_ref().map_or("(local)", |identity| &identity.name)
    }

    /// Whether it may use this topic of the queue, which is in lower case.
    pub fn may_use_topic(&self, topic: &str) -> bool {
        let Some(Identity { service: Some(service), topics, .. }) = &self.identity else { return true };
        let is_granted =
            |grant: &String| grant.strip_suffix('*').map_or(topic == grant, |start| topic.starts_with(start));
        topic.strip_prefix(&**service).is_some_and(|rest| rest.starts_with('.'))
            || topics.iter().any(is_granted)
    }

    /// Refuses a service's token that is not this service's.
    pub fn must_speak_for(&self, service: &ServiceName) -> Result<(), Error> {
        match self.identity.as_ref().and_then(|identity| identity.service.as_ref()) {
            Some(own) if own != service => {
                Err(ErrorKind::Forbidden
                    .because(format!("the token is for the service {own}, not {service}")))
            }
            _ => Ok(()),
        }
    }
}
