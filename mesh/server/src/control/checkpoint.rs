//! Judges a token that comes within a message, and so too late for the door.

use std::sync::Arc;

use futures_util::{FutureExt, future::BoxFuture};
use weft_proto::{Error, ErrorKind};

use super::Authenticator;

/// What the door hands to a method with [`super::Access::TokenInMessage`].
#[derive(Clone)]
pub struct Checkpoint {
    pub(super) tokens: Arc<dyn Authenticator>,
    pub(super) is_token_optional: bool,
}

impl Checkpoint {
    /// The checkpoint of a request that came through a [`super::Port`].
    pub fn of<T>(request: &tonic::Request<T>) -> Result<Self, Error> {
        let checkpoint = request.extensions().get().cloned();
        checkpoint.ok_or_else(|| ErrorKind::Internal.because("the request passed no access check"))
    }

    /// Lets the caller in, and gives a future that completes once it may no longer stay. `how` tells a
    /// caller without a token how to send one.
    pub fn admit(&self, secret: Option<&str>, how: &str) -> Result<BoxFuture<'static, Error>, Error> {
        let refusal = ErrorKind::Unauthenticated;
        match secret {
            None if self.is_token_optional => Ok(std::future::pending().boxed()),
            None => Err(refusal.because(format!("this port needs a token: {how}"))),
            Some(secret) if self.tokens.identify(secret).is_some() => Ok(self
                .tokens
                .revoked(secret)
                .map(move |()| refusal.because("the token was revoked"))
                .boxed()),
            Some(_) => Err(refusal.because("the token is not known, or was revoked")),
        }
    }
}
