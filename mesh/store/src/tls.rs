//! TLS to PostgreSQL and Redis, whose clients make their own handshakes.

use redis::{Client, ClientTlsConfig, ConnectionAddr, ConnectionInfo, RedisResult, TlsCertificates};
use weft_tls::{ClientFiles, ClientPem, Connector};

/// The current certificates for a `rediss://` server, and nothing for any other.
pub fn redis_certificates(server: &ConnectionInfo, tls: &Connector) -> Option<TlsCertificates> {
    matches!(server.addr(), ConnectionAddr::TcpTls { .. }).then(|| {
        weft_tls::ensure_default_provider();
        let ClientPem { ca, pair } = tls.pem();
        let client_tls = pair.map(|(client_cert, client_key)| ClientTlsConfig { client_cert, client_key });
        TlsCertificates { client_tls, root_cert: ca }
    })
}

/// A client keeps the certificates that it was made with, so make one for each connection.
pub fn redis_client(server: ConnectionInfo, tls: &Connector) -> RedisResult<Client> {
    match redis_certificates(&server, tls) {
        Some(certificates) => Client::build_with_tls(server, certificates),
        None => Client::open(server),
    }
}

/// The files that a `postgres://` URL names.
pub fn postgres_files(url: &str) -> ClientFiles {
    let path = |names: &[&str]| parameter(url, names).map(Into::into);
    ClientFiles {
        ca: path(&["sslrootcert", "ssl-root-cert", "ssl-ca"]),
        cert: path(&["sslcert", "ssl-cert"]),
        key: path(&["sslkey", "ssl-key"]),
    }
}

/// libpq verifies the server under `sslmode=require` if it is given a CA, while sqlx would ignore the CA.
pub(crate) fn verifying_as_libpq(url: &str) -> String {
    let is_required =
        parameter(url, &["sslmode", "ssl-mode"]).is_some_and(|mode| mode.eq_ignore_ascii_case("require"));
    if is_required && postgres_files(url).ca.is_some() {
        format!("{url}&sslmode=verify-ca")
    } else {
        url.to_owned()
    }
}

fn parameter(url: &str, names: &[&str]) -> Option<String> {
    let pairs = form_urlencoded::parse(url.split_once('?')?.1.as_bytes());
    pairs.filter(|(name, _)| names.contains(&&**name)).last().map(|(_, value)| value.into_owned())
}
