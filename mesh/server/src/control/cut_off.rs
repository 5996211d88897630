//! Ends a stream that would go on for ever, when its token is revoked or the server drains.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::HeaderMap;
use http_body::{Frame, SizeHint};
use tonic::Status;
use weft_wire::BodyError;

pub(super) struct CutOff {
    /// Nothing once it was cut off.
    body: Option<axum::body::Body>,
    reason: BoxFuture<'static, Status>,
    is_streaming: bool,
}

impl CutOff {
    pub(super) fn new(body: axum::body::Body, reason: BoxFuture<'static, Status>) -> Self {
        Self { body: Some(body), reason, is_streaming: false }
    }
}

impl http_body::Body for CutOff {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        // A reply that is all there never waits, and so is never cut off.
        if self.is_streaming
            && self.body.is_some()
            && let Poll::Ready(status) = self.reason.as_mut().poll(cx)
        {
            self.body = None;
            let mut trailers = HeaderMap::new();
            return Poll::Ready(Some(
                status.add_header(&mut trailers).map(|()| Frame::trailers(trailers)).map_err(Into::into),
            ));
        }
        let Some(body) = &mut self.body else { return Poll::Ready(None) };
        let polled = Pin::new(body).poll_frame(cx).map_err(Into::into);
        if polled.is_pending() && !std::mem::replace(&mut self.is_streaming, true) {
            return self.poll_frame(cx);
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(http_body::Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.as_ref().map(http_body::Body::size_hint).unwrap_or_default()
    }
}
