//! The steps in which time is counted.

use std::time::{Duration, SystemTime};

use prost_types::Timestamp;
use weft_proto::admin::REPORT_INTERVAL;

pub(super) const SECONDS: i64 = REPORT_INTERVAL.as_secs() as i64;
/// Ten minutes.
pub(super) const KEPT: i64 = 300;
/// What "now" covers, and how long a process may be silent.
pub(super) const RECENT: i64 = 5;

/// The time between two reports, numbered by its end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Slot(pub(super) i64);

pub(super) fn micros(time: Timestamp) -> i64 {
    time.seconds.saturating_mul(1_000_000).saturating_add(i64::from(time.nanos / 1000))
}

impl Slot {
    /// The one that a report that arrives at this time is about.
    pub(super) fn nearest(time: SystemTime) -> Self {
        Self::ended_by(time + REPORT_INTERVAL / 2)
    }

    /// The latest whose reports should all have come.
    pub(super) fn last_complete() -> Self {
        Self::ended_by(SystemTime::now() - REPORT_INTERVAL / 4)
    }

    fn ended_by(time: SystemTime) -> Self {
        Self(Timestamp::from(time).seconds / SECONDS)
    }

    pub(super) fn next(self) -> Self {
        Self(self.0 + 1)
    }

    pub(super) fn back(self, slots: i64) -> Self {
        Self(self.0 - slots)
    }

    pub(super) fn end(self) -> Timestamp {
        Timestamp { seconds: self.0 * SECONDS, nanos: 0 }
    }

    /// The time until its end.
    pub(super) fn wait(self) -> Duration {
        SystemTime::try_from(self.end())
            .ok()
            .and_then(|end| end.duration_since(SystemTime::now()).ok())
            .unwrap_or_default()
    }
}
