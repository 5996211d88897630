//! A gRPC client written directly on h2.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use h2::SendStream;
use h2::client::{ResponseFuture, SendRequest};
use http::header::{CONTENT_TYPE, TE, USER_AGENT};
use http::{HeaderMap, HeaderValue, Request, StatusCode, Uri};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use crate::message::Reader;
use crate::socket;

pub type Channel = SendRequest<Bytes>;

#[derive(Clone)]
pub struct Method {
    uri: Uri,
    pub headers: HeaderMap,
}

impl Method {
    pub fn new(port: u16, path: &str) -> Result<Self> {
        let mut headers = HeaderMap::with_capacity(6);
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
        headers.insert(TE, HeaderValue::from_static("trailers"));
        headers.insert(USER_AGENT, HeaderValue::from_static("grpc-rust-bench/0.1.0"));
        headers.insert("grpc-accept-encoding", HeaderValue::from_static("identity,deflate,gzip"));
        Ok(Self { uri: format!("http://{}{path}", socket::loopback(port)).parse()?, headers })
    }

    pub fn request(&self) -> Request<()> {
        let mut request = Request::new(());
        *request.method_mut() = http::Method::POST;
        *request.uri_mut() = self.uri.clone();
        *request.headers_mut() = self.headers.clone();
        request
    }

    /// Sends one message, and gives the first reply with the reader of the rest.
    pub async fn start(&self, channel: &mut Channel, message: Bytes) -> Result<(Bytes, Reader)> {
        let (response, mut request) = open(channel, self.request()).await?;
        request.send_data(message, true)?;
        let (_, mut replies) = accept(response).await?;
        Ok((replies.next().await?.context("the reply lacks a message")?, replies))
    }

    pub async fn unary(&self, channel: &mut Channel, message: Bytes) -> Result<Bytes> {
        let (reply, rest) = self.start(channel, message).await?;
        rest.expect_success().await?;
        Ok(reply)
    }
}

/// The connection closes once the channel, its clones and their calls are dropped.
pub async fn connect(port: u16) -> Result<Channel> {
    over(socket::coalesce(TcpStream::connect(socket::loopback(port)).await?)?).await
}

pub async fn over(stream: impl AsyncRead + AsyncWrite + Unpin + 'static) -> Result<Channel> {
    let (channel, connection) = h2::client::Builder::new()
        .initial_window_size(socket::STREAM_WINDOW)
        .initial_connection_window_size(socket::CONNECTION_WINDOW)
        .enable_push(false)
        .handshake(stream)
        .await?;
    tokio::task::spawn_local(connection);
    Ok(channel)
}

pub async fn open(
    channel: &mut Channel,
    request: Request<()>,
) -> Result<(ResponseFuture, SendStream<Bytes>)> {
    std::future::poll_fn(|cx| channel.poll_ready(cx)).await?;
    Ok(channel.send_request(request, false)?)
}

pub async fn accept(response: ResponseFuture) -> Result<(HeaderMap, Reader)> {
    let (head, body) = response.await?.into_parts();
    let refused = head.status != StatusCode::OK || head.headers.contains_key("grpc-status");
    ensure!(!refused, "refused with HTTP {} and {:?}", head.status, head.headers);
    Ok((head.headers, Reader::new(body)))
}
