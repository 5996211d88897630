//! A stream that gathers all that a connection writes in one turn into one system call.

use std::{
    cell::Cell,
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::{Buf, Bytes};
use parking_lot::Mutex;
use socket2::{SockRef, TcpKeepalive};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};

use crate::Stream;

/// Past this many unsent bytes, a write waits for the peer.
const OUTBOX_LIMIT: usize = 256 * 1024;

thread_local! {
    /// Connections take turns with one buffer, so an idle connection holds none.
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// h2 flushes after every large frame. This ignores those flushes, and whoever polls the connection
/// keeps a clone and calls [`Socket::poll_send`] afterwards.
#[derive(Clone)]
pub struct Socket(Arc<Mutex<Shared>>);

struct Shared {
    stream: Stream,
    unread: Bytes,
    outbox: Vec<u8>,
    sent: usize,
}

impl Socket {
    /// Wraps a stream, of which `unread` was already read.
    pub fn new(stream: Stream, unread: Bytes) -> Self {
        Self(Arc::new(Mutex::new(Shared { stream, unread, outbox: Vec::new(), sent: 0 })))
    }

    /// Turns Nagle's delay off, and has the kernel notice a vanished peer within a minute.
    ///
    /// HTTP/2 pings could do the latter, but gRPC servers punish them with `too_many_pings`.
    pub fn tune(stream: &TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let probes =
            TcpKeepalive::new().with_time(Duration::from_secs(30)).with_interval(Duration::from_secs(10));
        SockRef::from(stream).set_tcp_keepalive(&probes.with_retries(3))
    }

    /// Sends what was written.
    pub fn poll_send(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.lock().poll_send(cx)
    }
}

impl Shared {
    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.outbox.is_empty() {
            return Poll::Ready(Ok(()));
        }
        while self.sent < self.outbox.len() {
            match ready!(Pin::new(&mut self.stream).poll_write(cx, &self.outbox[self.sent..]))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                sent => self.sent += sent,
            }
        }
        // TLS can hold the last records back. The outbox stays until they are out, so that this is retried.
        ready!(Pin::new(&mut self.stream).poll_flush(cx))?;
        self.sent = 0;
        self.outbox.clear();
        SPARE.set(std::mem::take(&mut self.outbox));
        Poll::Ready(Ok(()))
    }
}

impl AsyncRead for Socket {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let shared = &mut *self.0.lock();
        if shared.unread.is_empty() {
            return Pin::new(&mut shared.stream).poll_read(cx, buf);
        }
        let length = shared.unread.len().min(buf.remaining());
        buf.put_slice(&shared.unread[..length]);
        shared.unread.advance(length);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let shared = &mut *self.0.lock();
        if shared.outbox.len() >= OUTBOX_LIMIT {
            ready!(shared.poll_send(cx))?;
        }
        if shared.outbox.is_empty() {
            shared.outbox = SPARE.take();
        }
        let length = bytes.len().min(OUTBOX_LIMIT);
        shared.outbox.extend_from_slice(&bytes[..length]);
        Poll::Ready(Ok(length))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let shared = &mut *self.0.lock();
        ready!(shared.poll_send(cx))?;
        Pin::new(&mut shared.stream).poll_shutdown(cx)
    }
}
