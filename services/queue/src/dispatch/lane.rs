//! What a dispatcher knows of one bucket, and when it must look again.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::FutureExt;
use tokio_util::task::AbortOnDropHandle;
use weft_proto::Error;

use super::POLL;
use crate::{
    engine::Engine,
    job::micros,
    storage::{Bucket, Micros, Reservation},
};

/// After a failure, so that a store that is down is not hammered.
const AFTER_FAILURE: Duration = Duration::from_millis(200);
/// After a look that found only jobs that another replica is taking.
const AFTER_A_MISS: Micros = 1000;

pub(super) struct Lane {
    pub(super) bucket: Bucket,
    /// The store's time at the last look, and ours just before it. So a wake-up can be a little early,
    /// which costs a look, but is never late.
    clock: (Micros, Instant),
    next_due: Micros,
    next_lapse: Micros,
    /// When to look whatever is known.
    next_poll: Instant,
    is_failing: bool,
    /// Why it fails, and the call that finds out whether it still does.
    probe: Option<(Error, AbortOnDropHandle<bool>)>,
}

impl Lane {
    pub(super) fn new(bucket: Bucket) -> Self {
        let now = Instant::now();
        Self {
            bucket,
            clock: (0, now),
            next_due: 0,
            next_lapse: Micros::MAX,
            next_poll: now,
            is_failing: false,
            probe: None,
        }
    }

    pub(super) fn expect(&mut self, time: Micros) {
        self.next_due = self.next_due.min(time);
    }

    pub(super) fn next_look(&self) -> Instant {
        let ahead = self.next_due.min(self.next_lapse).saturating_sub(self.clock.0).max(0);
        let known = self.clock.1 + Duration::from_micros(ahead.unsigned_abs()).min(POLL);
        if self.is_failing { self.next_poll } else { known.min(self.next_poll) }
    }

    /// The bucket with the oldest job goes first. One whose poll is due may have had a job since the last
    /// look, which a backlog in the others must not hide for ever.
    pub(super) fn priority(&self, now: Instant) -> Micros {
        let known = self.next_due.min(self.next_lapse);
        if self.next_poll <= now && !self.is_failing { known.min(self.clock.0) } else { known }
    }

    /// Whether the last look left jobs that were due, or whose time had run out.
    pub(super) fn is_behind(&self) -> bool {
        !self.is_failing && self.next_due.min(self.next_lapse) <= self.clock.0
    }

    pub(super) fn has_lapsed_jobs(&self) -> bool {
        self.next_lapse <= self.clock.0 + micros(self.clock.1.elapsed())
    }

    pub(super) fn looked(&mut self, asked: Instant, found: &Reservation) {
        let earliest = if found.jobs.is_empty() { found.now + AFTER_A_MISS } else { 0 };
        self.next_due =
            found.next_due.map_or(Micros::MAX, |due| if due <= found.now { due.max(earliest) } else { due });
        self.next_lapse = found.next_lapse.unwrap_or(Micros::MAX);
        (self.clock, self.next_poll, self.is_failing) = ((found.now, asked), asked + POLL, false);
    }

    /// Keeps the bucket out of the rounds until it answers again, so that a node that hangs holds up no other.
    pub(super) fn set_aside(&mut self, engine: Arc<Engine>, cause: Error) {
        let bucket = self.bucket.clone();
        let probe = tokio::spawn(async move { engine.storage.count(&bucket).await.is_ok() });
        self.probe = Some((cause, AbortOnDropHandle::new(probe)));
    }

    /// The cause, while it is set aside.
    pub(super) fn check_probe(&mut self, engine: &Arc<Engine>) -> Result<(), Error> {
        let Some((cause, probe)) = &mut self.probe else { return Ok(()) };
        let cause = cause.clone();
        match probe.now_or_never() {
            Some(Ok(true)) => self.probe = None,
            Some(_) => self.set_aside(engine.clone(), cause.clone()),
            None => {}
        }
        self.probe.as_ref().map_or(Ok(()), |_| Err(cause))
    }

    pub(super) fn failed(&mut self) {
        (self.next_poll, self.is_failing) = (Instant::now() + AFTER_FAILURE, true);
    }
}
