//! A breaker's three phases.

use std::time::Duration;

use tokio::time::Instant;

use super::{BreakerConfig, BreakerState, window::Window};

#[derive(Debug)]
pub(super) struct Machine {
    pub(super) config: BreakerConfig,
    phase: Phase,
    /// Counts changes of phase.
    generation: u64,
    window: Window,
    /// Its name in a set.
    pub(super) name: Box<str>,
    /// Why it last opened, unless that was for a probe.
    pub(super) cause: Option<Box<str>>,
}

#[derive(Clone, Copy, Debug)]
enum Phase {
    Closed,
    Open { since: Instant },
    Probing { open_since: Instant, since: Instant, has_answered: bool },
}

impl Machine {
    pub(super) fn new(config: BreakerConfig) -> Self {
        Self {
            config,
            phase: Phase::Closed,
            generation: 0,
            window: Window::default(),
            name: "".into(),
            cause: None,
        }
    }

    pub(super) fn state(&self) -> BreakerState {
        match self.phase {
            Phase::Closed => BreakerState::Closed,
            Phase::Open { .. } => BreakerState::Open,
            Phase::Probing { .. } => BreakerState::HalfOpen,
        }
    }

    /// Whether forgetting it would lose nothing that still matters.
    pub(super) fn is_idle(&mut self, now: Instant) -> bool {
        match self.phase {
            Phase::Closed => self.window.totals(now).calls == 0,
            Phase::Open { since } | Phase::Probing { since, .. } => {
                now >= since + self.config.open_for + self.config.window
            }
        }
    }

    /// Gives the generation of the call, or the time until the next probe.
    pub(super) fn admit(&mut self, now: Instant) -> Result<u64, Duration> {
        match self.phase {
            Phase::Closed => {}
            Phase::Open { since } | Phase::Probing { since, .. } if now < since + self.config.open_for => {
                return Err(since + self.config.open_for - now);
            }
            // The probe is a stream that has run well for as long as the breaker would stay open.
            Phase::Probing { has_answered: true, .. } => self.enter(Phase::Closed),
            // A probe that hangs must not keep the breaker from trying again.
            Phase::Open { since: open_since } | Phase::Probing { open_since, .. } => {
                self.enter(Phase::Probing { open_since, since: now, has_answered: false });
            }
        }
        Ok(self.generation)
    }

    pub(super) fn record(
        &mut self,
        generation: u64,
        has_failed: bool,
        is_slow: bool,
        now: Instant,
    ) -> Option<BreakerState> {
        match self.phase {
            _ if generation != self.generation => return None,
            Phase::Closed => {
                let (config, totals) =
                    (&self.config, self.window.add(&self.config, has_failed, is_slow, now));
                // In integers, since 29 of 100 in floating point is less than 29%.
                let reaches =
                    |count: u64, percent: u32| count > 0 && count * 100 >= totals.calls * u64::from(percent);
                let (count, fault) = match totals.calls >= config.min_calls.into() {
                    true if reaches(totals.failed, config.error_percent) => (totals.failed, "failed"),
                    true if reaches(totals.slow, config.slow_percent) => (totals.slow, "were slow"),
                    _ => return None,
                };
                self.cause = Some(
                    format!("{count} of {} calls {fault} within {:?}", totals.calls, config.window).into(),
                );
                self.enter(Phase::Open { since: now });
            }
            _ if has_failed || is_slow => self.enter(Phase::Open { since: now }),
            _ => self.enter(Phase::Closed),
        }
        Some(self.state())
    }

    pub(super) fn probe_answered(&mut self, generation: u64) {
        if let (Phase::Probing { has_answered, .. }, true) = (&mut self.phase, generation == self.generation)
        {
            *has_answered = true;
        }
    }

    /// A probe that proved nothing hands its turn to the next call.
    pub(super) fn probe_left(&mut self, generation: u64) {
        if let (Phase::Probing { open_since, .. }, true) = (self.phase, generation == self.generation) {
            self.enter(Phase::Open { since: open_since });
        }
    }

    fn enter(&mut self, phase: Phase) {
        (self.phase, self.window) = (phase, Window::default());
        self.generation += 1;
    }
}
