//! When a call must end.

use std::{
    future::poll_fn,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use tokio::time::{self, Instant, Sleep};
use weft_proto::ErrorKind;
use weft_resilience::Outcome;

use super::Failure;

/// Longer timeouts would overflow the clock, and mean "never" anyway.
const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Deadline {
    pub(crate) at: Instant,
}

impl Deadline {
    pub(crate) fn of_caller(start: Instant, timeout: Duration) -> Self {
        Self { at: start + timeout.min(LONGEST) }
    }

    pub(crate) fn has_passed(self) -> bool {
        Instant::now() >= self.at
    }

    pub(crate) fn failure(self) -> Failure {
        Failure::new(ErrorKind::TimedOut.because("the call's deadline passed"), Outcome::Unknown)
    }

    /// Waits for `future`, but not past `deadline`. It takes a pinned one so as not to hold a second copy.
    pub(crate) fn limit<F: Future + Unpin>(
        deadline: Option<Self>,
        mut future: F,
    ) -> impl Future<Output = Result<F::Output, Failure>> {
        let mut timer = None;
        poll_fn(move |cx| {
            if let Poll::Ready(output) = Pin::new(&mut future).poll(cx) {
                return Poll::Ready(Ok(output));
            }
            deadline.map_or(Poll::Pending, |deadline| deadline.poll(&mut timer, cx).map(Err))
        })
    }

    /// The timer is boxed, so that calls without a deadline carry none.
    pub(crate) fn poll(self, timer: &mut Option<Pin<Box<Sleep>>>, cx: &mut Context<'_>) -> Poll<Failure> {
        timer
            .get_or_insert_with(|| Box::pin(time::sleep_until(self.at)))
            .as_mut()
            .poll(cx)
            .map(|()| self.failure())
    }
}
