//! Puts TLS failures in words.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll},
};

use rustls::{AlertDescription as Alert, CertificateError as Certificate, Error};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// A stream whose errors are explained. In TLS 1.3 a server refuses a client's certificate only after
/// the client has finished its handshake, so that shows on the first read.
pub(crate) struct Explained<S>(pub(crate) S);

impl<S: AsyncRead + Unpin> AsyncRead for Explained<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0)
            .poll_read(cx, buf)
            .map_err(|error| explain(&error).map_or(error, io::Error::other))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Explained<S> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}

/// Why TLS with a server failed, if it was TLS. Callers of the gateway see this, so it names no host.
pub(crate) fn explain(error: &io::Error) -> Option<String> {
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
