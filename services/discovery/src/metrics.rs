//! The registry's metrics.

use std::{fmt, sync::Arc};

use prometheus_client::{
    collector::Collector,
    encoding::DescriptorEncoder,
    metrics::{MetricType, counter::Counter, gauge::Gauge},
    registry::Registry,
};
use weft_proto::discovery::InstanceStatus;
use weft_store::Ledger;

use crate::record::{self, Record};

struct Instances(Arc<Ledger<Record>>);

/// Gives the counter of leases that ran out, and the gauge of instances under check.
pub(crate) fn register(registry: &mut Registry, ledger: Arc<Ledger<Record>>) -> (Counter, Gauge) {
    let (registry, expired) = (registry.sub_registry_with_prefix("discovery"), Counter::default());
    registry.register(
        "expired_leases",
        "Instances that this replica removed for want of a renewal",
        expired.clone(),
    );
    let checked = Gauge::default();
    registry.register("checked_instances", "Instances whose health this replica checks", checked.clone());
    registry.register_collector(Box::new(Instances(ledger)));
    (expired, checked)
}

impl Collector for Instances {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let statuses: Vec<_> = record::entries(&self.0.read()).map(|entry| entry.instance.status()).collect();
        let mut family =
            encoder.encode_descriptor("instances", "Registered instances.", None, MetricType::Gauge)?;
        for (status, label) in [
            (InstanceStatus::Starting, "starting"),
            (InstanceStatus::Serving, "serving"),
            (InstanceStatus::Unhealthy, "unhealthy"),
            (InstanceStatus::OutOfService, "out_of_service"),
        ] {
            let count = statuses.iter().filter(|&&own| own == status).count() as i64;
            family.encode_family(&[("status", label)])?.encode_gauge(&count)?;
        }
        Ok(())
    }
}

impl fmt::Debug for Instances {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Instances")
    }
}
