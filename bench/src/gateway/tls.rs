//! A certificate that lasts for one run, and a client that trusts it.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use anyhow::Result;
use tempfile::TempDir;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto};

use crate::{process, program};

pub struct Tls {
    dir: TempDir,
    pub connector: TlsConnector,
}

impl Tls {
    pub fn create() -> Result<Self> {
        let dir = process::scratch()?;
        let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost \
            -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE -keyout key.pem -out cert.pem";
        let openssl = program::debian("openssl", "openssl")?;
        program::run(Command::new(openssl).args(arguments.split(' ')).current_dir(&dir))?;
        let [cert, key] = ["cert.pem", "key.pem"].map(|name| fs::read(dir.path().join(name)));
        let cert = cert?;
        fs::write(dir.path().join("both.pem"), [cert.clone(), key?].concat())?;

        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(&cert)?)?;
        // One cipher, so that no proxy's preference decides the result.
        let cipher_suites = vec![crypto::ring::cipher_suite::TLS13_AES_128_GCM_SHA256];
        #[expect(deprecated, reason = "ring has no post-quantum handshake, and none is measured")]
        let provider = crypto::CryptoProvider { cipher_suites, ..crypto::ring::default_provider() };
        let builder =
            ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions()?;
        let mut config = builder.with_root_certificates(roots).with_no_client_auth();
        config.alpn_protocols = vec![b"h2".into()];
        Ok(Self { dir, connector: Arc::new(config).into() })
    }

    /// The certificate and its key.
    pub fn file(&self) -> PathBuf {
        self.dir.path().join("both.pem")
    }
}
