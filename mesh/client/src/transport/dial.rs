//! Opens connections to one address.

use std::{io, sync::Arc, time::Duration};

use http::uri::Scheme;
use tokio::{net::TcpStream, sync::Notify};
use weft_tls::Connector;
use weft_wire::{Address, AddressGuard, Socket, Stream};

/// An unused connection is closed after one to two of these.
pub(super) const IDLE_TIME: Duration = Duration::from_secs(60);

pub(super) struct Dialer {
    pub(super) address: Address,
    pub(super) guard: Arc<AddressGuard>,
    /// With the name that the server's certificate must hold. Nothing means cleartext.
    pub(super) tls: Option<(Connector, String)>,
    /// Told when an established connection closes.
    pub(super) closed: Notify,
}

impl Dialer {
    /// The error is for callers of the gateway too, so it does not name the address.
    pub(super) async fn dial(&self, alpn: &[u8]) -> Result<Stream, String> {
        let stream = self.connect().await?;
        Ok(match &self.tls {
            Some((tls, name)) => Stream::Right(Box::new(Box::pin(tls.connect(name, alpn, stream)).await?)),
            None => Stream::Left(stream),
        })
    }

    pub(super) fn scheme(&self) -> Scheme {
        if self.tls.is_some() { Scheme::HTTPS } else { Scheme::HTTP }
    }

    async fn connect(&self) -> Result<TcpStream, String> {
        let mut cause = "the name has no address".to_owned();
        for address in self.address.resolve().await.map_err(|_| "the name does not resolve")? {
            if let Err(reason) = self.guard.check(address) {
                tracing::warn!(backend = %self.address, reason, "refusing to connect");
                cause = "the address is not allowed".to_owned();
                continue;
            }
            let connect = async {
                let stream = TcpStream::connect(address).await?;
                Socket::tune(&stream)?;
                io::Result::Ok(stream)
            };
            match connect.await {
                Ok(stream) => return Ok(stream),
                Err(error) => cause = error.to_string(),
            }
        }
        Err(cause)
    }
}
