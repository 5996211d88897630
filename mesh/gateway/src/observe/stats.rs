//! The counts of one route.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use parking_lot::Mutex;
use weft_client::call::{PerLane, Tally, Totals};
use weft_proto::{ErrorKind, admin::Failure};

pub(crate) struct RouteStats {
    pub(super) name: Arc<str>,
    pub(super) lanes: PerLane<Lane>,
}

/// One worker's share.
#[derive(Default)]
pub(super) struct Lane {
    pub(super) route: Arc<str>,
    pub(super) tally: Tally,
    pub(super) by_error: [AtomicU64; ErrorKind::ALL.len()],
    pub(super) fallbacks: AtomicU64,
    /// One for each code since the last report.
    pub(super) failures: Mutex<Vec<Failure>>,
}

impl RouteStats {
    pub(super) fn lane(&self, lane: usize) -> Arc<Lane> {
        self.lanes.get(lane, || Lane { route: self.name.clone(), ..Lane::default() }).clone()
    }

    pub(super) fn totals(&self) -> Totals {
        self.lanes.iter().map(|lane| &lane.tally).collect()
    }

    pub(super) fn errors(&self, kind: ErrorKind) -> u64 {
        self.lanes.iter().map(|lane| lane.by_error[kind as usize].load(Relaxed)).sum()
    }

    pub(super) fn fallbacks(&self) -> u64 {
        self.lanes.iter().map(|lane| lane.fallbacks.load(Relaxed)).sum()
    }
}

impl Lane {
    pub(super) fn note_failure(&self, code: &str, example: impl FnOnce() -> Failure) {
        let mut failures = self.failures.lock();
        match failures.iter_mut().find(|failure| failure.code == code) {
            Some(failure) => failure.count = failure.count.saturating_add(1),
            None => failures.push(Failure {
                route: self.route.to_string(),
                code: code.into(),
                count: 1,
                ..example()
            }),
        }
    }
}
