//! Finds out who is calling, and tells the backend.

mod grant;
mod jwt;
mod keys;
mod logins;

use std::sync::{Arc, Weak};

use http::header::AUTHORIZATION;
use parking_lot::Mutex;
use weft_client::{Control, call::Call};
use weft_proto::{Error, ErrorKind, relay::bearer};

pub(crate) use self::keys::read_file as read_key_file;
use self::{grant::Grant, jwt::Jwt, logins::Logins};
use crate::{
    Identity,
    settings::{Auth, Rules},
};

/// Routes with the same `auth` share a verifier, and its cache outlasts a reload.
pub(crate) struct Verifiers {
    users: Control,
    logins: Mutex<Weak<Logins>>,
    issuers: Mutex<Vec<Weak<Jwt>>>,
}

#[derive(Clone)]
enum Verifier {
    Logins(Arc<Logins>),
    Jwt(Arc<Jwt>),
}

/// What a route asks of its callers.
pub(crate) struct Gate {
    verifier: Verifier,
    /// One of them, if there are any.
    roles: Vec<String>,
}

/// A call's right to go on.
pub(crate) struct Admission {
    grant: Arc<Grant>,
    /// It is what ends the grant, so it must outlive the route.
    _verifier: Verifier,
}

impl Admission {
    pub(crate) fn identity(&self) -> &Identity {
        &self.grant.identity
    }

    /// Waits until the token expires or is revoked, and gives the cause.
    pub(crate) async fn ended(&self) -> Error {
        self.grant.ended().await
    }
}

impl Verifiers {
    pub(crate) fn new(users: Control) -> Self {
        Self { users, logins: Mutex::default(), issuers: Mutex::default() }
    }

    /// Nothing for a route that is open.
    pub(crate) fn gate(&self, rules: &Rules<'_>) -> Option<Gate> {
        let (verifier, roles) = match rules.auth? {
            Auth::None => return None,
            Auth::User => {
                let mut known = self.logins.lock();
                let logins = known.upgrade().unwrap_or_else(|| Logins::start(self.users.clone()));
                *known = Arc::downgrade(&logins);
                (Verifier::Logins(logins), rules.roles.iter().map(|role| role.to_ascii_lowercase()).collect())
            }
            Auth::Jwt(settings) => {
                let mut known = self.issuers.lock();
                known.retain(|jwt| jwt.strong_count() > 0);
                let jwt = known
                    .iter()
                    .filter_map(Weak::upgrade)
                    .find(|jwt| jwt.settings == **settings)
                    .unwrap_or_else(|| {
                        let jwt = Jwt::start((**settings).clone());
                        known.push(Arc::downgrade(&jwt));
                        jwt
                    });
                (Verifier::Jwt(jwt), rules.roles.to_vec())
            }
        };
        Some(Gate { verifier, roles })
    }
}

impl Gate {
    /// Takes the token out of the call, and puts the identity in.
    pub(crate) async fn admit(&self, call: &mut Call) -> Result<Admission, Error> {
        let missing = || ErrorKind::Unauthenticated.because("this route needs `authorization: Bearer TOKEN`");
        let header = call.head.headers.remove(AUTHORIZATION).ok_or_else(missing)?;
        let token = bearer(header.as_bytes()).ok_or_else(missing)?;
        let known = match &self.verifier {
            Verifier::Logins(logins) => logins.known(token, call.started),
            Verifier::Jwt(jwt) => jwt.known(token, call.started),
        };
        let grant = match (known, &self.verifier) {
            (Some(grant), _) => grant,
            (None, Verifier::Logins(logins)) => Box::pin(logins.verify(token)).await?,
            (None, Verifier::Jwt(jwt)) => Box::pin(jwt.verify(token)).await?,
        };
        if !self.roles.is_empty() && !grant.identity.roles.iter().any(|role| self.roles.contains(role)) {
            return Err(
                ErrorKind::Forbidden.because("the caller has none of the roles that this route needs")
            );
        }
        grant.vouch(&mut call.head.headers);
        if matches!(&self.verifier, Verifier::Jwt(jwt) if jwt.settings.forward_token) {
            call.head.headers.insert(AUTHORIZATION, header);
        }
        Ok(Admission { grant, _verifier: self.verifier.clone() })
    }
}
