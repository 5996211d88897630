//! Reads certificates and keys as people save them.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use rustls::{
    RootCertStore,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};
use x509_cert::{
    certificate::{CertificateInner, Raw},
    der::Decode,
};

const MAX_FILE_BYTES: u64 = 4 << 20;

/// A file's text. Its errors start with its path, and never quote it.
#[derive(Clone, PartialEq)]
pub(crate) struct Pem {
    path: PathBuf,
    pub(crate) text: String,
}

impl Pem {
    pub(crate) fn read(path: &Path) -> Result<Self, String> {
        let bytes = read_file(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        // Files that were joined can have a byte order mark in the middle, or lack a line end.
        let text = String::from_utf8_lossy(&bytes).replace('\u{feff}', "");
        let text = text.replace("----------", "-----\n-----");
        let lines = text.lines().map(str::trim).flat_map(|line| [line, "\n"]);
        Ok(Self { path: path.to_owned(), text: lines.collect() })
    }

    fn fault(&self, cause: impl std::fmt::Display) -> String {
        format!("{} {cause}", self.path.display())
    }

    pub(crate) fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, String> {
        match CertificateDer::pem_slice_iter(self.text.as_bytes()).collect::<Result<Vec<_>, _>>() {
            Ok(certificates) if certificates.is_empty() => Err(self.fault("holds no certificate in PEM")),
            Ok(certificates) => Ok(certificates),
            Err(_) => Err(self.fault("is damaged or cut short")),
        }
    }

    /// When each certificate ends, in Unix time.
    pub(crate) fn expiries(&self) -> impl Iterator<Item = u64> {
        self.certificates().unwrap_or_default().into_iter().filter_map(|certificate| {
            let parsed = CertificateInner::<Raw>::from_der(&certificate).ok()?;
            Some(parsed.tbs_certificate().validity().not_after.to_unix_duration().as_secs())
        })
    }

    pub(crate) fn roots(&self) -> Result<RootCertStore, String> {
        let mut roots = RootCertStore::empty();
        match roots.add_parsable_certificates(self.certificates()?) {
            (0, _) => Err(self.fault("holds no certificate that can be used")),
            _ => Ok(roots),
        }
    }

    /// This chain with its key.
    pub(crate) fn with_key(&self, key: &Self) -> Result<CertifiedKey, String> {
        let chain = self.certificates()?;
        if key.text.contains("ENCRYPTED PRIVATE KEY") || key.text.contains("4,ENCRYPTED") {
            return Err(key.fault("is encrypted: save the key without a passphrase"));
        }
        let secret = PrivateKeyDer::from_pem_slice(key.text.as_bytes())
            .map_err(|_| key.fault("holds no private key in PEM"))?;
        CertifiedKey::from_der(chain, secret, &crate::provider()).map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => {
                key.fault(format_args!("is not the key of the first certificate in {}", self.path.display()))
            }
            rustls::Error::InvalidCertificate(_) => self.fault(format_args!("cannot be used: {error}")),
            _ => {
                key.fault("holds a key that cannot be used: take RSA of 2048 bits or more, ECDSA or Ed25519")
            }
        })
    }
}

fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    // Opening a pipe would wait for ever.
    let metadata = path.metadata()?;
    if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
        return Err(io::Error::other("it is not a file of at most 4 MiB"));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}
