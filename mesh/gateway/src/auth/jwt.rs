//! `auth: {jwt: …}`. A token's signature is checked once, and holds until it expires or its key goes.

use std::{
    sync::{Arc, Weak},
    time::{Duration, SystemTime},
};

use jsonwebtoken::{Header, Validation, errors::ErrorKind as JwtError};
use parking_lot::RwLock;
use serde_json::Value;
use tokio::{
    sync::Mutex,
    time::{self, Instant},
};
use weft_proto::{Error, ErrorKind};

use super::{
    grant::{Grant, Grants, expired},
    keys::{self, Key},
};
use crate::{
    Identity,
    settings::{JwtSettings, KeySource},
};

const MAX_TOKEN_BYTES: usize = 16 << 10;
const URL_REFRESH: Duration = Duration::from_secs(300);
/// Between sweeps, and the least time between two loads, however many unknown keys callers name.
const TICK: Duration = Duration::from_secs(1);
/// An issuer's clock may be ahead. The end of a token is exact.
const NOT_BEFORE_LEEWAY: u64 = 60;
const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);

pub(crate) struct Jwt {
    pub(super) settings: JwtSettings,
    state: RwLock<State>,
    /// The last load. One that is under way holds the lock.
    loading: Arc<Mutex<Option<Load>>>,
}

#[derive(Clone, Copy)]
struct Load {
    began: Instant,
    ended: Instant,
    has_worked: bool,
}

/// Each grant's note is the key that signed it.
#[derive(Default)]
struct State {
    keys: Vec<Arc<Key>>,
    grants: Grants<Arc<Key>>,
}

fn refusal(cause: &'static str) -> Error {
    ErrorKind::Unauthenticated.because(cause)
}

/// Claims are looked at only once the signature holds.
fn fault_of_claims(error: &JwtError) -> Option<Error> {
    Some(match error {
        JwtError::ExpiredSignature => expired(),
        JwtError::ImmatureSignature => refusal("the token is not valid yet"),
        JwtError::InvalidIssuer => refusal("the token is from another issuer"),
        JwtError::InvalidAudience => refusal("the token is for another audience"),
        JwtError::MissingRequiredClaim(_) => refusal("the token lacks one of exp, iss and aud"),
        JwtError::InvalidClaimFormat(_) => refusal("one of the token's claims is malformed"),
        _ => return None,
    })
}

/// By its own name, or else by a path such as `realm_access.roles`.
fn claim<'a>(claims: &'a Value, name: &str) -> &'a Value {
    claims.get(name).unwrap_or_else(|| name.split('.').fold(claims, |value, step| &value[step]))
}

impl Jwt {
    pub(super) fn start(settings: JwtSettings) -> Arc<Self> {
        let jwt = Arc::new(Self { settings, state: RwLock::default(), loading: Arc::default() });
        tokio::spawn(maintain(Arc::downgrade(&jwt)));
        jwt
    }

    pub(super) fn known(&self, token: &[u8], now: Instant) -> Option<Arc<Grant>> {
        self.state.read().grants.get(token, now).map(|(grant, _)| grant.clone())
    }

    pub(super) async fn verify(self: &Arc<Self>, token: &[u8]) -> Result<Arc<Grant>, Error> {
        let header = Some(token)
            .filter(|token| token.len() <= MAX_TOKEN_BYTES)
            .and_then(|token| jsonwebtoken::decode_header(token).ok());
        let header = header.ok_or_else(|| refusal("the token is not a signed JWT of up to 16 KiB"))?;
        if self.settings.algorithms.iter().all(|allowed| allowed.0 != header.alg) || header.crit.is_some() {
            return Err(refusal("the token's algorithm or extension is not accepted"));
        }
        if !self.knows_key_named_in(&header) {
            if let Some(verdict) = self.judge(token, &header) {
                return verdict;
            }
            // The issuer may have started to use a new key.
            self.load(Instant::now()).await;
        }
        self.judge(token, &header).unwrap_or_else(|| match self.state.read().keys.is_empty() {
            true => Err(ErrorKind::BackendFailed.because("the gateway has no keys of the issuer")),
            false => Err(refusal("the token is not signed by a key of the issuer")),
        })
    }

    /// Nothing unless a known key has signed the token.
    fn judge(&self, token: &[u8], header: &Header) -> Option<Result<Arc<Grant>, Error>> {
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&[&self.settings.issuer]);
        validation.set_audience(&self.settings.audience);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        (validation.validate_nbf, validation.leeway) = (true, NOT_BEFORE_LEEWAY);
        self.keys_for(header).into_iter().find_map(|key| {
            match jsonwebtoken::decode::<Value>(token, &key.decoding, &validation) {
                Ok(decoded) => {
                    Some(self.grant(&decoded.claims).and_then(|grant| self.keep(token, grant, key)))
                }
                Err(error) => fault_of_claims(error.kind()).map(Err),
            }
        })
    }

    fn knows_key_named_in(&self, header: &Header) -> bool {
        header.kid.is_some() && self.keys_for(header).iter().any(|key| key.jwk.common.key_id == header.kid)
    }

    fn keys_for(&self, header: &Header) -> Vec<Arc<Key>> {
        self.state
            .read()
            .keys
            .iter()
            .filter(|key| key.fits(header.kid.as_ref(), header.alg))
            .cloned()
            .collect()
    }

    fn grant(&self, claims: &Value) -> Result<Arc<Grant>, Error> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        let left = (claims["exp"].as_f64().unwrap_or(0.0) - now).min(LONGEST.as_secs_f64());
        let left = Duration::try_from_secs_f64(left).map_err(|_| expired())?;
        let user = match claim(claims, self.settings.user_claim.as_deref().unwrap_or("sub")) {
            Value::String(user) if !user.is_empty() => user.clone(),
            Value::Number(user) => user.to_string(),
            _ => return Err(refusal("the token names no user")),
        };
        let roles = match claim(claims, self.settings.roles_claim.as_deref().unwrap_or("roles")) {
            Value::Array(roles) => roles.iter().filter_map(Value::as_str).map(String::from).collect(),
            roles => roles.as_str().unwrap_or_default().split_whitespace().map(String::from).collect(),
        };
        Ok(Grant::new(Identity { user, roles }, Instant::now() + left))
    }

    fn keep(&self, token: &[u8], grant: Arc<Grant>, key: Arc<Key>) -> Result<Arc<Grant>, Error> {
        let mut state = self.state.write();
        match state.keys.iter().any(|known| known.jwk == key.jwk) {
            true => Ok(state.grants.keep(token, grant, key)),
            false => Err(refusal("the token's key was withdrawn")),
        }
    }

    /// Loads the keys, unless that has been done since `wanted`. A failure keeps the last ones.
    async fn load(self: &Arc<Self>, wanted: Instant) {
        let mut last = self.loading.clone().lock_owned().await;
        match *last {
            // A load that began earlier can have missed a new key.
            Some(load) if wanted <= load.began => return,
            // After a failure, nobody waits for a second.
            Some(load) if wanted <= load.ended && !load.has_worked => return,
            Some(load) => time::sleep_until(load.ended + TICK).await,
            None => {}
        }
        // Apart, so that callers who hang up cannot keep every load from ending.
        let jwt = self.clone();
        let load = tokio::spawn(async move {
            let (began, keys) = (Instant::now(), keys::load(&jwt.settings).await);
            let before = last.replace(Load { began, ended: Instant::now(), has_worked: keys.is_ok() });
            match keys {
                Ok(keys) => jwt.take_keys(keys.into_iter().map(Arc::new).collect()),
                Err(cause) if before.is_none_or(|load| load.has_worked) => {
                    tracing::error!(issuer = jwt.settings.issuer, cause, "cannot load an issuer's keys")
                }
                Err(_) => {}
            }
        });
        let _ = load.await;
    }

    fn take_keys(&self, keys: Vec<Arc<Key>>) {
        let mut state = self.state.write();
        let is_kept = |old: &Arc<Key>| keys.iter().any(|key| key.jwk == old.jwk);
        if !state.keys.iter().all(is_kept) {
            state.grants.retain(|grant, key| {
                let is_kept = is_kept(key);
                if !is_kept {
                    grant.end(refusal("the token's key was withdrawn"));
                }
                is_kept
            });
        }
        state.keys = keys;
    }
}

async fn maintain(jwt: Weak<Jwt>) {
    while let Some(jwt) = jwt.upgrade() {
        let usual = if let KeySource::File(_) = jwt.settings.jwks { TICK } else { URL_REFRESH };
        let interval =
            |worked| jwt.settings.refresh.unwrap_or(usual).min(if worked { LONGEST } else { 5 * TICK });
        let now = Instant::now();
        let over = jwt.state.read().grants.expired(now);
        over.iter().for_each(|token| jwt.state.write().grants.end(token, expired));
        if jwt
            .loading
            .try_lock()
            .is_ok_and(|last| last.is_none_or(|load| load.ended + interval(load.has_worked) <= now))
        {
            // Apart, so that a slow issuer keeps no expired token's streams alive.
            let jwt = jwt.clone();
            tokio::spawn(async move { jwt.load(now).await });
        }
        drop(jwt);
        time::sleep(TICK / 2).await;
    }
}
