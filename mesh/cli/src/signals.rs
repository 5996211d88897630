//! The signals that the process handles.

use std::{future::poll_fn, io, task::Poll};

use nix::sys::signal::Signal;
use tokio::signal::unix::{self, SignalKind};

pub(crate) struct Signals(Vec<(Signal, unix::Signal)>);

impl Signals {
    /// From here on, these no longer end the process.
    pub(crate) fn catch(signals: &[Signal]) -> io::Result<Self> {
        let catch = |&signal| Ok((signal, unix::signal(SignalKind::from_raw(signal as i32))?));
        signals.iter().map(catch).collect::<io::Result<_>>().map(Self)
    }

    /// Those that ask a process to stop.
    pub(crate) fn stops() -> io::Result<Self> {
        Self::catch(&[Signal::SIGTERM, Signal::SIGINT])
    }

    pub(crate) async fn next(&mut self) -> Signal {
        poll_fn(|cx| {
            let arrived = self
                .0
                .iter_mut()
                .find_map(|(signal, stream)| stream.poll_recv(cx).is_ready().then_some(*signal));
            arrived.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}
