//! A request's body, whose start is kept so that another attempt can send it again.

use std::{
    pin::Pin,
    sync::{Arc, OnceLock},
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http_body::{Body as _, Frame};
use smallvec::SmallVec;
use tokio::time::Instant;
use weft_wire::{Account, Body, BodyError, Charge, Source};

use super::Pulse;

/// Past this, the kept frames are let go and the call cannot be repeated. It never waits for room.
const REPLAY_LIMIT: usize = 256 * 1024;
/// A small frame keeps its whole read buffer alive, so it counts as this much.
const FRAME_COST: usize = 4096;

#[derive(Default)]
pub(crate) struct Upload {
    pub(crate) account: Option<Arc<Account>>,
    pub(crate) pulse: Option<Pulse>,
    /// When the last of a body came that was not all there at first. A detached part shares it.
    late_end: Option<Arc<OnceLock<Instant>>>,
    source: Body,
    kept: SmallVec<[Bytes; 1]>,
    cost: usize,
    charge: Option<Charge>,
    /// The next kept frame to send.
    cursor: usize,
    source_ended: bool,
    is_replayable: bool,
}

impl Upload {
    pub(crate) fn new(source: Body, account: Option<Arc<Account>>) -> Self {
        Self { account, source, is_replayable: true, ..Self::default() }
    }

    /// Reads what has already arrived.
    pub(crate) fn read_ahead(&mut self, cx: &mut Context<'_>) -> Result<(), BodyError> {
        while !self.source_ended && self.cost < REPLAY_LIMIT && self.poll_source(cx)?.is_ready() {}
        Ok(())
    }

    /// The body's length, if all of it is here.
    pub(crate) fn whole_length(&self) -> Option<usize> {
        (self.source_ended && self.is_replayable).then(|| self.kept.iter().map(Bytes::len).sum())
    }

    /// Since when all of the body has been here, but no earlier than `start`.
    pub(crate) fn complete_since(&self, start: Instant) -> Option<Instant> {
        let late_end = self.late_end.as_ref().and_then(|end| end.get());
        late_end.map(|end| start.max(*end)).or(self.source_ended.then_some(start))
    }

    /// Passes the part of the body that has not been read through `wrap`.
    pub(crate) fn wrap(&mut self, wrap: impl FnOnce(Body, Option<Arc<Account>>) -> Body) {
        self.source = wrap(std::mem::take(&mut self.source), self.account.clone());
    }

    /// Whether the body can be sent from its start.
    pub(crate) fn is_replayable(&self) -> bool {
        self.is_replayable
    }

    /// Starts over, for a new attempt.
    pub(crate) fn rewind(&mut self) {
        self.cursor = 0;
    }

    /// The rest of the body, for an attempt that outlives the borrow of its call.
    /// Unless the body is whole, that is the last attempt.
    pub(crate) fn detach(&mut self) -> Self {
        if self.whole_length().is_none() {
            let late_end = Some(self.late_end.get_or_insert_default().clone());
            let left = Self {
                pulse: self.pulse.clone(),
                late_end,
                source_ended: self.source_ended,
                ..Self::default()
            };
            return Self { is_replayable: false, ..std::mem::replace(self, left) };
        }
        Self {
            account: self.account.clone(),
            kept: self.kept.clone(),
            cursor: self.cursor,
            source_ended: true,
            ..Self::default()
        }
    }

    fn poll_source(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BodyError>> {
        let frame = ready!(Pin::new(&mut self.source).poll_frame(cx)).transpose();
        match frame.inspect_err(|_| self.is_replayable = false)?.map(Frame::into_data) {
            Some(Ok(data)) => {
                self.source_ended = self.source.is_end_stream();
                self.cost += data.len().max(FRAME_COST);
                if self.cost > FRAME_COST && self.is_replayable {
                    Charge::set(&mut self.charge, self.account.as_ref(), self.cost);
                }
                self.kept.push(data);
            }
            // gRPC has no request trailers, and they would get past every rule about headers.
            _ => self.source_ended = true,
        }
        Poll::Ready(Ok(()))
    }
}

impl http_body::Body for Upload {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let this = &mut *self;
        if this.cursor == this.kept.len() && !this.source_ended {
            if !this.is_replayable || this.cost >= REPLAY_LIMIT {
                (this.is_replayable, this.cursor, this.cost, this.charge) = (false, 0, 0, None);
                this.kept.clear();
            }
            ready!(this.poll_source(cx))?;
            if this.source_ended {
                this.late_end.get_or_insert_default().get_or_init(Instant::now);
            }
            this.pulse.iter().for_each(Pulse::beat);
        }
        let data = this.kept.get(this.cursor).cloned();
        this.cursor += usize::from(data.is_some());
        Poll::Ready(data.map(|data| Ok(Frame::data(data))))
    }

    fn is_end_stream(&self) -> bool {
        self.source_ended && self.cursor >= self.kept.len()
    }
}

impl Source for Upload {
    fn stalled(&mut self, cx: &mut Context<'_>) -> Result<usize, BodyError> {
        self.source.stalled(cx)
    }
}
