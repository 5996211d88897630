//! Stops calling a target that keeps failing, and tries it again after a while.

mod machine;
mod set;
#[cfg(test)]
mod tests;
mod window;

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use self::machine::Machine;
pub use self::set::BreakerSet;
use crate::{Outcome, Refusal};

/// When a breaker opens, and for how long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BreakerConfig {
    /// With fewer calls than this in the window, it stays closed.
    pub min_calls: u32,
    /// It opens when at least this percentage of them failed.
    pub error_percent: u32,
    /// How far back it looks.
    pub window: Duration,
    /// The window moves on in this many steps.
    pub buckets: u32,
    /// How long it stays open before it lets a probe through.
    pub open_for: Duration,
    /// A call that takes longer than this to answer is slow.
    pub slow_after: Option<Duration>,
    /// It also opens when at least this percentage of calls was slow.
    pub slow_percent: u32,
}

impl Default for BreakerConfig {
    fn default() -> Self {
        Self {
            min_calls: 20,
            error_percent: 50,
            window: Duration::from_secs(10),
            buckets: 10,
            open_for: Duration::from_secs(5),
            slow_after: None,
            slow_percent: 50,
        }
    }
}

/// Where a breaker stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BreakerState {
    /// Calls pass.
    Closed,
    /// Calls are refused.
    Open,
    /// One probe is on its way, and other calls are refused.
    HalfOpen,
}

/// A breaker has opened or closed.
#[derive(Debug, PartialEq, Eq)]
pub struct BreakerChange {
    /// Where it stands now.
    pub state: BreakerState,
    /// Its name in a [`BreakerSet`].
    pub name: Box<str>,
    /// Why it opened, if it was closed before.
    pub cause: Option<Box<str>>,
}

/// A circuit breaker. Clones share its state.
#[derive(Clone, Debug)]
pub struct Breaker(Arc<Mutex<Machine>>);

/// Leave for one call. Dropping it without [`BreakerPermit::end`] says nothing about the target.
#[derive(Debug)]
pub struct BreakerPermit {
    breaker: Option<Breaker>,
    /// Only a permit from the present phase counts, so a call from before cannot decide a probe.
    generation: u64,
    is_probe: bool,
    slow_after: Option<Duration>,
    is_slow: bool,
}

impl Breaker {
    /// A closed breaker.
    pub fn new(config: BreakerConfig) -> Self {
        Self(Arc::new(Mutex::new(Machine::new(config))))
    }

    /// Changes its settings. It stays as open or closed as it is.
    pub fn reconfigure(&self, config: BreakerConfig) {
        self.0.lock().config = config;
    }

    /// Where it stands.
    pub fn state(&self) -> BreakerState {
        self.0.lock().state()
    }

    /// Lets a call through, or says how long to wait.
    pub fn admit(&self, now: Instant) -> Result<BreakerPermit, Refusal> {
        let mut machine = self.0.lock();
        let generation = machine.admit(now).map_err(Refusal::BreakerOpen)?;
        let (is_probe, slow_after) = (machine.state() == BreakerState::HalfOpen, machine.config.slow_after);
        Ok(BreakerPermit { breaker: Some(self.clone()), generation, is_probe, slow_after, is_slow: false })
    }

    /// Runs `operation` unless the breaker is open. Every error counts as a failure.
    pub async fn run<T, E: From<Refusal>>(
        &self,
        operation: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        self.run_judged(operation, |result| if result.is_ok() { Outcome::Success } else { Outcome::Failure })
            .await
    }

    /// Like [`Breaker::run`], but `judge` says what a result means.
    pub async fn run_judged<T, E: From<Refusal>>(
        &self,
        operation: impl Future<Output = Result<T, E>>,
        judge: impl FnOnce(&Result<T, E>) -> Outcome,
    ) -> Result<T, E> {
        let started = Instant::now();
        let mut permit = self.admit(started)?;
        let result = operation.await;
        permit.answered(|| started.elapsed());
        permit.end(judge(&result), Instant::now());
        result
    }
}

impl Default for Breaker {
    fn default() -> Self {
        Self::new(BreakerConfig::default())
    }
}

impl BreakerPermit {
    /// The target began to answer after this long. A stream is not slow for lasting.
    pub fn answered(&mut self, after: impl FnOnce() -> Duration) {
        self.is_slow = self.slow_after.is_some_and(|slow_after| after() > slow_after);
        if let Some(breaker) = self.breaker.as_ref().filter(|_| self.is_probe && !self.is_slow) {
            breaker.0.lock().probe_answered(self.generation);
        }
    }

    /// Records the call's end, and gives the breaker's new state if that changed it.
    pub fn end(self, outcome: Outcome, now: Instant) -> Option<BreakerState> {
        self.end_explained(outcome, now).map(|change| change.state)
    }

    /// Like [`BreakerPermit::end`], with what a log needs.
    pub fn end_explained(mut self, outcome: Outcome, now: Instant) -> Option<BreakerChange> {
        let breaker = self.breaker.take_if(|_| outcome != Outcome::Unknown)?;
        let mut machine = breaker.0.lock();
        let state = machine.record(self.generation, outcome == Outcome::Failure, self.is_slow, now)?;
        Some(BreakerChange { state, name: machine.name.clone(), cause: machine.cause.take() })
    }
}

impl Drop for BreakerPermit {
    fn drop(&mut self) {
        if let Some(breaker) = self.breaker.as_ref().filter(|_| self.is_probe) {
            breaker.0.lock().probe_left(self.generation);
        }
    }
}
