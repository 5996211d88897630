//! Counts and times calls by route. Each worker counts for itself, and a scrape adds them up.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{
        Arc, OnceLock, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, NoLabelSet},
    metrics::MetricType,
    registry::{Registry, Unit},
};
use tokio::time::Instant;
use tonic::Code;
use weft_wire::grpc::CODE_NAMES;

/// The upper bounds of the histogram's buckets, in microseconds. One more bucket takes the rest.
const BOUNDS: [u64; 15] = [
    250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000, 2_500_000,
    5_000_000, 10_000_000,
];

/// Labels are routes' names and status codes, so no caller can add one.
#[derive(Debug)]
pub(crate) struct Metrics {
    lanes: usize,
    routes: Mutex<BTreeMap<String, Weak<RouteStats>>>,
}

#[derive(Debug)]
pub(crate) struct RouteStats(Box<[OnceLock<Arc<Counts>>]>);

#[derive(Debug, Default)]
struct Counts {
    by_code: [AtomicU64; CODE_NAMES.len()],
    by_time: [AtomicU64; BOUNDS.len() + 1],
    micros: AtomicU64,
}

/// A call that has not ended. It counts as cancelled if it is dropped.
pub(crate) struct Observation {
    counts: Arc<Counts>,
    started: Instant,
    code: Code,
}

impl Metrics {
    pub(crate) fn new(lanes: usize, registry: &mut Registry) -> Arc<Self> {
        let metrics = Arc::new(Self { lanes, routes: Mutex::default() });
        registry.register_collector(Box::new(metrics.clone()));
        metrics
    }

    /// The counts of the route with this name, which last for as long as anyone holds them.
    pub(crate) fn route(&self, name: &str) -> Arc<RouteStats> {
        let mut routes = self.routes.lock();
        routes.get(name).and_then(Weak::upgrade).unwrap_or_else(|| {
            let stats = Arc::new(RouteStats((0..self.lanes).map(|_| OnceLock::new()).collect()));
            routes.insert(name.to_owned(), Arc::downgrade(&stats));
            stats
        })
    }

    pub(crate) fn forget_old_routes(&self) {
        self.routes.lock().retain(|_, stats| stats.strong_count() > 0);
    }
}

impl RouteStats {
    fn sum(&self, counter: impl Fn(&Counts) -> &AtomicU64) -> u64 {
        self.0.iter().filter_map(OnceLock::get).map(|counts| counter(counts).load(Relaxed)).sum()
    }
}

impl Observation {
    pub(crate) fn begin(stats: &RouteStats, lane: usize, started: Instant) -> Self {
        Self { counts: stats.0[lane].get_or_init(Arc::default).clone(), started, code: Code::Cancelled }
    }

    pub(crate) fn end(mut self, code: Code) {
        self.code = code;
    }
}

impl Drop for Observation {
    fn drop(&mut self) {
        let micros = self.started.elapsed().as_micros() as u64;
        self.counts.by_code[self.code as usize].fetch_add(1, Relaxed);
        self.counts.by_time[BOUNDS.partition_point(|&bound| bound < micros)].fetch_add(1, Relaxed);
        self.counts.micros.fetch_add(micros, Relaxed);
    }
}

impl Collector for Metrics {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let routes =
            self.routes.lock().clone().into_iter().filter_map(|(name, stats)| Some((name, stats.upgrade()?)));
        let routes: Vec<_> =
            routes.filter(|(_, stats)| stats.0.iter().any(|lane| lane.get().is_some())).collect();

        let mut calls = encoder.encode_descriptor(
            "calls",
            "Calls that ended, by route and status.",
            None,
            MetricType::Counter,
        )?;
        for (route, stats) in &routes {
            for (index, code) in CODE_NAMES.into_iter().enumerate() {
                if let count @ 1.. = stats.sum(|counts| &counts.by_code[index]) {
                    calls
                        .encode_family(&[("route", &**route), ("code", code)])?
                        .encode_counter::<NoLabelSet, _, u64>(&count, None)?;
                }
            }
        }

        let help = "The time from a call's arrival to the end of its reply.";
        let mut times =
            encoder.encode_descriptor("call_duration", help, Some(&Unit::Seconds), MetricType::Histogram)?;
        for (route, stats) in &routes {
            let bounds = BOUNDS.iter().map(|&micros| micros as f64 / 1e6).chain([f64::MAX]);
            let buckets: Vec<_> = bounds
                .enumerate()
                .map(|(index, bound)| (bound, stats.sum(|counts| &counts.by_time[index])))
                .collect();
            let (sum, count) = (
                stats.sum(|counts| &counts.micros) as f64 / 1e6,
                buckets.iter().map(|(_, count)| count).sum(),
            );
            times
                .encode_family(&[("route", &**route)])?
                .encode_histogram::<NoLabelSet>(sum, count, &buckets, None)?;
        }
        Ok(())
    }
}
