//! Sockets.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpSocket, TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::watch,
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

use super::soon;

pub const ANY_PORT: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

/// A second caller's address, also on loopback.
pub const OTHER_ORIGIN: IpAddr = IpAddr::V4(Ipv4Addr::new(127, 0, 0, 2));

pub async fn connect(address: SocketAddr) -> TcpStream {
    connect_from(ANY_PORT.ip(), address).await
}

pub async fn connect_from(origin: IpAddr, address: SocketAddr) -> TcpStream {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind((origin, 0).into()).unwrap();
    let stream = socket.connect(address).await.unwrap();
    stream.set_nodelay(true).unwrap();
    stream
}

/// Waits until the peer closes the connection, and gives what it sent.
pub async fn until_closed(stream: &mut TcpStream) -> Vec<u8> {
    let mut bytes = Vec::new();
    let _ = soon(stream.read_to_end(&mut bytes)).await;
    bytes
}

/// A port that refuses connections, and that is not given to another test.
pub struct ClosedPort(TcpSocket);

impl ClosedPort {
    pub fn at(address: SocketAddr) -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind(address).unwrap();
        Self(socket)
    }

    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }
}

/// Runs a task for each connection, until it is dropped.
pub struct TcpServer {
    pub address: SocketAddr,
    _task: AbortOnDropHandle<()>,
}

impl TcpServer {
    pub async fn start<F>(serve: impl Fn(TcpStream) -> F + Send + 'static) -> Self
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let listener = TcpListener::bind(ANY_PORT).await.unwrap();
        let address = listener.local_addr().unwrap();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let _ = stream.set_nodelay(true);
                connections.spawn(serve(stream));
            }
        });
        Self { address, _task: AbortOnDropHandle::new(task) }
    }
}

/// Passes connections on. While it is paused they stay open and nothing moves, as if the peer were frozen.
pub struct Relay {
    pub address: SocketAddr,
    is_paused: watch::Sender<bool>,
    _server: TcpServer,
}

impl Relay {
    pub async fn to(target: impl ToString) -> Self {
        let (target, (is_paused, paused)) = (target.to_string(), watch::channel(false));
        let server = TcpServer::start(move |near| {
            let (target, paused) = (target.clone(), paused.clone());
            async move {
                let far = TcpStream::connect(target).await.ok()?;
                far.set_nodelay(true).ok()?;
                let (near, far) = (near.into_split(), far.into_split());
                tokio::join!(copy(near.0, far.1, paused.clone()), copy(far.0, near.1, paused)).0
            }
        })
        .await;
        Self { address: server.address, is_paused, _server: server }
    }

    pub fn pause(&self) {
        self.is_paused.send_replace(true);
    }

    pub fn resume(&self) {
        self.is_paused.send_replace(false);
    }
}

async fn copy(
    mut from: OwnedReadHalf,
    mut to: OwnedWriteHalf,
    mut paused: watch::Receiver<bool>,
) -> Option<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        let length = from.read(&mut buffer).await.ok().filter(|&length| length > 0)?;
        paused.wait_for(|is_paused| !is_paused).await.map(drop).ok()?;
        to.write_all(&buffer[..length]).await.ok()?;
    }
}
