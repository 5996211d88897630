//! When a call must end, and the timer that ends it.

use std::{
    future::poll_fn,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::{self, Instant, Sleep};
use weft_proto::ErrorKind;
use weft_resilience::Outcome;

use super::{Call, Failure};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Deadline {
    pub(crate) at: Instant,
    /// What missing it says about the service.
    pub(crate) outcome: Outcome,
}

impl Deadline {
    pub(crate) fn has_passed(self) -> bool {
        Instant::now() >= self.at
    }

    pub(crate) fn failure(self) -> Failure {
        Failure::new(ErrorKind::TimedOut.because("the call's time ran out"), self.outcome)
    }
}

/// When bytes last moved in either direction, and how long they may rest.
#[derive(Clone)]
pub(crate) struct Pulse {
    last: Arc<Mutex<Instant>>,
    limit: Duration,
}

impl Pulse {
    pub(crate) fn new(limit: Duration) -> Self {
        Self { last: Arc::new(Mutex::new(Instant::now())), limit }
    }

    pub(crate) fn beat(&self) {
        *self.last.lock() = Instant::now();
    }
}

/// Rings at a deadline, or when the pulse stops. A call with neither carries only an empty pointer.
#[derive(Default)]
pub(crate) struct Alarm(Option<Box<Armed>>);

struct Armed {
    deadline: Option<Deadline>,
    pulse: Option<(Pulse, Outcome)>,
    timer: Option<Pin<Box<Sleep>>>,
}

impl Alarm {
    fn new(deadline: Option<Deadline>, pulse: Option<(Pulse, Outcome)>) -> Self {
        Self(
            (deadline.is_some() || pulse.is_some()).then(|| Box::new(Armed { deadline, pulse, timer: None })),
        )
    }

    /// For the call's deadline.
    pub(crate) fn of(call: &Call) -> Self {
        Self::new(call.deadline(), None)
    }

    /// For one attempt, until its reply begins.
    pub(crate) fn of_attempt(call: &Call, limit: Option<Duration>) -> Self {
        let outcome = Outcome::Failure;
        let pulse = call.upload.pulse.clone().inspect(Pulse::beat).map(|pulse| (pulse, outcome));
        Self::new(limit.map(|limit| Deadline { at: Instant::now() + limit, outcome }), pulse)
    }

    /// For a reply that has begun. A quiet stream is no sign of a fault.
    pub(crate) fn of_reply(call: &Call) -> Self {
        Self::new(
            call.deadline(),
            call.upload.pulse.clone().inspect(Pulse::beat).map(|pulse| (pulse, Outcome::Unknown)),
        )
    }

    pub(crate) fn deadline(&self) -> Option<Deadline> {
        self.0.as_ref()?.deadline
    }

    pub(crate) fn beat(&self) {
        if let Some((pulse, _)) = self.0.as_ref().and_then(|armed| armed.pulse.as_ref()) {
            pulse.beat();
        }
    }

    /// Waits for `future` until the alarm rings. It takes a pinned one so as not to hold a second copy.
    pub(crate) fn limit<F: Future + Unpin>(
        mut self,
        mut future: F,
    ) -> impl Future<Output = Result<F::Output, Failure>> {
        poll_fn(move |cx| match Pin::new(&mut future).poll(cx) {
            Poll::Ready(output) => Poll::Ready(Ok(output)),
            Poll::Pending => self.poll(cx).map(Err),
        })
    }

    pub(crate) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Failure> {
        let Some(Armed { deadline, pulse, timer }) = self.0.as_deref_mut() else { return Poll::Pending };
        loop {
            let rest = pulse
                .as_ref()
                .map(|(pulse, outcome)| Deadline { at: *pulse.last.lock() + pulse.limit, outcome: *outcome });
            let Some(next) = rest.into_iter().chain(*deadline).min_by_key(|next| next.at) else {
                return Poll::Pending;
            };
            let timer = timer.get_or_insert_with(|| Box::pin(time::sleep_until(next.at)));
            ready!(timer.as_mut().poll(cx));
            if next.at <= timer.deadline() {
                return Poll::Ready(next.failure());
            }
            timer.as_mut().reset(next.at);
        }
    }
}
