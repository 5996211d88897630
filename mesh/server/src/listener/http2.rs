//! Serves HTTP/2, with one task for each call.

use std::{
    future::poll_fn,
    io,
    pin::{Pin, pin},
    sync::{Arc, atomic::Ordering::Relaxed},
    task::Poll,
};

use h2::{Reason, RecvStream, server::SendResponse};
use http::{Request, Response};
use tokio::{
    sync::oneshot,
    time::{self, Instant},
};
use weft_proto::ErrorKind;
use weft_wire::{Body, Chunk, Pump, PumpError, Socket, Source, grpc, request_id};

use super::{
    Handler, Peer,
    connection::{Activity, Session},
};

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
    poll_fn(|cx| {
        if leave.as_mut().is_some_and(|leave| Pin::new(leave).poll(cx).is_ready()) {
            leave = None;
            connection.graceful_shutdown();
        }
        while let Poll::Ready(accepted) = connection.poll_accept(cx).map_err(io::Error::other)? {
            let Some((request, respond)) = accepted else { return Poll::Ready(Ok(())) };
            activity.was_used.store(true, Relaxed);
            tokio::spawn(answer(session.clone(), request, respond));
        }
        let is_sending = socket.poll_send(cx)?.is_pending();
        activity.is_busy.store(is_sending || connection.has_streams(), Relaxed);
        Poll::Pending
    })
    .await
}

async fn answer<H: Handler>(
    session: Arc<Session<H>>,
    request: Request<RecvStream>,
    mut respond: SendResponse<Chunk>,
) {
    let Session { context, peer } = &*session;
    let Some(_permit) = peer.share.call() else {
        context.metrics.refused("calls");
        return Box::pin(send(over_limit(&request), respond, peer)).await;
    };
    let response = {
        let mut response = pin!(context.handler.handle(request.map(Body::from), peer));
        let mut is_first = true;
        poll_fn(|cx| {
            // A call that was cancelled along with its arrival must not reach a backend.
            if !std::mem::take(&mut is_first) {
                if let Poll::Ready(response) = response.as_mut().poll(cx) {
                    return Poll::Ready(Some(response));
                }
                return respond.poll_reset(cx).map(|_| None);
            }
            if respond.poll_reset(cx).is_ready() {
                Poll::Ready(None)
            } else {
                response.as_mut().poll(cx).map(Some)
            }
        })
        .await
    };
    if let Some(response) = response {
        send(response, respond, peer).await;
    }
}

fn send<B: Source>(
    response: Response<B>,
    mut respond: SendResponse<Chunk>,
    peer: &Peer,
) -> impl Future<Output = ()> {
    let (head, mut body) = response.into_parts();
    let has_body = !body.is_end_stream();
    let mut stream =
        respond.send_response(Response::from_parts(head, ()), !has_body).ok().filter(|_| has_body);
    let mut pump = Pump::default();
    poll_fn(move |cx| {
        let Some(stream) = &mut stream else { return Poll::Ready(()) };
        pump.poll(cx, &mut body, stream, Some(&peer.account)).map(|result| {
            if let Err(PumpError::Source(_)) = result {
                stream.send_reset(Reason::INTERNAL_ERROR);
            }
        })
    })
}

#[cold]
fn over_limit(request: &Request<RecvStream>) -> Response<Body> {
    let id = request_id::keep_or_make(request.headers().get(&request_id::HEADER));
    let error = ErrorKind::OutOfCapacity.because("too many calls in flight");
    weft_wire::refusal(&error, grpc::is_grpc(request.headers()), &id)
}
