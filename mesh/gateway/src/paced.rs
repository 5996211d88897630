//! Slows the messages of a gRPC request down to a rate. None is lost: the caller is held back.

use std::{
    num::NonZeroU32,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http_body::Frame;
use tokio::time::{self, Instant, Sleep};
use weft_resilience::quota::Pace;
use weft_wire::{Account, Body, BodyError, Charge, Source};

/// A flag, and the message's length in four bytes.
const PREFIX: u8 = 5;

pub(crate) struct Paced {
    body: Body,
    pace: Pace,
    /// Read from the body and not yet passed on.
    waiting: Bytes,
    /// How much of the current message's prefix has passed.
    prefix_seen: u8,
    /// Its length as far as the prefix has told, and then the bytes of it still to come.
    length: u32,
    timer: Option<Pin<Box<Sleep>>>,
    account: Option<Arc<Account>>,
    charge: Option<Charge>,
}

impl Paced {
    pub(crate) fn new(body: Body, per_second: NonZeroU32, account: Option<Arc<Account>>) -> Self {
        Self {
            body,
            pace: Pace::new(per_second, Instant::now()),
            waiting: Bytes::new(),
            prefix_seen: 0,
            length: 0,
            timer: None,
            account,
            charge: None,
        }
    }

    /// How many of the waiting bytes may pass now. If none, when to look again.
    fn allowed(&mut self, now: Instant) -> Result<usize, Instant> {
        let mut passed = 0;
        while let Some(&byte) = self.waiting.get(passed) {
            if self.prefix_seen == PREFIX {
                let taken = (self.length as usize).min(self.waiting.len() - passed);
                (self.length, passed) = (self.length - taken as u32, passed + taken);
            } else {
                match self.prefix_seen {
                    0 => match self.pace.take(now) {
                        Err(due) if passed == 0 => return Err(due),
                        Err(_) => break,
                        Ok(()) => {}
                    },
                    _ => self.length = self.length << 8 | u32::from(byte),
                }
                (self.prefix_seen, passed) = (self.prefix_seen + 1, passed + 1);
            }
            if (self.prefix_seen, self.length) == (PREFIX, 0) {
                self.prefix_seen = 0;
            }
        }
        Ok(passed)
    }
}

impl http_body::Body for Paced {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        loop {
            if self.waiting.is_empty() {
                self.charge = None;
                match ready!(Pin::new(&mut self.body).poll_frame(cx)).transpose()?.map(Frame::into_data) {
                    Some(Ok(data)) => self.waiting = data,
                    Some(Err(trailers)) => return Poll::Ready(Some(Ok(trailers))),
                    None => return Poll::Ready(None),
                }
            }
            match self.allowed(Instant::now()) {
                Ok(length) => return Poll::Ready(Some(Ok(Frame::data(self.waiting.split_to(length))))),
                Err(due) => {
                    let this = &mut *self;
                    Charge::set(
                        &mut this.charge,
                        this.account.as_ref(),
                        this.waiting.len() + this.body.stalled(cx)?,
                    );
                    ready!(self.timer.insert(Box::pin(time::sleep_until(due))).as_mut().poll(cx));
                }
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.waiting.is_empty() && self.body.is_end_stream()
    }
}
