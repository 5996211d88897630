//! The TLS of a process that calls others.

use std::{
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use rustls::{ClientConfig, RootCertStore, pki_types::ServerName, sign::SingleCertAndKey};
use serde::Deserialize;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;

use crate::{
    Expiry,
    explain::{Explained, explain},
    followed::{Files, Followed},
    pem::Pem,
};

/// The PEM files that a process calls with.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClientFiles {
    /// The only authorities to trust. By default, the system's.
    pub ca: Option<PathBuf>,
    /// The certificate to show to servers that ask, and then any intermediate ones.
    pub cert: Option<PathBuf>,
    /// The certificate's key.
    pub key: Option<PathBuf>,
}

/// The last good content of [`ClientFiles`], for a library that makes its own handshakes.
#[derive(Default)]
pub struct ClientPem {
    /// The authorities.
    pub ca: Option<Vec<u8>>,
    /// The certificate chain and its key.
    pub pair: Option<(Vec<u8>, Vec<u8>)>,
}

/// Shakes hands with servers. By default it trusts the system's authorities, and shows no certificate.
#[derive(Clone, Default)]
pub struct Connector(Option<Arc<Followed<Trust>>>);

struct Trust {
    roots: Option<Arc<RootCertStore>>,
    identity: Option<Arc<SingleCertAndKey>>,
}

impl ClientFiles {
    /// Those that `WEFT_TLS_CA`, `WEFT_TLS_CERT` and `WEFT_TLS_KEY` name.
    pub fn from_env() -> Self {
        let path = |name| std::env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
        Self { ca: path("WEFT_TLS_CA"), cert: path("WEFT_TLS_CERT"), key: path("WEFT_TLS_KEY") }
    }

    /// These, with the CA or the pair that they leave out taken from `other`.
    pub fn or(self, other: Self) -> Self {
        let has_pair = self.cert.is_some() || self.key.is_some();
        let (cert, key) = if has_pair { (self.cert, self.key) } else { (other.cert, other.key) };
        Self { ca: self.ca.or(other.ca), cert, key }
    }
}

impl Connector {
    /// Reads the files, and follows them from now on. The error names the one that is wrong.
    pub fn new(files: &ClientFiles) -> Result<Self, String> {
        let ClientFiles { ca, cert, key } = files.clone();
        if cert.is_some() != key.is_some() {
            return Err("give both a certificate and its key, or neither".to_owned());
        }
        Ok(Self(Some(Followed::start(Files { pair: cert.zip(key), ca }, Trust::new)?)))
    }

    /// Makes the handshake with a server whose certificate must hold `name`. The error says why not.
    pub async fn connect<S: AsyncRead + AsyncWrite + Unpin>(
        &self,
        name: &str,
        alpn: &[u8],
        stream: S,
    ) -> Result<impl AsyncRead + AsyncWrite + Unpin + use<S>, String> {
        let name =
            ServerName::try_from(name.to_owned()).map_err(|_| "TLS: the server's name is not valid")?;
        let loaded = self.0.as_ref().map(|followed| followed.current());
        let trust = loaded.as_ref().map(|loaded| &loaded.value);
        let roots = match trust.and_then(|trust| trust.roots.clone()) {
            Some(roots) => roots,
            None => system_roots().await?,
        };
        let builder = ClientConfig::builder_with_provider(crate::provider())
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .with_root_certificates(roots);
        let mut config = match trust.and_then(|trust| trust.identity.clone()) {
            Some(identity) => builder.with_client_cert_resolver(identity),
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![alpn.to_vec()];
        // Connections last long, and each verifies its server anew.
        config.resumption = rustls::client::Resumption::disabled();
        let connected = TlsConnector::from(Arc::new(config)).connect(name, stream).await;
        connected
            .map(Explained)
            .map_err(|error| explain(&error).unwrap_or_else(|| format!("no TLS handshake: {error}")))
    }

    /// What its files hold.
    pub fn pem(&self) -> ClientPem {
        let Some(loaded) = self.0.as_ref().map(|followed| followed.current()) else {
            return ClientPem::default();
        };
        let bytes = |pem: &Pem| pem.text.clone().into_bytes();
        let pair = loaded.files.pair.as_ref().map(|(chain, key)| (bytes(chain), bytes(key)));
        ClientPem { ca: loaded.files.ca.as_ref().map(bytes), pair }
    }

    /// When its certificates end.
    pub fn expiry(&self) -> Expiry {
        self.0.as_ref().map(|followed| followed.current().expiry).unwrap_or_default()
    }
}

impl Trust {
    fn new(files: &Files<Pem>) -> Result<Self, String> {
        let identity = files.pair.as_ref().map(|(chain, key)| chain.with_key(key)).transpose()?;
        Ok(Self {
            roots: files.ca.as_ref().map(Pem::roots).transpose()?.map(Arc::new),
            identity: identity.map(|identity| Arc::new(identity.into())),
        })
    }
}

async fn system_roots() -> Result<Arc<RootCertStore>, String> {
    static ROOTS: OnceLock<Arc<RootCertStore>> = OnceLock::new();
    if let Some(roots) = ROOTS.get() {
        return Ok(roots.clone());
    }
    let load = || {
        ROOTS.get_or_init(|| {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            Arc::new(roots)
        })
    };
    tokio::task::spawn_blocking(load).await.cloned().map_err(|error| error.to_string())
}
