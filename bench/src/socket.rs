//! A socket for h2 that makes few system calls, so that the load keeps up with the server.

use std::cell::{Cell, RefCell};
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, Join};
use tokio::net::tcp::OwnedReadHalf;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Notify;

/// Flow-control windows too large to hold up any shape.
pub const STREAM_WINDOW: u32 = 4 << 20;
pub const CONNECTION_WINDOW: u32 = 64 << 20;

pub fn loopback(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}

pub fn free_port() -> io::Result<u16> {
    Ok(std::net::TcpListener::bind(loopback(0))?.local_addr()?.port())
}

/// Listens with a backlog that takes the widest shape's connections all at once.
pub fn listen(port: u16) -> io::Result<TcpListener> {
    let socket = TcpSocket::new_v4()?;
    socket.bind(loopback(port))?;
    socket.listen(4096)
}

pub fn coalesce(stream: TcpStream) -> io::Result<Join<BufReader<OwnedReadHalf>, Writer>> {
    stream.set_nodelay(true)?;
    let (read, write) = stream.into_split();
    Ok(coalesce_halves(read, write))
}

pub fn coalesce_halves<R: AsyncRead>(
    read: R,
    write: impl AsyncWrite + Unpin + 'static,
) -> Join<BufReader<R>, Writer> {
    let outbox = Rc::new(Outbox::default());
    tokio::task::spawn_local(drain(outbox.clone(), write));
    tokio::io::join(BufReader::with_capacity(64 * 1024, read), Writer(outbox))
}

/// From one of 200 loopback addresses, as callers come from many machines.
pub async fn connect_as(caller: usize, port: u16) -> io::Result<TcpStream> {
    let socket = TcpSocket::new_v4()?;
    socket.bind((Ipv4Addr::new(127, 0, 0, 1 + (caller % 200) as u8), 0).into())?;
    socket.set_nodelay(true)?;
    socket.connect(loopback(port)).await
}

/// h2 flushes after every large frame. This gathers its writes for a task that sends them together.
/// It needs no limit: the shape bounds what is in flight.
pub struct Writer(Rc<Outbox>);

#[derive(Default)]
struct Outbox {
    bytes: RefCell<Vec<u8>>,
    closed: Cell<bool>,
    changed: Notify,
}

async fn drain(outbox: Rc<Outbox>, mut socket: impl AsyncWrite + Unpin) {
    let mut sending = Vec::new();
    loop {
        std::mem::swap(&mut sending, &mut outbox.bytes.borrow_mut());
        if sending.is_empty() {
            if outbox.closed.get() {
                return;
            }
            outbox.changed.notified().await;
        } else if socket.write_all(&sending).await.and(socket.flush().await).is_err() {
            return outbox.closed.set(true);
        }
        sending.clear();
    }
}

impl AsyncWrite for Writer {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        if self.0.closed.get() {
            return Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()));
        }
        self.0.bytes.borrow_mut().extend_from_slice(bytes);
        self.0.changed.notify_one();
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.0.closed.set(true);
        self.0.changed.notify_one();
    }
}
