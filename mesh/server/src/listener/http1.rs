//! Serves HTTP/1.1, and hands each request on in the shape that HTTP/2 gives it.

use std::{
    convert::Infallible,
    io::{self, Cursor},
    pin::{Pin, pin},
    sync::{Arc, atomic::Ordering::Relaxed},
    task::{Context, Poll},
};

use bytes::Bytes;
use http::{Request, Response};
use http_body::{Frame, SizeHint};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{io::AsyncReadExt, net::TcpStream, sync::oneshot};
use weft_wire::{Body, BodyError, Source, hop};

use super::{
    Handler,
    connection::{Activity, Session},
};

/// The least that hyper accepts for its read buffer, which bounds a request's head.
const MIN_BUFFER: usize = 8192;

pub(super) async fn serve<H: Handler>(
    session: Arc<Session<H>>,
    stream: TcpStream,
    unread: Bytes,
    activity: Arc<Activity>,
    leave: oneshot::Receiver<()>,
) -> io::Result<()> {
    let (reader, writer) = stream.into_split();
    let stream = TokioIo::new(tokio::io::join(Cursor::new(unread).chain(reader), writer));
    let buffer = session.context.limits.header_size.max(MIN_BUFFER);
    let service = service_fn(|request| answer(session.clone(), request, Busy::new(activity.clone())));
    let mut connection = pin!(
        http1::Builder::new()
            .max_buf_size(buffer)
            .header_read_timeout(None)
            .serve_connection(stream, service)
    );
    tokio::select! {
        result = &mut connection => return result.map_err(io::Error::other),
        _ = leave => connection.as_mut().graceful_shutdown(),
    }
    connection.await.map_err(io::Error::other)
}

async fn answer<H: Handler>(
    session: Arc<Session<H>>,
    mut request: Request<Incoming>,
    busy: Busy,
) -> Result<Response<Sending<H::Body>>, Infallible> {
    hop::remove_headers(request.headers_mut());
    let response = session.context.handler.handle(request.map(Body::new), &session.peer).await;
    Ok(response.map(|body| Sending { body, _busy: busy }))
}

/// Keeps the connection from counting as idle.
struct Busy(Arc<Activity>);

impl Busy {
    fn new(activity: Arc<Activity>) -> Self {
        activity.is_busy.store(true, Relaxed);
        Self(activity)
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.was_used.store(true, Relaxed);
        self.0.is_busy.store(false, Relaxed);
    }
}

struct Sending<B> {
    body: B,
    _busy: Busy,
}

impl<B: Source> http_body::Body for Sending<B> {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        Pin::new(&mut self.body).poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
