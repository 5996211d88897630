//! Serves one HTTP/2 connection.

use std::{
    future::poll_fn,
    io,
    pin::Pin,
    sync::{Arc, atomic::Ordering::Relaxed},
    task::Poll,
    time::Duration,
};

use tokio::{
    sync::oneshot,
    time::{self, Instant},
};
use weft_wire::{Chunk, Socket};

use super::{
    Handler, answer,
    connection::{Activity, Session},
};

/// Between pings, and for the answer to one.
const PING_TIME: Duration = Duration::from_secs(15);

pub(super) async fn serve<H: Handler>(
    session: Arc<Session<H>>,
    socket: Socket,
    handshake_deadline: Instant,
    activity: &Activity,
    leave: oneshot::Receiver<()>,
) -> io::Result<()> {
    let limits = &session.context.limits;
    let handshake = h2::server::Builder::new()
        .initial_window_size(weft_wire::STREAM_WINDOW)
        .initial_connection_window_size(weft_wire::CONNECTION_WINDOW)
        .max_frame_size(weft_wire::MAX_FRAME_SIZE)
        .max_send_buffer_size(weft_wire::SEND_BUFFER)
        .max_concurrent_streams(limits.streams.get())
        .max_header_list_size(limits.header_size.try_into().unwrap_or(u32::MAX))
        // A caller may cancel all of its calls at once without being taken for an attacker.
        .max_pending_accept_reset_streams(limits.streams.get() as usize)
        // Enough for one stream's whole window of the smallest messages.
        .data_frame_budget(64 * weft_wire::STREAM_WINDOW as usize)
        .handshake::<_, Chunk>(socket.clone());
    let mut connection = time::timeout_at(handshake_deadline, handshake).await?.map_err(io::Error::other)?;
    let mut leave = Some(leave);
    let pings = H::PINGS_CALLERS.then(|| connection.ping_pong()).flatten();
    let mut silence = pings.map(|pings| Box::pin(until_silent(pings)));
    poll_fn(|cx| {
        if silence.as_mut().is_some_and(|silence| silence.as_mut().poll(cx).is_ready()) {
            return Poll::Ready(Err(io::Error::new(io::ErrorKind::TimedOut, "no answer to a ping")));
        }
        if leave.as_mut().is_some_and(|leave| Pin::new(leave).poll(cx).is_ready()) {
            leave = None;
            connection.graceful_shutdown();
        }
        while let Poll::Ready(accepted) = connection.poll_accept(cx).map_err(io::Error::other)? {
            let Some((request, respond)) = accepted else { return Poll::Ready(Ok(())) };
            activity.was_used.store(true, Relaxed);
            answer::spawn(&session, request, respond);
        }
        let is_sending = socket.poll_send(cx)?.is_pending();
        activity.is_busy.store(is_sending || connection.has_streams(), Relaxed);
        Poll::Pending
    })
    .await
}

async fn until_silent(mut pings: h2::PingPong) {
    loop {
        time::sleep(PING_TIME).await;
        if !matches!(time::timeout(PING_TIME, pings.ping(h2::Ping::opaque())).await, Ok(Ok(_))) {
            return;
        }
    }
}
