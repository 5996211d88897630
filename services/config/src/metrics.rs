//! The config service's gauges.

use std::{fmt, sync::Arc};

use prometheus_client::{collector::Collector, encoding::DescriptorEncoder, metrics::MetricType};

use crate::{catalog::Catalog, watch::Roster};

pub(crate) struct Gauges {
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) roster: Arc<Roster>,
}

impl Collector for Gauges {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let mut watchers = encoder.encode_descriptor("watchers", "Open watches.", None, MetricType::Gauge)?;
        watchers.encode_gauge(&(self.roster.count() as i64))?;
        let reports: Vec<_> = self.catalog.reports().collect();
        let mut family = encoder.encode_descriptor(
            "source_up",
            "Whether the last read of a source worked.",
            None,
            MetricType::Gauge,
        )?;
        for (status, _) in &reports {
            family
                .encode_family(&[("source", &*status.name)])?
                .encode_gauge(&i64::from(status.problem.is_empty()))?;
        }
        let mut family = encoder.encode_descriptor(
            "broken_files",
            "Config files that cannot be read.",
            None,
            MetricType::Gauge,
        )?;
        for (status, broken) in &reports {
            family.encode_family(&[("source", &*status.name)])?.encode_gauge(&(broken.len() as i64))?;
        }
        Ok(())
    }
}

impl fmt::Debug for Gauges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Gauges")
    }
}
