//! What a driver is asked to do.

use std::time::Duration;

/// How far ahead a paced job is due.
pub const DELAY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct Plan {
    pub pace: Pace,
    pub consumers: usize,
    /// Jobs in a call. Paced jobs are pushed singly all the same.
    pub batch: usize,
    /// For how long jobs are pushed.
    pub length: Duration,
}

#[derive(Clone, Copy)]
pub enum Pace {
    /// So many producers push jobs that are due at once, each with one call in flight.
    FlatOut(usize),
    /// So many delayed jobs a second, whether or not earlier pushes have been answered.
    PerSecond(u32),
}

impl Plan {
    /// The most jobs that consumers hold, which is a BullMQ worker's concurrency.
    pub fn held(&self) -> usize {
        self.consumers * self.batch
    }

    /// Producers wait while more jobs than this are unfinished, so that both sides run at once throughout.
    pub fn lead(&self) -> usize {
        (4 * self.held()).max(1_000)
    }
}
