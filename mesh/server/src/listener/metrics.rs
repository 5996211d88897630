//! The metrics of one listener.

use std::{
    fmt,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use prometheus_client::{
    collector::Collector,
    encoding::DescriptorEncoder,
    metrics::{MetricType, counter::Counter, family::Family},
    registry::Registry,
};
use weft_wire::Accounts;

use super::admission::Admission;

pub(super) struct Metrics(Family<[(&'static str, &'static str); 1], Counter>);

struct Gauges(Arc<Admission>, Arc<Accounts>);

impl Metrics {
    pub(super) fn new(registry: &mut Registry, admission: Arc<Admission>, accounts: Arc<Accounts>) -> Self {
        let refusals = Family::default();
        registry.register("over_limit", "Connections and calls turned away, by limit", refusals.clone());
        registry.register_collector(Box::new(Gauges(admission, accounts)));
        Self(refusals)
    }

    /// `limit` is a key of the settings' `limits`.
    pub(super) fn refused(&self, limit: &'static str) {
        self.0.get_or_create(&[("limit", limit)]).inc();
    }
}

impl Collector for Gauges {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for (name, help, value) in [
            ("connections", "Open connections.", i64::from(self.0.all.connections.load(Relaxed))),
            ("calls_in_flight", "Calls that have not ended.", i64::from(self.0.all.calls.load(Relaxed))),
            ("buffered_bytes", "Bytes that wait for a slow peer.", self.1.total() as i64),
        ] {
            encoder.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&value)?;
        }
        Ok(())
    }
}

impl fmt::Debug for Gauges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Gauges")
    }
}
