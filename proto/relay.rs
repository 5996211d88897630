//! The headers by which a gateway speaks for an end user to the user service.

/// What every login token starts with.
pub const LOGIN_PREFIX: &str = "weftu_";
/// The user's address. A call that has it gets none of its sender's own rights.
pub const ORIGIN: &str = "x-weft-origin";
/// The user's `authorization` header, since the call's own holds the gateway's token.
pub const AUTHORIZATION: &str = "x-weft-authorization";
/// Present if the gateway listens off loopback.
pub const EXPOSED: &str = "x-weft-exposed";

/// The token in the value of an `authorization` header.
pub fn bearer(value: &[u8]) -> Option<&[u8]> {
    let (scheme, token) = value.split_at_checked("bearer ".len())?;
    scheme.eq_ignore_ascii_case(b"bearer ").then(|| token.trim_ascii())
}
