//! What `weft xds-bootstrap` writes and the registry's xDS face reads.

/// The key of the token in the node's metadata. Stock clients send no call credentials in cleartext.
pub const TOKEN_KEY: &str = "weft.token";
/// The key in the node's metadata that says the client can call services over TLS. Its value is [`TLS`] or
/// [`MUTUAL_TLS`].
pub const BACKEND_TLS_KEY: &str = "weft.backend_tls";
/// The client has authorities to trust.
pub const TLS: &str = "tls";
/// It also has a certificate to show.
pub const MUTUAL_TLS: &str = "mutual";
/// The name of the certificate provider that holds them.
pub const CERTIFICATE_PROVIDER: &str = "weft";
