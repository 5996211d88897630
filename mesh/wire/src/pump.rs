//! Copies a body into an HTTP/2 stream, no faster than the peer takes it.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::{Buf, Bytes};
use h2::SendStream;

use crate::{Account, BodyError, Charge, Source};

/// How much is handed to h2 before the pump waits for it to be sent. Most calls never have to ask.
const BURST: usize = 128 * 1024;
/// A small frame keeps its whole read buffer alive, so it counts as this much.
const FRAME_COST: usize = 4096;

/// Data on its way out, which counts against its caller's account until h2 has sent it.
pub struct Chunk {
    bytes: Bytes,
    _charge: Option<Charge>,
}

impl Chunk {
    /// Wraps `bytes`. A small chunk is not charged: the limit on calls bounds those.
    pub fn new(bytes: Bytes, account: Option<&Arc<Account>>) -> Self {
        let charge = account.filter(|_| bytes.len() >= FRAME_COST).map(|account| account.charge(bytes.len()));
        Self { bytes, _charge: charge }
    }
}

impl Buf for Chunk {
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
    }
}

/// Which side ended a copy early.
#[derive(Debug)]
pub enum PumpError {
    /// The body broke off.
    Source(BodyError),
    /// The peer reset the stream, or the connection is gone.
    Sink,
}

/// The state of one copy.
#[derive(Default)]
pub struct Pump {
    burst: usize,
    stall: Option<Box<Stall>>,
}

struct Stall {
    data: Bytes,
    charge: Option<Charge>,
}

impl Pump {
    /// Copies until `source` has ended and `sink` is closed.
    pub fn poll(
        &mut self,
        cx: &mut Context<'_>,
        source: &mut impl Source,
        sink: &mut SendStream<Chunk>,
        account: Option<&Arc<Account>>,
    ) -> Poll<Result<(), PumpError>> {
        loop {
            let data = if let Some(stall) = &mut self.stall {
                if poll_sent(cx, sink)?.is_pending() {
                    let waiting = source.stalled(cx).map_err(PumpError::Source)?;
                    Charge::set(&mut stall.charge, account, stall.data.len() + waiting);
                    return Poll::Pending;
                }
                let data = std::mem::take(&mut stall.data);
                *self = Self::default();
                data
            } else {
                let Poll::Ready(frame) = Pin::new(&mut *source).poll_frame(cx) else {
                    return sink.poll_reset(cx).map(|_| Err(PumpError::Sink));
                };
                match frame.transpose().map_err(PumpError::Source)?.map(|frame| frame.into_data()) {
                    Some(Ok(data)) => data,
                    Some(Err(frame)) => {
                        let sent = sink.send_trailers(frame.into_trailers().unwrap_or_default());
                        return Poll::Ready(sent.map_err(|_| PumpError::Sink));
                    }
                    None => {
                        let sent = sink.send_data(Chunk::new(Bytes::new(), None), true);
                        return Poll::Ready(sent.map_err(|_| PumpError::Sink));
                    }
                }
            };
            if self.burst >= BURST {
                sink.reserve_capacity(1);
                self.stall = Some(Box::new(Stall { data, charge: None }));
                continue;
            }
            self.burst += data.len().max(FRAME_COST);
            let is_last = source.is_end_stream();
            if is_last || !data.is_empty() {
                sink.send_data(Chunk::new(data, account), is_last).map_err(|_| PumpError::Sink)?;
            }
            if is_last {
                return Poll::Ready(Ok(()));
            }
        }
    }
}

/// Waits until h2 holds none of the stream's data and the peer has room for more.
fn poll_sent(cx: &mut Context<'_>, sink: &mut SendStream<Chunk>) -> Poll<Result<(), PumpError>> {
    if sink.capacity() == 0 && !matches!(ready!(sink.poll_capacity(cx)), Some(Ok(_))) {
        return Poll::Ready(Err(PumpError::Sink));
    }
    Poll::Ready(Ok(()))
}
