//! What the gateway has seen since its last report.

use std::{
    cmp::Reverse,
    collections::HashMap,
    hash::BuildHasher,
    sync::{Arc, Weak},
};

use arc_swap::ArcSwap;
use weft_client::call::Totals;
use weft_proto::{
    ErrorKind,
    admin::{Count, MAX_COUNTS, MAX_INCIDENTS, MAX_ROUTES, Report, RouteList, TrafficKind},
};
use weft_resilience::Bulkhead;

use super::Metrics;
use crate::routing::Table;

/// Where a route's or a version's counts are.
type Source = dyn Send + Sync;

/// What the sources said at one report.
#[derive(Default)]
struct Readings {
    /// By the source's place in memory, which the weak pointer keeps from being used again.
    counts: HashMap<usize, (Weak<Source>, Count)>,
    /// Those that were still in use, so that the last calls of one that goes reach the next report.
    in_use: Vec<Arc<Source>>,
}

impl Readings {
    /// Notes a reading, and gives what it adds to the earlier one, if anything.
    fn add(&mut self, source: Arc<Source>, reading: Count, earlier: &Self) -> Option<Count> {
        let (place, mut news) = (Arc::as_ptr(&source).addr(), reading.clone());
        if let Some((_, before)) = earlier.counts.get(&place) {
            news.combine(before, u32::wrapping_sub);
        }
        self.counts.insert(place, (Arc::downgrade(&source), reading));
        if Arc::strong_count(&source) > 1 {
            self.in_use.push(source);
        }
        (news.total() > 0 || news.errors > 0 || news.fallbacks > 0).then_some(news)
    }
}

pub(crate) struct Reporter {
    metrics: Arc<Metrics>,
    table: Arc<ArcSwap<Table>>,
    readings: Readings,
    /// The table that was last looked at, and the hash of its routes.
    routes: (Weak<Table>, u64),
}

impl Reporter {
    pub(crate) fn new(metrics: Arc<Metrics>, table: Arc<ArcSwap<Table>>) -> Self {
        Self { metrics, table, readings: Readings::default(), routes: Default::default() }
    }

    pub(crate) fn report(&mut self, wants_routes: bool) -> Report {
        let (mut counts, mut failures, mut total) = (Vec::new(), Vec::new(), Count::default());
        let (routes, meters) = (self.metrics.used_routes(), self.metrics.calls.meters());
        let mut earlier = std::mem::take(&mut self.readings);
        // Or each would look as if it were still in use.
        earlier.in_use.clear();
        for stats in routes {
            let reading = Count {
                over_quota: stats.errors(ErrorKind::OverQuota) as u32,
                breaker_open: stats.errors(ErrorKind::BreakerOpen) as u32,
                out_of_capacity: stats.errors(ErrorKind::OutOfCapacity) as u32,
                fallbacks: stats.fallbacks() as u32,
                ..reading(&stats.totals())
            };
            stats.lanes.iter().for_each(|lane| failures.append(&mut lane.failures.lock()));
            let name = stats.name.to_string();
            if let Some(count) = self.readings.add(stats, reading, &earlier) {
                total.combine(&count, u32::saturating_add);
                counts.push(Count { kind: TrafficKind::Route.into(), name, ..count });
            }
        }
        for meter in meters {
            let (name, version) = (meter.service.to_string(), meter.version.clone());
            let reading = reading(&meter.lanes.iter().collect());
            if let Some(count) = self.readings.add(meter, reading, &earlier) {
                counts.push(Count { kind: TrafficKind::Service.into(), name, version, ..count });
            }
        }
        let mut guards = self.metrics.calls.guards(Bulkhead::take_peak);
        counts.sort_by_key(|count| Reverse((count.errors, count.total())));
        guards.sort_by_key(|guard| !guard.is_troubled());
        failures.sort_by_key(|failure| Reverse(failure.count));
        counts.truncate(MAX_COUNTS);
        guards.truncate(MAX_COUNTS);
        failures.truncate(MAX_INCIDENTS);
        Report {
            counts,
            total: Some(total),
            guards,
            failures,
            routes: self.routes(wants_routes),
            ..Report::default()
        }
    }

    fn routes(&mut self, are_wanted: bool) -> Option<RouteList> {
        let table = self.table.load_full();
        if !are_wanted && std::ptr::eq(self.routes.0.as_ptr(), &*table) {
            return None;
        }
        let routes = Vec::from_iter(
            table.to_users.iter().map(|route| &route.summary).chain(table.summaries()).take(MAX_ROUTES),
        );
        let hash = foldhash::quality::FixedState::default().hash_one(&routes);
        let has_changed = std::mem::replace(&mut self.routes, (Arc::downgrade(&table), hash)).1 != hash;
        (are_wanted || has_changed).then(|| RouteList { routes: routes.into_iter().cloned().collect() })
    }
}

/// The numbers wrap around, which the difference of two readings does not mind.
fn reading(totals: &Totals) -> Count {
    Count {
        calls: totals.by_time.map(|count| count as u32).into(),
        errors: totals.failed as u32,
        ..Count::default()
    }
}
