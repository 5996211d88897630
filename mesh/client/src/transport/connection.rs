//! One HTTP/2 connection to a backend.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use h2::client::SendRequest;
use http::uri::Scheme;
use parking_lot::Mutex;
use tokio::{runtime::Handle, sync::SetOnce, time};
use tokio_util::task::AbortOnDropHandle;
use weft_wire::{Chunk, Socket};

use super::{
    dial::{Dialer, IDLE_TIME},
    resets::Resets,
};

/// Calls on one connection, even if the backend allows more. With `MAX_RESETS`, it stays under the
/// burst of 1,000 resets that nghttp2 servers tolerate.
const MAX_STREAMS: usize = 400;
const MAX_RESETS: usize = 500;
/// Stream ids end at 2^31.
const LAST_STREAM_ID: u32 = 1 << 30;
const MAX_REPLY_HEADER_BYTES: u32 = 1 << 20;

pub(super) struct Connection {
    /// Set once the backend's SETTINGS have come, so that no call is sent to a frozen process.
    pub(super) opened: SetOnce<Result<(), String>>,
    pub(super) resets: Resets,
    pub(super) runtime: Handle,
    pub(super) scheme: Scheme,
    /// h2 closes the connection when this and the last stream are gone.
    sender: Mutex<Option<SendRequest<Chunk>>>,
    calls: AtomicUsize,
    claimed: AtomicUsize,
    /// Zero once it is retired.
    max_streams: AtomicUsize,
    reset_count: AtomicUsize,
    was_used: AtomicBool,
}

/// A call's place on a connection.
pub(crate) struct Seat {
    pub(super) connection: Arc<Connection>,
    claim: usize,
}

impl Connection {
    pub(super) fn open(dialer: Arc<Dialer>, connect_time: Duration) -> Arc<Self> {
        let connection = Arc::new(Self {
            opened: SetOnce::new(),
            resets: Resets::default(),
            runtime: Handle::current(),
            scheme: dialer.scheme(),
            sender: Mutex::default(),
            calls: 0.into(),
            claimed: 0.into(),
            max_streams: MAX_STREAMS.into(),
            reset_count: 0.into(),
            was_used: true.into(),
        });
        tokio::spawn(run(Retire(Arc::downgrade(&connection)), dialer, connect_time));
        connection
    }

    /// Its calls, and their claims on the backend's window.
    pub(super) fn load(&self) -> (usize, usize) {
        (self.calls.load(Relaxed), self.claimed.load(Relaxed))
    }

    pub(super) fn has_room(&self, calls: usize) -> bool {
        calls < self.max_streams.load(Relaxed)
    }

    pub(super) fn is_retired(&self) -> bool {
        self.max_streams.load(Relaxed) == 0
    }

    /// Gives it no new calls. It closes when the last one ends.
    pub(super) fn retire(&self) {
        self.max_streams.store(0, Relaxed);
    }

    pub(super) fn sender(&self) -> Option<SendRequest<Chunk>> {
        self.was_used.store(true, Relaxed);
        self.sender.lock().clone()
    }

    pub(super) fn answered(&self, stream_id: u32) {
        self.resets.answered(stream_id);
        if stream_id > LAST_STREAM_ID {
            self.retire();
        }
    }

    pub(super) fn count_reset(&self) {
        if self.reset_count.fetch_add(1, Relaxed) >= MAX_RESETS {
            self.retire();
        }
    }

    fn follow_limit(&self, limit: usize) {
        let _ = self
            .max_streams
            .fetch_update(Relaxed, Relaxed, |old| (old > 0).then_some(limit.min(MAX_STREAMS)));
    }
}

impl Seat {
    pub(super) fn new(connection: Arc<Connection>, claim: usize) -> Self {
        connection.calls.fetch_add(1, Relaxed);
        connection.claimed.fetch_add(claim, Relaxed);
        Self { connection, claim }
    }

    /// Lowers the claim, once the request's length is known.
    pub(super) fn settle(&mut self, claim: usize) {
        if claim < self.claim {
            self.connection.claimed.fetch_sub(self.claim - claim, Relaxed);
            self.claim = claim;
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.connection.claimed.fetch_sub(self.claim, Relaxed);
        self.connection.calls.fetch_sub(1, Relaxed);
    }
}

/// Retires the connection however its task ends, also when its runtime shuts down.
struct Retire(Weak<Connection>);

impl Retire {
    fn fail(&self, cause: String) {
        if let Some(connection) = self.0.upgrade() {
            connection.retire();
            connection.sender.lock().take();
            let _ = connection.opened.set(Err(cause));
        }
    }
}

impl Drop for Retire {
    fn drop(&mut self) {
        self.fail("the connection closed".to_owned());
    }
}

struct Driver {
    h2: h2::client::Connection<Socket, Chunk>,
    socket: Socket,
}

impl Driver {
    /// Ready when the connection is over, with the cause.
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<String> {
        match Pin::new(&mut self.h2).poll(cx) {
            Poll::Ready(Ok(())) => Poll::Ready("the connection closed".to_owned()),
            Poll::Ready(Err(error)) => Poll::Ready(error.to_string()),
            Poll::Pending => match self.socket.poll_send(cx) {
                Poll::Ready(Err(error)) => Poll::Ready(error.to_string()),
                _ => Poll::Pending,
            },
        }
    }
}

async fn run(handle: Retire, dialer: Arc<Dialer>, connect_time: Duration) {
    let handshake = time::timeout(connect_time, Box::pin(handshake(&dialer))).await;
    let (sender, mut driver) =
        match handshake.unwrap_or_else(|_| Err(format!("no answer in {connect_time:?}"))) {
            Ok(opened) => opened,
            Err(cause) => return handle.fail(cause),
        };
    let mut limit = driver.h2.max_concurrent_send_streams();
    if let Some(connection) = handle.0.upgrade() {
        *connection.sender.lock() = Some(sender);
        connection.follow_limit(limit);
        let _ = connection.opened.set(Ok(()));
    } else {
        return;
    }
    let _idle = AbortOnDropHandle::new(tokio::spawn(close_when_idle(handle.0.clone())));
    let cause = pin!(poll_fn(|cx| {
        let polled = driver.poll(cx);
        if std::mem::replace(&mut limit, driver.h2.max_concurrent_send_streams()) != limit
            && let Some(connection) = handle.0.upgrade()
        {
            connection.follow_limit(limit);
        }
        polled
    }))
    .await;
    handle.fail(cause);
    dialer.closed.notify_one();
}

async fn handshake(dialer: &Dialer) -> Result<(SendRequest<Chunk>, Driver), String> {
    let socket = Socket::new(dialer.dial(weft_tls::HTTP2).await?, Bytes::new());
    let (sender, h2) = h2::client::Builder::new()
        .initial_max_send_streams(0)
        .initial_window_size(weft_wire::STREAM_WINDOW)
        .initial_connection_window_size(weft_wire::CONNECTION_WINDOW)
        .max_frame_size(weft_wire::MAX_FRAME_SIZE)
        .max_send_buffer_size(weft_wire::SEND_BUFFER)
        .max_header_list_size(MAX_REPLY_HEADER_BYTES)
        // These two would close the connection, with everyone's calls, for what one stream did.
        .data_frame_budget(usize::MAX)
        .max_local_error_reset_streams(None)
        .enable_push(false)
        .handshake(socket.clone())
        .await
        .map_err(|error| error.to_string())?;
    let mut driver = Driver { h2, socket };
    poll_fn(|cx| match driver.poll(cx) {
        Poll::Ready(cause) => Poll::Ready(Err(format!("no HTTP/2 handshake: {cause}"))),
        Poll::Pending if driver.h2.max_concurrent_send_streams() > 0 => Poll::Ready(Ok(())),
        Poll::Pending => Poll::Pending,
    })
    .await?;
    Ok((sender, driver))
}

async fn close_when_idle(connection: Weak<Connection>) {
    loop {
        time::sleep(IDLE_TIME).await;
        let Some(connection) = connection.upgrade() else { return };
        if !connection.was_used.swap(false, Relaxed) && connection.load().0 == 0 {
            connection.retire();
            connection.sender.lock().take();
        }
    }
}
