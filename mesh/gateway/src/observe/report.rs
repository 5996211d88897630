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

/// By where the counts are in memory. Holding them keeps that place from being used again.
type Readings = HashMap<usize, (Arc<dyn Send + Sync>, Count)>;

pub(crate) struct Reporter {
    metrics: Arc<Metrics>,
    table: Arc<ArcSwap<Table>>,
    readings: Readings,
    /// The table that was last looked at, and the hash of its routes.
    routes: (Weak<Table>, u64),
}

impl Reporter {
    pub(crate) fn new(metrics: Arc<Metrics>, table: Arc<ArcSwap<Table>>) -> Self {
        Self { metrics, table, readings: Readings::new(), routes: Default::default() }
    }

    pub(crate) fn report(&mut self, wants_routes: bool) -> Report {
        let (mut counts, mut failures, mut total) = (Vec::new(), Vec::new(), Count::default());
        let earlier = std::mem::take(&mut self.readings);
        let mut news = |source: Arc<dyn Send + Sync>, reading: Count| {
            let place = Arc::as_ptr(&source).addr();
            let mut count = reading.clone();
            earlier.get(&place).iter().for_each(|(_, before)| count.combine(before, u32::wrapping_sub));
            self.readings.insert(place, (source, reading));
            Some(count).filter(|count| count.total() > 0 || count.errors > 0 || count.fallbacks > 0)
        };
        for stats in self.metrics.used_routes() {
            let reading = Count {
                over_quota: stats.errors(ErrorKind::OverQuota) as u32,
                breaker_open: stats.errors(ErrorKind::BreakerOpen) as u32,
                out_of_capacity: stats.errors(ErrorKind::OutOfCapacity) as u32,
                fallbacks: stats.fallbacks() as u32,
                ..reading(&stats.totals())
            };
            stats.lanes.iter().for_each(|lane| failures.append(&mut lane.failures.lock()));
            if let Some(count) = news(stats.clone(), reading) {
                total.combine(&count, u32::saturating_add);
                counts.push(Count { kind: TrafficKind::Route.into(), name: stats.name.to_string(), ..count });
            }
        }
        for meter in self.metrics.calls.meters() {
            if let Some(count) = news(meter.clone(), reading(&meter.lanes.iter().collect())) {
                let (name, version) = (meter.service.to_string(), meter.version.clone());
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
