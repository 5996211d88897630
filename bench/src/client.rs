//! A gRPC client written directly on h2.

use std::cell::Cell;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use h2::SendStream;
use h2::client::{ResponseFuture, SendRequest};
use http::header::{CONTENT_TYPE, COOKIE, TE, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode, Uri};
use tokio::net::TcpStream;

use crate::message::Reader;
use crate::options::Scenario;
use crate::socket;

pub type Channel = SendRequest<Bytes>;

/// Opens calls to one method of the proxy.
pub struct Client {
    port: u16,
    uri: Uri,
    headers: HeaderMap,
    keys: Vec<HeaderValue>,
    next_key: Cell<usize>,
}

impl Client {
    /// When guarded, calls carry a cookie and one of `keys` API keys in rotation.
    pub fn new(port: u16, path: &str, scenario: Scenario, keys: usize) -> Result<Self> {
        let mut headers = HeaderMap::with_capacity(6);
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
        headers.insert(TE, HeaderValue::from_static("trailers"));
        headers.insert(USER_AGENT, HeaderValue::from_static("grpc-rust-bench/0.1.0"));
        headers.insert("grpc-accept-encoding", HeaderValue::from_static("identity,deflate,gzip"));
        let keys = match scenario {
            Scenario::Bare => Vec::new(),
            Scenario::Guarded => {
                headers.insert(COOKIE, HeaderValue::from_static("visit=7c1e52a9d04b6f38e5a1c7d2"));
                (0..keys).map(api_key).collect::<Result<_>>()?
            }
        };
        let uri = format!("http://{}{path}", socket::loopback(port)).parse()?;
        Ok(Self { port, uri, headers, keys, next_key: Cell::new(0) })
    }

    /// The connection closes once the channel, its clones and their calls are dropped.
    pub async fn connect(&self) -> Result<Channel> {
        let stream = TcpStream::connect(socket::loopback(self.port)).await?;
        let (channel, connection) = h2::client::Builder::new()
            .initial_window_size(socket::STREAM_WINDOW)
            .initial_connection_window_size(socket::CONNECTION_WINDOW)
            .enable_push(false)
            .handshake(socket::coalesce(stream)?)
            .await?;
        tokio::task::spawn_local(connection);
        Ok(channel)
    }

    pub async fn open(&self, channel: &mut Channel) -> Result<(ResponseFuture, SendStream<Bytes>)> {
        let mut request = Request::new(());
        *request.method_mut() = Method::POST;
        *request.uri_mut() = self.uri.clone();
        *request.headers_mut() = self.headers.clone();
        if let Some(key) = self.keys.get(self.next_key.get()) {
            request.headers_mut().insert(const { HeaderName::from_static("x-api-key") }, key.clone());
            self.next_key.set((self.next_key.get() + 1) % self.keys.len());
        }
        std::future::poll_fn(|cx| channel.poll_ready(cx)).await?;
        Ok(channel.send_request(request, false)?)
    }

    /// Makes a unary call, checks the echo and returns the reply's headers.
    pub async fn echo(&self, channel: &mut Channel, message: Bytes) -> Result<HeaderMap> {
        let (response, mut request) = self.open(channel).await?;
        request.send_data(message.clone(), true)?;
        let (headers, mut replies) = accept(response).await?;
        expect_echo(&mut replies, &message).await?;
        replies.expect_success().await?;
        Ok(headers)
    }
}

pub async fn accept(response: ResponseFuture) -> Result<(HeaderMap, Reader)> {
    let (head, body) = response.await?.into_parts();
    let refused = head.status != StatusCode::OK || head.headers.contains_key("grpc-status");
    ensure!(!refused, "refused with HTTP {} and {:?}", head.status, head.headers);
    Ok((head.headers, Reader::new(body)))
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
