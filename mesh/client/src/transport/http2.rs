//! One attempt over HTTP/2.

use std::{future::poll_fn, pin::Pin, task::Poll};

use h2::SendStream;
use http::{Request, Response, Uri, Version, uri::Scheme};
use http_body::Body as _;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use weft_wire::{Body, Chunk, Pump, PumpError, grpc};

use super::{Attempt, Endpoint, connection::Seat, pool::SHARED_BYTES, resets};
use crate::call::{Call, Failure, Upload};

/// gRPC suggests that servers limit headers to 8 KiB. This leaves room for what is added on the way.
const SHARED_HEADER_BYTES: usize = 7 * 1024;
/// A claim that shares a connection with no other caller.
const EXCLUSIVE: usize = SHARED_BYTES + 1;

/// A stream whose reply has not begun. Dropping it cancels the call.
struct Unanswered(Option<(SendStream<Chunk>, Seat)>);

impl Drop for Unanswered {
    fn drop(&mut self) {
        if let Some((stream, seat)) = self.0.take() {
            resets::cancel(stream, seat);
        }
    }
}

pub(super) async fn exchange(
    endpoint: &Endpoint,
    call: &mut Call,
    attempt: &mut Attempt,
) -> Result<Response<Body>, Failure> {
    let mut seat = take_seat(endpoint, call);
    if !matches!(seat.connection.opened.get(), Some(Ok(()))) {
        seat = Box::pin(wait_for_seat(endpoint, call, seat)).await?;
    }
    call.was_sent = true;
    let mut is_uploading = !call.upload.is_end_stream();
    let sent = seat
        .connection
        .sender()
        .map(|mut sender| sender.send_request(head(call, &seat.connection.scheme), !is_uploading));
    let (mut response, stream) = match sent {
        Some(Ok(sent)) => sent,
        _ => {
            seat.connection.retire();
            return Err(Failure::unseen());
        }
    };
    let mut unanswered = Unanswered(Some((stream, seat)));
    let mut pump = Pump::default();
    let answer = poll_fn(|cx| {
        if is_uploading && let Some((stream, seat)) = &mut unanswered.0 {
            let account = call.upload.account.clone();
            match pump.poll(cx, &mut call.upload, stream, account.as_ref()) {
                Poll::Ready(Err(PumpError::Source(_))) => return Poll::Ready(None),
                // If the backend stopped listening, its reply or its reset says why.
                Poll::Ready(_) => is_uploading = false,
                Poll::Pending => {}
            }
            seat.settle(claim(call));
        }
        Pin::new(&mut response).poll(cx).map(Some)
    });
    let answer = answer.await.ok_or_else(Failure::caller_left)?;
    let (stream, seat) = unanswered.0.take().ok_or_else(Failure::caller_left)?;
    let response = answer.map_err(|error| Failure::before_reply(&error))?;
    seat.connection.answered(stream.stream_id().as_u32());
    if is_uploading && !response.body().is_end_stream() {
        let uploader = tokio::spawn(finish_upload(pump, call.upload.detach(), stream));
        attempt.uploader = Some(AbortOnDropHandle::new(uploader));
    }
    attempt.seat = Some(seat);
    Ok(response.map(Body::from))
}

fn claim(call: &Call) -> usize {
    call.upload
        .whole_length()
        .filter(|_| call.header_bytes <= SHARED_HEADER_BYTES)
        .unwrap_or(EXCLUSIVE)
        .min(EXCLUSIVE)
}

fn take_seat(endpoint: &Endpoint, call: &Call) -> Seat {
    let caller = call.upload.account.as_ref().map_or(0, |account| account.id());
    endpoint.0.lanes[call.lane].http2.lock().seat(caller, claim(call), &endpoint.0.dialer, call.connect_time)
}

async fn wait_for_seat(endpoint: &Endpoint, call: &mut Call, mut seat: Seat) -> Result<Seat, Failure> {
    loop {
        seat.connection.opened.wait().await.as_ref().map_err(|cause| Failure::unreachable(cause))?;
        // More calls may have waited for the connection than the backend turns out to allow on one.
        if seat.connection.is_retired() || seat.connection.has_room(seat.connection.load().0 - 1) {
            return Ok(seat);
        }
        drop(seat);
        seat = take_seat(endpoint, call);
        if matches!(seat.connection.opened.get(), Some(Ok(()))) {
            return Ok(seat);
        }
    }
}

/// h2 consumes the head, and the call keeps its own for another attempt.
fn head(call: &Call, scheme: &Scheme) -> Request<()> {
    let mut request = Request::new(());
    *request.method_mut() = call.head.method.clone();
    *request.uri_mut() = if call.head.uri.scheme() == Some(scheme) {
        call.head.uri.clone()
    } else {
        with_scheme(&call.head.uri, scheme)
    };
    *request.version_mut() = Version::HTTP_2;
    *request.headers_mut() = call.head.headers.clone();
    if let Some(deadline) = call.deadline().filter(|_| call.is_grpc) {
        request.headers_mut().insert(&grpc::TIMEOUT, grpc::format_timeout(deadline.at - Instant::now()));
    }
    request
}

/// Some servers refuse a scheme that is not their connection's.
fn with_scheme(uri: &Uri, scheme: &Scheme) -> Uri {
    let mut parts = uri.clone().into_parts();
    parts.scheme = Some(scheme.clone());
    Uri::from_parts(parts).unwrap_or_else(|_| uri.clone())
}

/// On a task of its own, because an application need not read the reply while it sends.
async fn finish_upload(mut pump: Pump, mut upload: Upload, mut stream: SendStream<Chunk>) {
    let account = upload.account.clone();
    if let Err(PumpError::Source(_)) =
        poll_fn(|cx| pump.poll(cx, &mut upload, &mut stream, account.as_ref())).await
    {
        stream.send_reset(h2::Reason::CANCEL);
    }
}
