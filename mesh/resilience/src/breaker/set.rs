//! One breaker for each method of a target, and no more than so many.

use std::time::Duration;

use foldhash::HashMap;
use parking_lot::RwLock;
use tokio::time::Instant;

use super::{Breaker, BreakerConfig, BreakerPermit, BreakerState};
use crate::Refusal;

/// Callers choose the names, so there must be a limit.
pub(super) const MAX_BREAKERS: usize = 1024;
const MAX_NAME_BYTES: usize = 512;
const SWEEP_PAUSE: Duration = Duration::from_secs(1);

/// Breakers by name. When it is full, idle ones make room, and until then new names share one.
#[derive(Debug)]
pub struct BreakerSet(RwLock<Breakers>);

#[derive(Debug)]
struct Breakers {
    config: BreakerConfig,
    by_name: HashMap<Box<str>, Breaker>,
    overflow: Breaker,
    next_sweep: Option<Instant>,
}

impl BreakerSet {
    /// An empty set.
    pub fn new(config: BreakerConfig) -> Self {
        Self(RwLock::new(Breakers {
            config,
            by_name: HashMap::default(),
            overflow: Breaker::new(config),
            next_sweep: None,
        }))
    }

    /// Changes the settings of all its breakers.
    pub fn reconfigure(&self, config: BreakerConfig) {
        let mut set = self.0.write();
        if std::mem::replace(&mut set.config, config) != config {
            set.by_name.values().chain([&set.overflow]).for_each(|breaker| breaker.reconfigure(config));
        }
    }

    /// Asks the breaker of this name.
    pub fn admit(&self, name: &str, now: Instant) -> Result<BreakerPermit, Refusal> {
        if let Some(breaker) = self.0.read().by_name.get(name) {
            return breaker.admit(now);
        }
        let set = &mut *self.0.write();
        if set.by_name.len() >= MAX_BREAKERS && set.next_sweep.is_none_or(|due| now >= due) {
            set.by_name.retain(|_, breaker| !breaker.0.lock().is_idle(now));
            set.next_sweep = Some(now + SWEEP_PAUSE);
        }
        if set.by_name.len() >= MAX_BREAKERS || name.len() > MAX_NAME_BYTES {
            return set.overflow.admit(now);
        }
        let breaker = set.by_name.entry(name.into()).or_insert_with(|| Breaker::new(set.config));
        breaker.0.lock().name = name.into();
        breaker.admit(now)
    }

    /// The names and states of the breakers that have had calls lately. The shared one has an empty name.
    pub fn states(&self, now: Instant) -> Vec<(String, BreakerState)> {
        let set = self.0.read();
        let state = |breaker: &Breaker| {
            let mut machine = breaker.0.lock();
            (!machine.is_idle(now)).then(|| (machine.name.to_string(), machine.state()))
        };
        set.by_name.values().chain([&set.overflow]).filter_map(state).collect()
    }

    #[cfg(test)]
    pub(super) fn count(&self) -> usize {
        self.0.read().by_name.len()
    }
}
