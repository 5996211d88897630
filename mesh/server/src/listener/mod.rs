//! Accepts connections, and serves HTTP/2 and HTTP/1.1 on them within limits.

mod admission;
mod answer;
mod connection;
#[cfg(test)]
mod fuzz;
mod http1;
mod http2;
mod metrics;
mod preface;

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use http::{HeaderValue, Request, Response};
use prometheus_client::registry::Registry;
use tokio::net::{TcpListener, TcpSocket};
use weft_tls::Acceptor;
use weft_wire::{Account, Accounts, Body, Source};

use self::{
    admission::{Admission, Share},
    metrics::Metrics,
};
use crate::{DrainWatcher, Limits, Network, Workers};

const BACKLOG: u32 = 4096;
/// After a failed accept, which mostly means that the process is out of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// Answers requests.
pub trait Handler: Send + Sync + 'static {
    /// The body of its replies.
    type Body: Source;

    /// Whether a caller that does not answer HTTP/2 pings loses its connection. TCP's keepalive does not
    /// notice that one has gone if a proxy between answers for it.
    const PINGS_CALLERS: bool = false;

    /// Answers one. The future is dropped if the caller leaves. It is copied into a task, so keep it small.
    fn handle(
        &self,
        request: Request<Body>,
        peer: &Peer,
    ) -> impl Future<Output = Response<Self::Body>> + Send + use<Self>;
}

/// The other end of a connection.
pub struct Peer {
    /// Its address, or the one that its PROXY header gives.
    pub address: IpAddr,
    /// The same, as a header's value.
    pub address_header: HeaderValue,
    /// Whether it came over TLS.
    pub is_tls: bool,
    /// The worker that serves it.
    pub lane: usize,
    /// The bytes that wait on its behalf.
    pub account: Arc<Account>,
    share: Share,
}

/// The load balancers in front of a listener.
#[derive(Clone, Debug, Default)]
pub struct Proxies {
    /// They speak for many callers, so no limit for one origin applies to them.
    pub trusted: Vec<Network>,
    /// Their connections start with a PROXY protocol header.
    pub proxy_protocol: Vec<Network>,
}

/// A bound port.
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    tls: Option<Acceptor>,
}

/// How a listener serves.
pub struct Serving {
    /// The threads to serve on.
    pub workers: Workers,
    /// What callers may take.
    pub limits: Limits,
    /// The load balancers in front.
    pub proxies: Proxies,
    /// When to stop.
    pub drain: DrainWatcher,
}

struct Context<H> {
    handler: H,
    tls: Option<Acceptor>,
    limits: Limits,
    proxies: Proxies,
    admission: Arc<Admission>,
    accounts: Arc<Accounts>,
    metrics: Metrics,
}

impl Listener {
    /// Binds the port. Connections queue up until it is served.
    pub fn bind(address: SocketAddr) -> std::io::Result<Self> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let socket = socket.listen(BACKLOG)?;
        Ok(Self { address: socket.local_addr()?, socket, tls: None })
    }

    /// With an acceptor, it serves nothing but TLS.
    pub fn with_tls(self, tls: Option<Acceptor>) -> Self {
        Self { tls, ..self }
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Registers the listener's metrics. The future serves until the drain starts and then gives the
    /// workers back, which must be kept until the drain is over.
    pub fn serve<H: Handler>(
        self,
        handler: H,
        serving: Serving,
        registry: &mut Registry,
    ) -> impl Future<Output = Workers> + use<H> {
        let Serving { workers, limits, proxies, drain } = serving;
        let (admission, accounts) = (Admission::new(&limits), Accounts::new(limits.buffered));
        let metrics = Metrics::new(registry, admission.clone(), accounts.clone());
        let context = Arc::new(Context {
            handler,
            tls: self.tls.clone(),
            limits,
            proxies,
            admission,
            accounts,
            metrics,
        });
        async move {
            tokio::select! {
                () = drain.started() => {}
                () = self.accept(&context, &workers, &drain) => {}
            }
            workers
        }
    }

    async fn accept<H: Handler>(&self, context: &Arc<Context<H>>, workers: &Workers, drain: &DrainWatcher) {
        loop {
            match self.socket.accept().await.and_then(|(stream, from)| Ok((stream.into_std()?, from))) {
                Ok((stream, from)) => match context.admit(from.ip()) {
                    Some(share) => workers.run(|lane| {
                        let arrival =
                            connection::Arrival { stream, from: from.ip().to_canonical(), lane, share };
                        connection::supervise(context.clone(), arrival, drain.clone())
                    }),
                    None => context.metrics.refused("connections"),
                },
                Err(error) => {
                    tracing::warn!(%error, address = %self.address, "cannot accept a connection");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }
}

impl<H> Context<H> {
    fn admit(&self, from: IpAddr) -> Option<Share> {
        let is_proxy =
            [&self.proxies.trusted, &self.proxies.proxy_protocol].map(|list| Network::any_holds(list, from));
        self.admission.connect((!is_proxy.contains(&true)).then_some(from))
    }
}
