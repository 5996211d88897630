//! The queue's metrics. Callers name the topics, so those are no labels.

use prometheus_client::{
    metrics::{counter::Counter, family::Family, histogram::Histogram},
    registry::Registry,
};

use crate::storage::Micros;

const LATENESS_BUCKETS: [f64; 10] = [0.001, 0.002, 0.005, 0.01, 0.05, 0.25, 1.0, 10.0, 60.0, 600.0];

pub(crate) struct Metrics {
    pub(crate) pushed: Counter,
    delivered: Counter,
    pub(crate) finished: Counter,
    pub(crate) failed: Counter,
    pub(crate) died: Counter,
    lateness: Histogram,
}

impl Metrics {
    pub(crate) fn new(registry: &mut Registry) -> Self {
        let (registry, events) =
            (registry.sub_registry_with_prefix("queue"), Family::<_, Counter>::default());
        let lateness = Histogram::new(LATENESS_BUCKETS);
        registry.register("jobs", "What has happened to jobs", events.clone());
        registry.register("lateness_seconds", "From a job's due time to its delivery", lateness.clone());
        let [pushed, delivered, finished, failed, died] =
            ["pushed", "delivered", "finished", "failed", "died"]
                .map(|event| events.get_or_create_owned(&[("event", event)]));
        Self { pushed, delivered, finished, failed, died, lateness }
    }

    pub(crate) fn delivered(&self, lateness: impl ExactSizeIterator<Item = Micros>) {
        self.delivered.inc_by(lateness.len() as u64);
        lateness.for_each(|late| self.lateness.observe(late as f64 / 1e6));
    }
}
