//! Serves HTTP/1.1, and hands each request on in the shape that HTTP/2 gives it.

use std::{
    convert::Infallible,
    io,
    pin::pin,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Either};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::sync::oneshot;
use weft_wire::{Body, BodyError, Duplex, hop};

use super::{
    Handler,
    connection::{Activity, Place, Session},
};

/// The least that hyper accepts for its read buffer, which bounds a request's head.
const MIN_BUFFER: usize = 8192;

pub(super) async fn serve<H: Handler>(
    session: Arc<Session<H>>,
    stream: impl Duplex,
    activity: Arc<Activity>,
    leave: oneshot::Receiver<()>,
) -> io::Result<()> {
    let buffer = session.context.limits.header_size.max(MIN_BUFFER);
    let service = service_fn(|request| answer(session.clone(), request, Busy::new(activity.clone())));
    let mut connection = pin!(
        http1::Builder::new()
            .max_buf_size(buffer)
            .header_read_timeout(None)
            .serve_connection(TokioIo::new(stream), service)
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
) -> Result<Response<Either<Body, impl http_body::Body<Data = Bytes, Error = BodyError> + use<H>>>, Infallible>
{
    let (place, refusal) = Place::take(&session, request.headers());
    if let Some(refusal) = refusal {
        return Ok(refusal.map(Either::Left));
    }
    hop::remove_headers(request.headers_mut());
    let response = session.context.handler.handle(request.map(Body::new), &session.peer).await;
    // The call lasts until its body is dropped. Unlike `map_frame`, `map_err` keeps the body's length.
    let hold = move |error| {
        let _ = (&place, &busy);
        error
    };
    Ok(response.map(|body| Either::Right(body.map_err(hold))))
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
