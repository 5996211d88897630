//! The calls of the recent past, in buckets.

use std::collections::VecDeque;

use tokio::time::Instant;

use super::BreakerConfig;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Counts {
    pub(super) calls: u64,
    pub(super) failed: u64,
    pub(super) slow: u64,
}

/// A bucket starts with its first call, and is forgotten one window later.
#[derive(Debug, Default)]
pub(super) struct Window {
    buckets: VecDeque<Bucket>,
    totals: Counts,
}

#[derive(Debug)]
struct Bucket {
    closes: Instant,
    expires: Instant,
    counts: Counts,
}

impl Window {
    pub(super) fn totals(&mut self, now: Instant) -> Counts {
        while let Some(old) = self.buckets.pop_front_if(|bucket| now >= bucket.expires) {
            self.totals.calls -= old.counts.calls;
            self.totals.failed -= old.counts.failed;
            self.totals.slow -= old.counts.slow;
        }
        self.totals
    }

    /// Counts a call, and gives the totals.
    pub(super) fn add(
        &mut self,
        config: &BreakerConfig,
        has_failed: bool,
        is_slow: bool,
        now: Instant,
    ) -> Counts {
        if self.buckets.back().is_none_or(|bucket| now >= bucket.closes) {
            let closes = now + config.window / config.buckets.max(1);
            self.buckets.push_back(Bucket {
                closes,
                expires: now + config.window,
                counts: Counts::default(),
            });
        }
        for counts in
            self.buckets.back_mut().map(|bucket| &mut bucket.counts).into_iter().chain([&mut self.totals])
        {
            counts.calls += 1;
            counts.failed += u64::from(has_failed);
            counts.slow += u64::from(is_slow);
        }
        self.totals(now)
    }
}
