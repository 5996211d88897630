//! Takes out of a request what a caller must not be able to tell a backend, and says where it came from.

use std::net::{IpAddr, SocketAddr};

use http::{HeaderMap, HeaderName, HeaderValue, header, uri::Authority};
use weft_client::call::Call;
use weft_server::{Network, listener::Peer};

static FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
static FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");

/// Gives the call's origin: the peer, or whom trusted proxies speak for.
pub(crate) fn clean(call: &mut Call, peer: &Peer, trusted_proxies: &[Network]) -> IpAddr {
    let is_trusted = Network::any_holds(trusted_proxies, peer.address);
    // HTTP/1.1 names the host in a header. From here on it is in the URI alone.
    call.default_authority(|headers| {
        let host = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        host.unwrap_or(Authority::from_static("localhost"))
    });
    let headers = &mut call.head.headers;
    let is_unwanted = |name: &&HeaderName| match name.as_str().as_bytes() {
        [b'x', ..] => starts_like(name, "x-weft-") || !is_trusted && is_proxy_header(name),
        _ => *name == header::HOST || !is_trusted && *name == header::FORWARDED,
    };
    for name in headers.keys().filter(is_unwanted).cloned().collect::<Vec<_>>() {
        headers.remove(name);
    }
    let (origin, chain) = match is_trusted {
        true => extend_chain(headers, (peer.address, &peer.address_header), trusted_proxies),
        false => (peer.address, peer.address_header.clone()),
    };
    headers.insert(&FORWARDED_FOR, chain);
    if peer.is_tls {
        // One that is left comes from a trusted proxy, which knows how the call began.
        headers.entry(&FORWARDED_PROTO).or_insert(HeaderValue::from_static("https"));
    }
    origin
}

/// Frameworks in the CGI tradition read `_` in a header's name as `-`.
fn starts_like(name: &HeaderName, prefix: &str) -> bool {
    let name = name.as_str().as_bytes();
    name.len() >= prefix.len()
        && prefix.bytes().zip(name).all(|(wanted, &byte)| byte == wanted || (wanted, byte) == (b'-', b'_'))
}

fn is_proxy_header(name: &HeaderName) -> bool {
    starts_like(name, "x-forwarded-") || starts_like(name, "x-real-ip")
}

/// Each proxy appends whom it heard from, so the last address that is no trusted proxy is the origin.
/// What stands before that is the caller's own claim.
pub(crate) fn extend_chain(
    headers: &HeaderMap,
    (peer, peer_header): (IpAddr, &HeaderValue),
    trusted_proxies: &[Network],
) -> (IpAddr, HeaderValue) {
    let mut hops: Vec<_> = headers
        .get_all(&FORWARDED_FOR)
        .iter()
        .flat_map(|value| value.as_bytes().split(|&byte| byte == b','))
        .map(<[u8]>::trim_ascii)
        .collect();
    let parse = |hop: &[u8]| {
        let hop = str::from_utf8(hop).ok()?;
        hop.parse().ok().or_else(|| hop.parse::<SocketAddr>().ok().map(|address| address.ip()))
    };
    let mut origin = peer;
    for address in hops.iter().rev().map_while(|hop| parse(hop)) {
        origin = address.to_canonical();
        if !Network::any_holds(trusted_proxies, address) {
            break;
        }
    }
    hops.push(peer_header.as_bytes());
    (origin, HeaderValue::try_from(hops.join(&b", "[..])).unwrap_or_else(|_| peer_header.clone()))
}
