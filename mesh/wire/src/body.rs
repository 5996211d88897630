//! The body of a request or a reply, whatever protocol it came by.

use std::{
    error::Error as StdError,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::{Bytes, BytesMut};
use http_body::Frame;
use http_body_util::{BodyExt, combinators::UnsyncBoxBody};

/// Frames below this size are copied together. Passing each on alone would cost more than the copy.
const SMALL_FRAME: usize = 4096;

/// Why a body broke off.
pub type BodyError = Box<dyn StdError + Send + Sync>;

type Polled = Poll<Option<Result<Frame<Bytes>, BodyError>>>;

/// A body that a [`crate::Pump`] can send.
pub trait Source: http_body::Body<Data = Bytes, Error = BodyError> + Send + Unpin + 'static {
    /// Called in place of `poll_frame` while the receiver takes nothing. Gives the number of bytes that
    /// wait in the body, or an error if the wait is pointless.
    fn stalled(&mut self, cx: &mut Context<'_>) -> Result<usize, BodyError>;
}

/// A stream of bytes, perhaps with trailers.
#[derive(Default)]
pub struct Body(Kind);

#[derive(Default)]
enum Kind {
    #[default]
    Empty,
    Full(Bytes),
    Http2(Incoming),
    Boxed(UnsyncBoxBody<Bytes, BodyError>),
    Source(Box<dyn Source>),
}

struct Incoming {
    stream: h2::RecvStream,
    /// Taken from h2 but not yet passed on, so its window is not yet given back.
    ahead: Option<Box<Ahead>>,
    data_ended: bool,
}

enum Ahead {
    Frame(Bytes),
    Gathered(BytesMut),
}

impl Body {
    /// Wraps any body.
    pub fn new<B>(body: B) -> Self
    where
        B: http_body::Body<Data = Bytes, Error: Into<BodyError>> + Send + 'static,
    {
        if body.is_end_stream() {
            return Self::default();
        }
        Self(Kind::Boxed(body.map_err(Into::into).boxed_unsync()))
    }

    /// Wraps a body that must go on hearing of stalls.
    pub fn from_source(source: impl Source) -> Self {
        Self(Kind::Source(Box::new(source)))
    }
}

impl From<Bytes> for Body {
    fn from(bytes: Bytes) -> Self {
        Self(if bytes.is_empty() { Kind::Empty } else { Kind::Full(bytes) })
    }
}

impl From<h2::RecvStream> for Body {
    fn from(stream: h2::RecvStream) -> Self {
        Self(Kind::Http2(Incoming { stream, ahead: None, data_ended: false }))
    }
}

impl Ahead {
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Frame(bytes) => bytes,
            Self::Gathered(bytes) => bytes,
        }
    }

    fn append(&mut self, more: &[u8]) {
        match self {
            Self::Gathered(bytes) => bytes.extend_from_slice(more),
            Self::Frame(first) => {
                let mut bytes = BytesMut::with_capacity((first.len() + more.len()).max(SMALL_FRAME));
                bytes.extend_from_slice(first);
                bytes.extend_from_slice(more);
                *self = Self::Gathered(bytes);
            }
        }
    }
}

impl Incoming {
    /// The next DATA frame, if one is here. h2 repeats an error, so it can wait until the data is out.
    fn ready_data(&mut self, cx: &mut Context<'_>) -> Option<Bytes> {
        if self.data_ended {
            return None;
        }
        match self.stream.poll_data(cx) {
            Poll::Ready(Some(Ok(data))) => return Some(data),
            Poll::Ready(_) => self.data_ended = true,
            Poll::Pending => {}
        }
        None
    }

    fn poll_frame(&mut self, cx: &mut Context<'_>) -> Polled {
        let first = self.ahead.take().map(|ahead| *ahead).or_else(|| self.ready_data(cx).map(Ahead::Frame));
        let Some(mut data) = first else {
            if !self.data_ended {
                return Poll::Pending;
            }
            let trailers = ready!(self.stream.poll_trailers(cx));
            return Poll::Ready(
                trailers.map(|trailers| trailers.map(Frame::trailers)).map_err(Into::into).transpose(),
            );
        };
        while let Some(next) = self.ready_data(cx) {
            let is_large = matches!(&data, Ahead::Frame(first) if first.len() >= SMALL_FRAME);
            if !next.is_empty() && (is_large || next.len() >= SMALL_FRAME) {
                self.ahead = Some(Box::new(Ahead::Frame(next)));
                break;
            } else if !next.is_empty() {
                data.append(&next);
            }
        }
        // A stream that has ended needs no window, and h2 gives the connection's back on drop.
        if !self.data_ended {
            self.stream.flow_control().release_capacity(data.bytes().len())?;
        }
        Poll::Ready(Some(Ok(Frame::data(match data {
            Ahead::Frame(bytes) => bytes,
            Ahead::Gathered(bytes) => bytes.freeze(),
        }))))
    }

    /// Left in h2, each tiny frame would take hundreds of bytes. Here they take the window at most.
    fn gather(&mut self, cx: &mut Context<'_>) -> usize {
        while let Some(next) = self.ready_data(cx) {
            self.ahead.get_or_insert_with(|| Box::new(Ahead::Gathered(BytesMut::new()))).append(&next);
        }
        self.ahead.as_ref().map_or(0, |ahead| ahead.bytes().len())
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        match &mut self.0 {
            Kind::Empty => Poll::Ready(None),
            Kind::Full(bytes) => {
                let frame = Frame::data(std::mem::take(bytes));
                self.0 = Kind::Empty;
                Poll::Ready(Some(Ok(frame)))
            }
            Kind::Http2(incoming) => incoming.poll_frame(cx),
            Kind::Boxed(body) => Pin::new(body).poll_frame(cx),
            Kind::Source(source) => Pin::new(source).poll_frame(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        match &self.0 {
            Kind::Empty => true,
            Kind::Full(_) => false,
            Kind::Http2(incoming) => incoming.ahead.is_none() && incoming.stream.is_end_stream(),
            Kind::Boxed(body) => body.is_end_stream(),
            Kind::Source(source) => source.is_end_stream(),
        }
    }

    fn size_hint(&self) -> http_body::SizeHint {
        match &self.0 {
            Kind::Empty => http_body::SizeHint::with_exact(0),
            Kind::Full(bytes) => http_body::SizeHint::with_exact(bytes.len() as u64),
            Kind::Http2(_) | Kind::Source(_) => http_body::SizeHint::default(),
            Kind::Boxed(body) => body.size_hint(),
        }
    }
}

impl Source for Body {
    fn stalled(&mut self, cx: &mut Context<'_>) -> Result<usize, BodyError> {
        match &mut self.0 {
            Kind::Http2(incoming) => Ok(incoming.gather(cx)),
            Kind::Source(source) => source.stalled(cx),
            _ => Ok(0),
        }
    }
}
