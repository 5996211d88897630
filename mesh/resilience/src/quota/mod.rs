//! Counts calls and their time in fixed windows, each of which starts with its first call.
//!
//! Replicas can share a quota through a store. A replica then spends only what the store has granted
//! it, so together they are never over. The store itself is the caller's business.

mod counters;
mod pace;
#[cfg(test)]
mod tests;
mod window;

use std::time::Duration;

pub use self::{counters::Counters, pace::Pace};

/// From this size on, a replica is granted many calls at a time. Below it, quotas are exact.
const LARGE_LIMIT: u64 = 1000;
const LARGE_BUSY: Duration = Duration::from_secs(60);
/// The replicas together hold at most one part in this many without spending it.
const PARTS: u32 = 25;

/// What one key may use in a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quota {
    /// Calls.
    pub limit: Option<u64>,
    /// The sum of their times.
    pub busy: Option<Duration>,
    /// The window's length.
    pub per: Duration,
}

impl Quota {
    /// Whether every call asks the store.
    pub fn is_exact(&self) -> bool {
        self.limit.is_some_and(|limit| limit < LARGE_LIMIT) || self.busy.is_some_and(|busy| busy < LARGE_BUSY)
    }
}

/// Who else counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    /// Nobody.
    Alone,
    /// This many replicas in all, through the store.
    Through(u32),
    /// This many replicas in all, but the store is out of reach. Each keeps to its share.
    CutOff(u32),
}

/// What is left of a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Standing {
    /// Calls.
    pub calls: u64,
    /// Their time.
    pub busy: Duration,
    /// Until the window ends.
    pub reset: Duration,
}

/// The answer to a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It may go on.
    Allowed(Standing),
    /// It is over the quota.
    Refused(Standing),
    /// The store must be asked first.
    Ask,
}

/// A request to the store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Wanted {
    /// Calls to grant.
    pub calls: u64,
    /// Time to grant.
    pub busy: Duration,
    /// Calls that were allowed without a grant, and must be counted first.
    pub owed_calls: u64,
    /// The same for time.
    pub owed_busy: Duration,
}

/// The store's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grant {
    /// Tells the key's windows apart. A later one has a larger number, and none has zero.
    pub window: u64,
    /// Calls granted.
    pub calls: u64,
    /// Time granted.
    pub busy: Duration,
    /// What the store has not granted to anyone.
    pub left: Standing,
    /// The store had too little for one more call.
    pub is_exhausted: bool,
}
