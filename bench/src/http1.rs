//! An HTTP/1.1 client on one connection, small enough to keep up with the server.

use anyhow::{Result, anyhow, ensure};
use bytes::{Buf, Bytes, BytesMut};
use httparse::Status;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::socket;

pub struct Connection {
    stream: TcpStream,
    unread: BytesMut,
}

pub fn request(port: u16, path: &str) -> Bytes {
    let host = socket::loopback(port);
    format!("GET {path} HTTP/1.1\r\nHost: {host}\r\nAccept: application/json\r\n\r\n").into()
}

pub fn json_request(port: u16, method: &str, path: &str, body: &str) -> Bytes {
    let (host, length) = (socket::loopback(port), body.len());
    let headers = format!("Host: {host}\r\nContent-Type: application/json\r\nContent-Length: {length}");
    format!("{method} {path} HTTP/1.1\r\n{headers}\r\nAccept: application/json\r\n\r\n{body}").into()
}

impl Connection {
    pub async fn open(port: u16) -> Result<Self> {
        let stream = TcpStream::connect(socket::loopback(port)).await?;
        stream.set_nodelay(true)?;
        Ok(Self { stream, unread: BytesMut::new() })
    }

    /// Gives the body of a reply with status 200.
    pub async fn get(&mut self, request: &[u8]) -> Result<Bytes> {
        let (status, body) = self.send(request).await?;
        ensure!(status == 200, "HTTP {status}: {}", String::from_utf8_lossy(&body));
        Ok(body)
    }

    /// Gives the reply's status and body.
    pub async fn send(&mut self, request: &[u8]) -> Result<(u16, Bytes)> {
        self.stream.write_all(request).await?;
        let (status, length) = self.parse(head).await?;
        let body = match length {
            Some(length) => self.take(length).await?,
            None if status == 204 => BytesMut::new(),
            None => self.chunks().await?,
        };
        Ok((status, body.freeze()))
    }

    async fn chunks(&mut self) -> Result<BytesMut> {
        let chunk_size = |bytes: &[u8]| httparse::parse_chunk_size(bytes).map_err(|error| anyhow!("{error}"));
        let mut body = BytesMut::new();
        loop {
            let size = self.parse(chunk_size).await? as usize;
            body.extend_from_slice(&self.take(size + "\r\n".len()).await?[..size]);
            if size == 0 {
                return Ok(body);
            }
        }
    }

    /// Reads until `parser` is content, and drops the bytes that it used.
    async fn parse<T>(&mut self, parser: impl Fn(&[u8]) -> Result<Status<(usize, T)>>) -> Result<T> {
        loop {
            if let Status::Complete((used, parsed)) = parser(&self.unread)? {
                self.unread.advance(used);
                return Ok(parsed);
            }
            self.fill().await?;
        }
    }

    async fn take(&mut self, length: usize) -> Result<BytesMut> {
        while self.unread.len() < length {
            self.fill().await?;
        }
        Ok(self.unread.split_to(length))
    }

    async fn fill(&mut self) -> Result<()> {
        self.unread.reserve(16 * 1024);
        ensure!(self.stream.read_buf(&mut self.unread).await? > 0, "the server closed the connection");
        Ok(())
    }
}

/// The status, and the body's length unless it comes in chunks.
type Head = (u16, Option<usize>);

fn head(bytes: &[u8]) -> Result<Status<(usize, Head)>> {
    let mut headers = [httparse::EMPTY_HEADER; 24];
    let mut response = httparse::Response::new(&mut headers);
    let Status::Complete(used) = response.parse(bytes)? else { return Ok(Status::Partial) };
    let length = response.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
    let length = length.map(|header| String::from_utf8_lossy(header.value).parse()).transpose()?;
    Ok(Status::Complete((used, (response.code.unwrap_or_default(), length))))
}
