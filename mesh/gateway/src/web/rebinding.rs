//! Keeps pages out of a gateway on loopback. A page whose name is made to resolve to this machine
//! (DNS rebinding) is of the gateway's own origin, so only its name gives it away.

use std::net::IpAddr;

use http::{header::ORIGIN, request::Parts};
use weft_proto::{Error, ErrorKind};
use weft_server::{Network, listener::Peer};

use crate::routing::Route;

/// Whether this may be a browser on this machine that has not checked whom it speaks to.
pub(crate) fn is_local_cleartext(peer: &Peer, trusted_proxies: &[Network]) -> bool {
    peer.address.is_loopback() && !peer.is_tls && !Network::any_holds(trusted_proxies, peer.address)
}

/// Such a page has no token, and cannot choose a name that a route asks for.
pub(super) fn check(route: &Route, head: &Parts) -> Result<(), Error> {
    let is_open = route.gate.is_none() && !route.matches_on_host;
    let is_from_browser = || head.headers.contains_key("sec-fetch-site") || head.headers.contains_key(ORIGIN);
    if is_open && is_from_browser() && head.uri.host().is_some_and(can_be_rebound) {
        return Err(ErrorKind::Forbidden.because(
            "on loopback, a browser must call the gateway as localhost or by its address, unless the name is \
             in the route's host or cors.origins, or the proxy in gateway.trusted_proxies",
        ));
    }
    Ok(())
}

/// Browsers ask no DNS server about an address, nor about `localhost` and the names under it.
fn can_be_rebound(host: &str) -> bool {
    let last_label = host.trim_end_matches('.').rsplit('.').next().unwrap_or_default();
    !last_label.eq_ignore_ascii_case("localhost") && host.trim_matches(['[', ']']).parse::<IpAddr>().is_err()
}
