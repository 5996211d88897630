//! The headers that describe one HTTP/1.1 connection and must not be passed on (RFC 9110, 7.6.1).

use http::{HeaderMap, header};

const HOP_BY_HOP: [&str; 6] =
    ["keep-alive", "proxy-connection", "proxy-authorization", "transfer-encoding", "upgrade", "te"];

/// Removes them, with those that `connection` names.
pub fn remove_headers(headers: &mut HeaderMap) {
    // Most messages have none, and one pass is quicker than a look-up for each.
    if !headers.keys().any(|name| name == header::CONNECTION || HOP_BY_HOP.contains(&name.as_str())) {
        return;
    }
    if let header::Entry::Occupied(entry) = headers.entry(header::CONNECTION) {
        let values: Vec<_> = entry.remove_entry_mult().1.collect();
        for name in values.iter().filter_map(|value| value.to_str().ok()).flat_map(|names| names.split(',')) {
            headers.remove(name.trim());
        }
    }
    // A length beside a transfer coding is not the body's (RFC 9112, 6.3).
    if headers.contains_key(header::TRANSFER_ENCODING) {
        headers.remove(header::CONTENT_LENGTH);
    }
    for name in HOP_BY_HOP {
        headers.remove(name);
    }
}
