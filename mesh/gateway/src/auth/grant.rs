//! Tokens that have been verified.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use weft_proto::{Error, ErrorKind};

use crate::Identity;

static USER: HeaderName = HeaderName::from_static("x-weft-user");
static ROLES: HeaderName = HeaderName::from_static("x-weft-roles");
/// gRPC metadata is ASCII, and commas part the roles.
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b',').add(b' ');
const MAX_BYTES: usize = 64 << 20;
/// What a grant takes besides its texts.
const OVERHEAD: usize = 512;

/// What one token allows. The calls that came in on it share it.
pub(super) struct Grant {
    pub(super) identity: Identity,
    user: HeaderValue,
    roles: Option<HeaderValue>,
    pub(super) expires: Instant,
    ended: CancellationToken,
    cause: OnceLock<Error>,
}

/// By token, each with what its verifier notes about it.
pub(super) struct Grants<T> {
    entries: HashMap<Box<[u8]>, (Arc<Grant>, T)>,
    bytes: usize,
}

impl Grant {
    pub(super) fn new(identity: Identity, expires: Instant) -> Arc<Self> {
        let escape = |text: &String| utf8_percent_encode(text, ESCAPED).to_string();
        let header = |text: String| HeaderValue::try_from(text).unwrap_or(HeaderValue::from_static(""));
        let roles = (!identity.roles.is_empty())
            .then(|| header(Vec::from_iter(identity.roles.iter().map(escape)).join(",")));
        Arc::new(Self {
            user: header(escape(&identity.user)),
            roles,
            identity,
            expires,
            ended: CancellationToken::new(),
            cause: OnceLock::new(),
        })
    }

    pub(super) fn vouch(&self, headers: &mut HeaderMap) {
        headers.insert(&USER, self.user.clone());
        if let Some(roles) = &self.roles {
            headers.insert(&ROLES, roles.clone());
        }
    }

    /// Ends the calls that came in on it.
    pub(super) fn end(&self, cause: Error) {
        let _ = self.cause.set(cause);
        self.ended.cancel();
    }

    pub(super) async fn ended(&self) -> Error {
        self.ended.cancelled().await;
        self.cause.get().cloned().unwrap_or_else(expired)
    }

    fn weight(&self, token: &[u8]) -> usize {
        OVERHEAD + token.len() + 2 * (self.user.len() + self.roles.as_ref().map_or(0, HeaderValue::len))
    }
}

pub(super) fn expired() -> Error {
    ErrorKind::Unauthenticated.because("the token has expired")
}

impl<T> Grants<T> {
    pub(super) fn get(&self, token: &[u8], now: Instant) -> Option<&(Arc<Grant>, T)> {
        self.entries.get(token).filter(|(grant, _)| now < grant.expires)
    }

    /// Gives the grant that is kept. Calls hold the one that was there before, so that stays if it says the same.
    pub(super) fn keep(&mut self, token: &[u8], grant: Arc<Grant>, note: T) -> Arc<Grant> {
        if let Some((kept, old_note)) =
            self.entries.get_mut(token).filter(|(kept, _)| kept.identity == grant.identity)
        {
            *old_note = note;
            return kept.clone();
        }
        self.end(token, || ErrorKind::Unauthenticated.because("the user's roles have changed: call again"));
        if self.bytes > MAX_BYTES {
            self.retain(|grant, _| is_in_use(grant) || fastrand::bool());
        }
        self.bytes += grant.weight(token);
        self.entries.insert(token.into(), (grant.clone(), note));
        grant
    }

    pub(super) fn end(&mut self, token: &[u8], cause: impl FnOnce() -> Error) {
        if let Some((grant, _)) = self.entries.remove(token) {
            self.bytes -= grant.weight(token);
            grant.end(cause());
        }
    }

    pub(super) fn retain(&mut self, mut keep: impl FnMut(&Arc<Grant>, &mut T) -> bool) {
        for (token, (grant, _)) in self.entries.extract_if(|_, (grant, note)| !keep(grant, note)) {
            self.bytes -= grant.weight(&token);
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&[u8], &Arc<Grant>, &T)> {
        self.entries.iter().map(|(token, (grant, note))| (&**token, grant, note))
    }

    /// The tokens whose time is over.
    pub(super) fn expired(&self, now: Instant) -> Vec<Box<[u8]>> {
        self.iter().filter(|(_, grant, _)| grant.expires <= now).map(|(token, ..)| token.into()).collect()
    }
}

impl<T> Default for Grants<T> {
    fn default() -> Self {
        Self { entries: HashMap::default(), bytes: 0 }
    }
}

/// Whether a call holds it.
pub(super) fn is_in_use(grant: &Arc<Grant>) -> bool {
    Arc::strong_count(grant) > 1
}
