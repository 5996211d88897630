//! Counts and times calls. Each worker thread counts for itself, and a reader adds them up.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use tonic::Code;
use weft_proto::admin::TIME_BOUNDS;
use weft_wire::grpc::CODE_NAMES;

/// One value for each worker thread, made when that first needs it.
#[derive(Debug)]
pub struct PerLane<T>(Box<[OnceLock<Arc<T>>]>);

/// The attempts at one version of a service.
#[derive(Debug)]
pub struct Meter {
    /// The service, or a route with fixed addresses.
    pub service: Arc<str>,
    /// As its instances registered it.
    pub version: String,
    /// The counts.
    pub lanes: PerLane<Tally>,
}

/// Calls that have ended.
#[derive(Debug, Default)]
pub struct Tally {
    by_code: [AtomicU64; CODE_NAMES.len()],
    by_time: [AtomicU64; TIME_BOUNDS.len() + 1],
    micros: AtomicU64,
    failed: AtomicU64,
}

/// The sum of some tallies at one moment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Totals {
    /// By gRPC status.
    pub by_code: [u64; CODE_NAMES.len()],
    /// By the bucket of `TIME_BOUNDS`, and one more for the rest.
    pub by_time: [u64; TIME_BOUNDS.len() + 1],
    /// Their times together.
    pub micros: u64,
    /// Those that count as errors.
    pub failed: u64,
}

impl<T> PerLane<T> {
    /// For this many threads.
    pub fn new(lanes: usize) -> Self {
        Self((0..lanes).map(|_| OnceLock::new()).collect())
    }

    /// One thread's value.
    pub fn get(&self, lane: usize, make: impl FnOnce() -> T) -> &Arc<T> {
        self.0[lane].get_or_init(|| Arc::new(make()))
    }

    /// The values that have been made.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().filter_map(|lane| Some(&**lane.get()?))
    }

    /// Whether any has.
    pub fn is_used(&self) -> bool {
        self.iter().next().is_some()
    }
}

impl Tally {
    /// Counts one.
    pub fn count(&self, code: Code, time: Duration, has_failed: bool) {
        let micros = time.as_micros() as u64;
        self.by_code[code as usize].fetch_add(1, Relaxed);
        self.by_time[TIME_BOUNDS.partition_point(|&bound| bound < micros)].fetch_add(1, Relaxed);
        self.micros.fetch_add(micros, Relaxed);
        if has_failed {
            self.failed.fetch_add(1, Relaxed);
        }
    }
}

impl<'a> FromIterator<&'a Tally> for Totals {
    fn from_iter<I: IntoIterator<Item = &'a Tally>>(tallies: I) -> Self {
        let add = |sums: &mut [u64], counts: &[AtomicU64]| {
            sums.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count.load(Relaxed));
        };
        let mut totals = Self::default();
        for tally in tallies {
            totals.failed += tally.failed.load(Relaxed);
            totals.micros += tally.micros.load(Relaxed);
            add(&mut totals.by_code, &tally.by_code);
            add(&mut totals.by_time, &tally.by_time);
        }
        totals
    }
}
