//! Weft's TLS. A [`Connector`] is what a process calls with, and an [`Acceptor`] what a port serves
//! with. Both follow their files, and no certificate goes unverified.

mod acceptor;
mod connector;
mod explain;
mod followed;
mod pem;

pub use acceptor::{Acceptor, ServerFiles};
pub use connector::{ClientFiles, ClientPem, Connector};
pub use followed::Expiry;
pub use rustls::pki_types::ServerName;

/// The ALPN name of HTTP/2.
pub const HTTP2: &[u8] = b"h2";
/// The ALPN name of HTTP/1.1.
pub const HTTP1: &[u8] = b"http/1.1";

/// For a library that asks rustls for the process's provider, which panics if two are linked and none is set.
pub fn ensure_default_provider() {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
}

/// Named outright, since an application may link a second provider, and rustls then has no default.
fn provider() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::aws_lc_rs::default_provider().into()
}
