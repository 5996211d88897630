//! Decides whether a request gets in.

use std::{borrow::Cow, net::IpAddr, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};
use futures_util::future::BoxFuture;
use http::{HeaderMap, Request, Uri, header, uri::Authority};
use weft_proto::{Error, ErrorKind, admin::TokenKind, relay::LOGIN_PREFIX};

use super::{Access, Authenticator, Checkpoint, Identity, services::Rule};

/// How a port treats requests.
#[derive(Clone)]
pub enum Door {
    /// Only what anyone may call is served, and tokens mean nothing.
    Public,
    /// A program on this machine needs no token. One that sends a token is judged by it.
    Loopback(Arc<dyn Authenticator>),
    /// Everyone needs a token.
    Tokens(Arc<dyn Authenticator>),
}

#[derive(Default)]
pub(super) struct Admitted {
    pub(super) identity: Option<Identity>,
    pub(super) revoked: Option<BoxFuture<'static, ()>>,
    pub(super) checkpoint: Option<Checkpoint>,
}

impl Door {
    pub(super) fn admit<B>(&self, request: &Request<B>, rule: Rule) -> Result<Admitted, Error> {
        let secret = secret(request.headers(), rule.takes_basic);
        match (self, rule.access, secret.as_deref()) {
            (Self::Loopback(tokens) | Self::Tokens(tokens), Access::TokenInMessage, _) => {
                let is_token_optional =
                    matches!(self, Self::Loopback(_)) && check_is_local(request, false).is_ok();
                let checkpoint = Some(Checkpoint { tokens: tokens.clone(), is_token_optional });
                Ok(Admitted { checkpoint, ..Admitted::default() })
            }
            (Self::Loopback(tokens), Access::Anyone, Some(secret)) if tokens.identify(secret).is_some() => {
                Ok(Admitted::default())
            }
            (Self::Loopback(_), Access::Anyone, _) | (Self::Loopback(_), _, None) => {
                // A link from another site may open the console.
                let is_link =
                    request.headers().get("sec-fetch-dest").is_some_and(|place| place == "document");
                check_is_local(request, is_link && rule.access == Access::Anyone)
                    .map(|()| Admitted::default())
            }
            (_, Access::Anyone, _) => Ok(Admitted::default()),
            (Self::Public, ..) => Err(ErrorKind::Forbidden.because("this is not served on this port")),
            (Self::Tokens(_), _, None) if rule.takes_basic => {
                Err(ErrorKind::Unauthenticated
                    .because("this port needs a token: send it as the Basic password"))
            }
            (Self::Tokens(_), _, None) => Err(ErrorKind::Unauthenticated
                .because("this port needs a token: set WEFT_TOKEN, or send `authorization: Bearer TOKEN`")),
            (_, Access::LoginOr(_), Some(secret)) if secret.starts_with(LOGIN_PREFIX) => {
                let nobody = Identity {
                    name: "(user)".into(),
                    kind: TokenKind::Unspecified,
                    service: None,
                    topics: Vec::new(),
                };
                Ok(Admitted { identity: Some(nobody), ..Admitted::default() })
            }
            (
                Self::Loopback(tokens) | Self::Tokens(tokens),
                Access::AdminOr(kinds) | Access::LoginOr(kinds),
                Some(secret),
            ) => {
                let unknown = || ErrorKind::Unauthenticated.because("the token is not known, or was revoked");
                let identity = tokens.identify(secret).ok_or_else(unknown)?;
                if identity.kind != TokenKind::Admin && !kinds.contains(&identity.kind) {
                    let refusal =
                        format!("the token {} may not call {}", identity.name, request.uri().path());
                    return Err(ErrorKind::Forbidden.because(refusal));
                }
                Ok(Admitted {
                    identity: Some(identity),
                    revoked: Some(tokens.revoked(secret)),
                    checkpoint: None,
                })
            }
        }
    }
}

/// An `authorization` header of another shape gives a secret that matches no token.
fn secret(headers: &HeaderMap, takes_basic: bool) -> Option<Cow<'_, str>> {
    let parts = headers.get(header::AUTHORIZATION)?.to_str().ok().and_then(|value| value.split_once(' '));
    let password = |encoded: &str| {
        let credentials = String::from_utf8(STANDARD.decode(encoded.trim()).ok()?).ok()?;
        Some(credentials.split_once(':')?.1.trim().to_owned())
    };
    Some(match parts {
        Some((scheme, secret)) if scheme.eq_ignore_ascii_case("bearer") => secret.trim().into(),
        Some((scheme, encoded)) if takes_basic && scheme.eq_ignore_ascii_case("basic") => {
            password(encoded).unwrap_or_default().into()
        }
        _ => "".into(),
    })
}

/// Reaching a loopback port does not prove that the caller is local. A web page can make the browser
/// do it, under its own name too (DNS rebinding), and so can a proxy such as Weft's gateway.
fn check_is_local<B>(request: &Request<B>, takes_other_sites: bool) -> Result<(), Error> {
    let headers = request.headers();
    let refusal = if !authority(request.uri(), headers).is_some_and(|authority| is_loopback(authority.host()))
    {
        "without a token, this port answers only under the name localhost or a loopback address"
    } else if !takes_other_sites && is_cross_site(request.uri(), headers) {
        "this port does not answer pages from other sites"
    } else if headers.contains_key("x-forwarded-for") || headers.contains_key(header::FORWARDED) {
        "a request that comes through a proxy needs a token"
    } else {
        return Ok(());
    };
    Err(ErrorKind::Forbidden.because(refusal))
}

/// Whether a browser says that a page from another site made the request.
pub fn is_cross_site(target: &Uri, headers: &HeaderMap) -> bool {
    let is_own_page = |origin: &http::HeaderValue| {
        Uri::try_from(origin.as_bytes())
            .is_ok_and(|page| page.authority() == authority(target, headers).as_ref())
    };
    match headers.get("sec-fetch-site") {
        // This holds also behind a proxy that changes the host.
        Some(site) if site == "same-origin" => false,
        Some(site) if site != "none" => true,
        _ => headers.get(header::ORIGIN).is_some_and(|origin| !is_own_page(origin)),
    }
}

fn authority(target: &Uri, headers: &HeaderMap) -> Option<Authority> {
    let host = || Authority::try_from(headers.get(header::HOST)?.as_bytes()).ok();
    target.authority().cloned().or_else(host)
}

fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost")
        || address.is_ok_and(|address| address.to_canonical().is_loopback())
}
