//! Puts TLS failures in words.

use std::io;

use rustls::{AlertDescription as Alert, CertificateError as Certificate, Error};

/// Why TLS with a server failed, if it was TLS. Callers of the gateway see this, so it names no host.
pub fn explain(error: &io::Error) -> Option<String> {
    let error = error.get_ref()?.downcast_ref::<Error>()?;
    let cause = match error {
        Error::InvalidCertificate(Certificate::UnknownIssuer | Certificate::BadSignature) => {
            "the server's certificate is not from a trusted CA"
        }
        Error::InvalidCertificate(
            Certificate::NotValidForName | Certificate::NotValidForNameContext { .. },
        ) => "the server's certificate is for another name",
        Error::InvalidCertificate(Certificate::Expired | Certificate::ExpiredContext { .. }) => {
            "the server's certificate has expired"
        }
        Error::AlertReceived(Alert::CertificateRequired) => "the server requires a client certificate",
        Error::AlertReceived(
            Alert::UnknownCA | Alert::BadCertificate | Alert::CertificateUnknown | Alert::DecryptError,
        ) => "the server refuses the client certificate",
        Error::AlertReceived(Alert::CertificateExpired) => "the client certificate has expired",
        Error::InvalidMessage(_) => "the server does not speak TLS",
        _ => return Some(format!("TLS: {error}")),
    };
    Some(format!("TLS: {cause}"))
}
