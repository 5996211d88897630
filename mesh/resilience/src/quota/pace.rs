//! Spaces out the messages of a stream.

use std::{num::NonZeroU32, time::Duration};

use tokio::time::Instant;

const SECOND: Duration = Duration::from_secs(1);

/// Allows a rate, and a burst of one second's worth after a pause.
#[derive(Debug)]
pub struct Pace {
    interval: Duration,
    /// When the messages so far would have been sent at exactly the rate.
    caught_up: Instant,
}

impl Pace {
    /// Starts with the burst in hand.
    pub fn new(per_second: NonZeroU32, now: Instant) -> Self {
        Self { interval: SECOND / per_second.get(), caught_up: now }
    }

    /// Counts a message, or says when to ask again.
    pub fn take(&mut self, now: Instant) -> Result<(), Instant> {
        let next = self.caught_up.max(now) + self.interval;
        if next > now + SECOND {
            return Err(next - SECOND);
        }
        self.caught_up = next;
        Ok(())
    }
}
