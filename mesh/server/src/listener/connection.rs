//! The life of one connection: its start, and its end by age, idleness, eviction or drain.

use std::{
    io,
    net::IpAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::BytesMut;
use http::{HeaderMap, HeaderValue, Response};
use tokio::{
    net::TcpStream,
    sync::{Notify, oneshot},
    time::{self, Instant},
};
use tokio_util::task::AbortOnDropHandle;
use weft_proto::ErrorKind;
use weft_wire::{Account, Body, Socket, Stream, grpc, request_id};

use super::{Context, Handler, Peer, admission::Share, http1, http2, preface};
use crate::{DrainWatcher, Network};

/// How long a connection that was asked to leave may stay without a call. A silent peer never leaves.
const LINGER: Duration = Duration::from_secs(1);

pub(super) struct Arrival {
    pub(super) stream: std::net::TcpStream,
    pub(super) from: IpAddr,
    pub(super) lane: usize,
    pub(super) share: Share,
}

/// What the task that serves a connection tells the one that supervises it.
#[derive(Default)]
pub(super) struct Activity {
    pub(super) is_busy: AtomicBool,
    pub(super) was_used: AtomicBool,
}

impl Activity {
    /// Waits until a whole `period` has passed without a call.
    async fn quiet_for(&self, period: Duration) {
        let mut quiet_since = Instant::now();
        while quiet_since.elapsed() < period {
            time::sleep(period / 4).await;
            if self.was_used.swap(false, Relaxed) || self.is_busy.load(Relaxed) {
                quiet_since = Instant::now();
            }
        }
    }
}

/// The timers live on this task, so that the one that moves the bytes never polls them.
pub(super) async fn supervise<H: Handler>(context: Arc<Context<H>>, arrival: Arrival, drain: DrainWatcher) {
    let (evicted, activity, from) = (Arc::new(Notify::new()), Arc::<Activity>::default(), arrival.from);
    let evict = evicted.clone();
    let account = context.accounts.open(move || evict.notify_one());
    let (ask_to_leave, leave) = oneshot::channel();
    let served = tokio::spawn(serve(context.clone(), arrival, account, activity.clone(), leave));
    let overstayed = async {
        // gRFC A9's jitter keeps connections that came together from leaving together.
        let age = context.limits.connection_age.map(|age| age.mul_f64(0.9 + fastrand::f64() / 5.0));
        tokio::select! {
            () = drain.started() => {}
            () = time::sleep(age.unwrap_or_default()), if age.is_some() => {}
            () = activity.quiet_for(context.limits.idle_time) => {}
        }
        let _ = ask_to_leave.send(());
        activity.quiet_for(LINGER).await;
    };
    tokio::select! {
        result = AbortOnDropHandle::new(served) => {
            if let Ok(Err(error)) = result {
                tracing::debug!(%from, %error, "a connection ended");
            }
        }
        () = evicted.notified() => {
            context.metrics.refused("buffered");
            tracing::warn!(%from, "closing the connection with the most unread data: limits.buffered is reached");
        }
        () = overstayed => {}
    }
}

async fn serve<H: Handler>(
    context: Arc<Context<H>>,
    arrival: Arrival,
    account: Arc<Account>,
    activity: Arc<Activity>,
    leave: oneshot::Receiver<()>,
) -> io::Result<()> {
    let Arrival { stream, from: mut address, lane, mut share } = arrival;
    let (mut stream, mut read) = (TcpStream::from_std(stream)?, BytesMut::new());
    Socket::tune(&stream)?;
    let deadline = Instant::now() + context.limits.handshake_time;
    if Network::any_holds(&context.proxies.proxy_protocol, address)
        && let Some(source) =
            time::timeout_at(deadline, preface::proxy_header(&mut stream, &mut read)).await??
    {
        address = source.to_canonical();
        if !Network::any_holds(&context.proxies.trusted, address) && !share.belong_to(address) {
            context.metrics.refused("connections");
            return Ok(());
        }
    }
    let mut stream = match &context.tls {
        Some(tls) => {
            let handshake = Box::pin(tls.accept(preface::put_back(read.split(), stream.into_split())));
            Stream::Right(Box::new(time::timeout_at(deadline, handshake).await??))
        }
        None => Stream::Left(stream),
    };
    // Also within TLS, since some proxies speak HTTP/2 without saying so by ALPN.
    let is_http2 = time::timeout_at(deadline, preface::is_http2(&mut stream, &mut read)).await??;
    let address_header = HeaderValue::try_from(address.to_string()).map_err(io::Error::other)?;
    let peer = Peer { address, address_header, is_tls: context.tls.is_some(), lane, account, share };
    let session = Arc::new(Session { context, peer });
    match stream {
        stream if is_http2 => {
            Box::pin(http2::serve(session, Socket::new(stream, read.freeze()), deadline, &activity, leave))
                .await
        }
        Stream::Left(clear) => {
            Box::pin(http1::serve(session, preface::put_back(read, clear.into_split()), activity, leave))
                .await
        }
        Stream::Right(tls) => {
            Box::pin(http1::serve(session, preface::put_back(read, tokio::io::split(tls)), activity, leave))
                .await
        }
    }
}

/// What the calls of one connection share.
pub(super) struct Session<H> {
    pub(super) context: Arc<Context<H>>,
    pub(super) peer: Peer,
}

/// One call's count against `limits.calls`.
pub(super) struct Place<H>(pub(super) Arc<Session<H>>);

impl<H> Place<H> {
    /// Also gives the reply, if there is no room for the call.
    pub(super) fn take(
        session: &Arc<Session<H>>,
        headers: &HeaderMap,
    ) -> (Self, Option<Box<Response<Body>>>) {
        let refusal = (!session.peer.share.begin_call()).then(|| {
            session.context.metrics.refused("calls");
            let id = request_id::keep_or_make(headers.get(&request_id::HEADER));
            let error = ErrorKind::OutOfCapacity.because("too many calls in flight");
            Box::new(weft_wire::refusal(&error, grpc::is_grpc(headers), &id))
        });
        (Self(session.clone()), refusal)
    }
}

impl<H> Drop for Place<H> {
    fn drop(&mut self) {
        self.0.peer.share.end_call();
    }
}
