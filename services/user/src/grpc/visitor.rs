//! Who stands behind a call to `UserService`.

use std::net::IpAddr;

use tonic::Request;
use weft_proto::{
    Error, ErrorKind,
    admin::TokenKind,
    relay::{self, LOGIN_PREFIX},
};
use weft_server::{Network, control::Caller};

use crate::{Users, row::Row, username::Username};

pub(super) struct Visitor {
    pub(super) origin: IpAddr,
    /// An admin who calls for nobody else.
    pub(super) is_admin: bool,
    /// The call came through a gateway off loopback.
    pub(super) is_from_outside: bool,
    pub(super) token: Option<Vec<u8>>,
}

impl Visitor {
    pub(super) fn of<T>(request: Request<T>) -> Result<(Self, T), Error> {
        let caller = Caller::of(&request)?;
        let header = |name| request.metadata().get(name).map(|value| value.as_encoded_bytes());
        let own_login = header("authorization")
            .and_then(relay::bearer)
            .filter(|token| token.starts_with(LOGIN_PREFIX.as_bytes()));
        // Whoever came in on a login speaks for nobody else, and so cannot choose an origin.
        let relayed = header(relay::ORIGIN).filter(|_| own_login.is_none());
        let origin =
            relayed.and_then(|text| str::from_utf8(text).ok()?.parse().ok()).unwrap_or(caller.address);
        let has_rights = caller.identity.as_ref().is_none_or(|identity| identity.kind == TokenKind::Admin);
        let token = own_login.or(relayed.and(header(relay::AUTHORIZATION)).and_then(relay::bearer));
        let visitor = Self {
            origin: Network::origin_of(origin),
            is_admin: has_rights && relayed.is_none() && own_login.is_none(),
            is_from_outside: header(relay::EXPOSED).is_some(),
            token: token.map(Vec::from),
        };
        Ok((visitor, request.into_inner()))
    }

    /// The account that a request names, if the visitor may use it. An empty name is the login's.
    pub(super) async fn account(&self, users: &Users, name: &str) -> Result<Row, Error> {
        if self.is_admin {
            return users.row(&name.parse()?).await;
        }
        let own = users.login(self.token.as_deref()).await?.row;
        match name.is_empty() || name.parse::<Username>().is_ok_and(|name| name == own.username) {
            true => Ok(own),
            false => Err(ErrorKind::Forbidden.because("a login reaches only its own account")),
        }
    }
}
