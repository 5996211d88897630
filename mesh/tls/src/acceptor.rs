//! The TLS of a port.

use std::{io, path::PathBuf, sync::Arc};

use rustls::{
    ServerConfig,
    client::verify_server_name,
    server::{ParsedCertificate, WebPkiClientVerifier},
    sign::SingleCertAndKey,
};
use serde::Deserialize;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use crate::{
    Expiry, HTTP1, HTTP2,
    followed::{Files, Followed},
    pem::Pem,
};

/// The PEM files that a port serves with.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ServerFiles {
    /// Its certificate, and then any intermediate ones.
    pub cert: PathBuf,
    /// The certificate's key.
    pub key: PathBuf,
    /// If given, every caller must show a certificate from one of these authorities.
    #[serde(default, deserialize_with = "never_blank")]
    pub client_ca: Option<PathBuf>,
}

/// A key that is left blank, as by a template, must not turn mutual TLS off.
fn never_blank<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<PathBuf>, D::Error> {
    let path = Option::<PathBuf>::deserialize(deserializer)?.filter(|path| !path.as_os_str().is_empty());
    path.map(Some).ok_or_else(|| serde::de::Error::custom("name a file, or leave the key out"))
}

/// Shakes hands with callers.
#[derive(Clone)]
pub struct Acceptor(Arc<Followed<TlsAcceptor>>);

impl Acceptor {
    /// Reads the files, and follows them from now on. The error names the one that is wrong.
    pub fn new(files: &ServerFiles) -> Result<Self, String> {
        let ServerFiles { cert, key, client_ca } = files.clone();
        Followed::start(Files { pair: Some((cert, key)), ca: client_ca }, build).map(Self)
    }

    /// Makes the handshake.
    pub async fn accept<S: AsyncRead + AsyncWrite + Unpin>(&self, stream: S) -> io::Result<TlsStream<S>> {
        let accepting = self.0.current().value.accept(stream);
        accepting.await
    }

    /// Whether its certificate holds this host name or IP address.
    pub fn is_for(&self, name: &str) -> bool {
        let verified = || {
            let chain = self.0.current().files.pair.as_ref()?.0.certificates().ok()?;
            verify_server_name(&ParsedCertificate::try_from(chain.first()?).ok()?, &name.try_into().ok()?)
                .ok()
        };
        verified().is_some()
    }

    /// When its certificates end.
    pub fn expiry(&self) -> Expiry {
        self.0.current().expiry
    }
}

/// Each has a session cache of its own, so no session outlives the CA that let it in.
fn build(files: &Files<Pem>) -> Result<TlsAcceptor, String> {
    let (chain, key) = files.pair.as_ref().ok_or("a port needs a certificate")?;
    let verifier = match &files.ca {
        Some(ca) => WebPkiClientVerifier::builder_with_provider(ca.roots()?.into(), crate::provider())
            .build()
            .map_err(|error| error.to_string())?,
        None => WebPkiClientVerifier::no_client_auth(),
    };
    let mut config = ServerConfig::builder_with_provider(crate::provider())
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?
        .with_client_cert_verifier(verifier)
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(chain.with_key(key)?)));
    config.alpn_protocols = vec![HTTP2.to_vec(), HTTP1.to_vec()];
    Ok(Arc::new(config).into())
}
