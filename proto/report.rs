//! What the makers and the readers of reports agree on.

use std::time::Duration;

use crate::admin::{BreakerState, Count, Guard, guard::Kind};

/// The upper bounds of the buckets that calls are timed in, in microseconds. One more bucket takes the rest.
pub const TIME_BOUNDS: [u64; 15] = [
    250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000, 2_500_000,
    5_000_000, 10_000_000,
];

/// How often each process reports.
pub const REPORT_INTERVAL: Duration = Duration::from_secs(2);
/// The most counts in a report, and the most guards.
pub const MAX_COUNTS: usize = 1000;
/// The most failures in a report, and the most events.
pub const MAX_INCIDENTS: usize = 200;
/// The most routes in a report.
pub const MAX_ROUTES: usize = 20_000;

/// The start of a text, short enough for a report or a span.
pub fn clip(text: &str) -> String {
    text[..text.floor_char_boundary(1000)].to_owned()
}

impl Count {
    /// Joins each of its numbers with the other's.
    pub fn combine(&mut self, other: &Self, join: fn(u32, u32) -> u32) {
        self.calls.resize(TIME_BOUNDS.len() + 1, 0);
        let own = [
            &mut self.errors,
            &mut self.over_quota,
            &mut self.breaker_open,
            &mut self.out_of_capacity,
            &mut self.fallbacks,
        ];
        let others =
            [&other.errors, &other.over_quota, &other.breaker_open, &other.out_of_capacity, &other.fallbacks];
        let pairs = own.into_iter().chain(&mut self.calls).zip(others.into_iter().chain(&other.calls));
        pairs.for_each(|(own, other)| *own = join(*own, *other));
    }

    /// The number of its calls.
    pub fn total(&self) -> u64 {
        self.calls.iter().copied().map(u64::from).sum()
    }
}

impl Guard {
    /// Whether it turns calls away, or is about to.
    pub fn is_troubled(&self) -> bool {
        match &self.kind {
            Some(Kind::Breaker(breaker)) => breaker.state() != BreakerState::Closed,
            Some(Kind::Bulkhead(bulkhead)) => bulkhead.in_use >= bulkhead.capacity,
            Some(Kind::AvoidedAddress(_)) => true,
            None => false,
        }
    }
}
