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
use weft_client::call::Ending;
use weft_proto::{Error, ErrorKind};
use weft_resilience::quota::Sharing;
use weft_wire::grpc::CODE_NAMES;

use crate::{fallback::FellBack, quota::Limiter};

/// The upper bounds of the histogram's buckets, in microseconds. One more bucket takes the rest.
const BOUNDS: [u64; 15] = [
    250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000, 2_500_000,
    5_000_000, 10_000_000,
];

/// Labels are routes' names and status codes, so no caller can add one.
pub(crate) struct Metrics {
    lanes: usize,
    limiter: Arc<Limiter>,
    routes: Mutex<BTreeMap<String, Weak<RouteStats>>>,
}

#[derive(Debug)]
pub(crate) struct RouteStats(Box<[OnceLock<Arc<Counts>>]>);

#[derive(Debug, Default)]
struct Counts {
    by_code: [AtomicU64; CODE_NAMES.len()],
    by_time: [AtomicU64; BOUNDS.len() + 1],
    micros: AtomicU64,
    by_error: [AtomicU64; ErrorKind::ALL.len()],
    fallbacks: AtomicU64,
}

/// A call that has not ended. It counts as cancelled if it is dropped.
pub(crate) struct Observation {
    counts: Arc<Counts>,
    started: Instant,
    ending: Option<Ending>,
}

impl Metrics {
    pub(crate) fn new(lanes: usize, limiter: Arc<Limiter>, registry: &mut Registry) -> Arc<Self> {
        let metrics = Arc::new(Self { lanes, limiter, routes: Mutex::default() });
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
        Self { counts: stats.0[lane].get_or_init(Arc::default).clone(), started, ending: None }
    }

    /// Counts what a reply's extensions say about it.
    pub(crate) fn note(&self, extensions: &http::Extensions) {
        if let Some(error) = extensions.get::<Error>() {
            self.counts.by_error[error.kind as usize].fetch_add(1, Relaxed);
        } else if extensions.get::<FellBack>().is_some() {
            self.counts.fallbacks.fetch_add(1, Relaxed);
        }
    }

    pub(crate) fn end(mut self, ending: Ending) {
        self.ending = Some(ending);
    }
}

impl Drop for Observation {
    fn drop(&mut self) {
        let (code, ended) =
            self.ending.map_or_else(|| (Code::Cancelled, Instant::now()), |ending| (ending.code, ending.at));
        let micros = (ended - self.started).as_micros() as u64;
        self.counts.by_code[code as usize].fetch_add(1, Relaxed);
        self.counts.by_time[BOUNDS.partition_point(|&bound| bound < micros)].fetch_add(1, Relaxed);
        self.counts.micros.fetch_add(micros, Relaxed);
    }
}

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Metrics")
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

        let mut errors = encoder.encode_descriptor(
            "errors",
            "Calls answered with an error of Weft's own.",
            None,
            MetricType::Counter,
        )?;
        for ((route, stats), kind) in
            routes.iter().flat_map(|route| ErrorKind::ALL.iter().map(move |kind| (route, kind)))
        {
            if let count @ 1.. = stats.sum(|counts| &counts.by_error[*kind as usize]) {
                errors
                    .encode_family(&[("route", &**route), ("code", kind.code())])?
                    .encode_counter::<NoLabelSet, _, u64>(&count, None)?;
            }
        }

        let mut fallbacks = encoder.encode_descriptor(
            "fallbacks",
            "Calls answered by a fallback.",
            None,
            MetricType::Counter,
        )?;
        for (route, stats) in &routes {
            if let count @ 1.. = stats.sum(|counts| &counts.fallbacks) {
                fallbacks
                    .encode_family(&[("route", &**route)])?
                    .encode_counter::<NoLabelSet, _, u64>(&count, None)?;
            }
        }

        let replicas = if let Sharing::Through(count) = self.limiter.sharing() { count.into() } else { 0 };
        for (name, help, value) in [
            ("quota_keys", "Keys whose counts are in memory.", self.limiter.counters.keys() as i64),
            ("quota_replicas", "Gateways that share quotas through Redis, or 0 without it.", replicas),
        ] {
            encoder.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&value)?;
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
