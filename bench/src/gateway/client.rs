//! Calls the echo service through a proxy.

use std::cell::Cell;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use h2::SendStream;
use h2::client::ResponseFuture;
use http::header::{AUTHORIZATION, COOKIE};
use http::{HeaderMap, HeaderName, HeaderValue};
use tokio_rustls::TlsConnector;

use super::options::Scenario;
use super::tls::Tls;
use crate::grpc::{self, Channel, Method};
use crate::message::Reader;
use crate::socket;

/// Opens calls to one method of the proxy.
pub struct Client {
    port: u16,
    method: Method,
    keys: Vec<HeaderValue>,
    tokens: Vec<HeaderValue>,
    calls: Cell<usize>,
    connections: Cell<usize>,
    tls: Option<TlsConnector>,
    /// Those that differ on every call.
    varied: Vec<HeaderName>,
}

impl Client {
    /// When guarded, calls carry a cookie and one of `keys` API keys in rotation.
    pub fn new(port: u16, path: &str, scenario: Scenario, keys: usize) -> Result<Self> {
        let mut method = Method::new(port, path)?;
        let keys = if scenario.is_guarded() {
            method.headers.insert(COOKIE, HeaderValue::from_static("visit=7c1e52a9d04b6f38e5a1c7d2"));
            (0..keys).map(api_key).collect::<Result<_>>()?
        } else {
            Vec::new()
        };
        Ok(Self {
            port,
            method,
            keys,
            tokens: Vec::new(),
            calls: Cell::new(0),
            connections: Cell::new(0),
            tls: None,
            varied: Vec::new(),
        })
    }

    /// Calls also carry one of these values of `authorization`, in rotation.
    pub fn with_tokens(self, tokens: &[HeaderValue]) -> Self {
        Self { tokens: tokens.into(), ..self }
    }

    /// Calls also carry ten headers of 32 digits, which are new each time.
    pub fn with_varied_headers(self) -> Result<Self> {
        let varied = (0..10).map(|number| format!("x-context-{number}").parse()).collect::<Result<_, _>>()?;
        Ok(Self { varied, ..self })
    }

    pub fn with_tls(self, tls: Option<&Tls>) -> Self {
        Self { tls: tls.map(|tls| tls.connector.clone()), ..self }
    }

    pub async fn connect(&self) -> Result<Channel> {
        let stream =
            socket::connect_as(self.connections.replace(self.connections.get() + 1), self.port).await?;
        let Some(tls) = &self.tls else { return grpc::over(socket::coalesce(stream)?).await };
        let (read, write) = tokio::io::split(tls.connect("localhost".try_into()?, stream).await?);
        grpc::over(socket::coalesce_halves(read, write)).await
    }

    pub async fn open(&self, channel: &mut Channel) -> Result<(ResponseFuture, SendStream<Bytes>)> {
        let mut request = self.method.request();
        let call = self.calls.replace(self.calls.get() + 1);
        for (name, values) in
            [(const { HeaderName::from_static("x-api-key") }, &self.keys), (AUTHORIZATION, &self.tokens)]
        {
            if let Some(turn) = call.checked_rem(values.len()) {
                request.headers_mut().insert(name, values[turn].clone());
            }
        }
        for (number, name) in (1..).zip(&self.varied) {
            let scrambled =
                (call as u128 * 10 + number).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835);
            request.headers_mut().insert(name, format!("{scrambled:032x}").try_into()?);
        }
        grpc::open(channel, request).await
    }

    /// Makes a unary call, checks the echo and returns the reply's headers.
    pub async fn echo(&self, channel: &mut Channel, message: Bytes) -> Result<HeaderMap> {
        let (response, mut request) = self.open(channel).await?;
        request.send_data(message.clone(), true)?;
        let (headers, mut replies) = grpc::accept(response).await?;
        expect_echo(&mut replies, &message).await?;
        replies.expect_success().await?;
        Ok(headers)
    }
}

pub async fn expect_echo(replies: &mut Reader, sent: &Bytes) -> Result<()> {
    let reply = replies.next().await?.context("the reply lacks a message")?;
    ensure!(reply == sent, "the reply has the wrong bytes");
    Ok(())
}

/// Every key costs the same on the wire: none is indexed, and HPACK codes each digit in five bits.
fn api_key(number: usize) -> Result<HeaderValue> {
    const DIGITS: &[u8; 10] = b"012aceiost";
    let digits =
        format!("{number:024}").bytes().map(|digit| DIGITS[usize::from(digit - b'0')]).collect::<Vec<_>>();
    let mut key = HeaderValue::from_bytes(&digits)?;
    key.set_sensitive(true);
    Ok(key)
}
