//! The metrics of xDS.

use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

type ByType = Family<[(&'static str, &'static str); 1], Counter>;

#[derive(Clone, Default)]
pub(super) struct Metrics {
    pub(super) streams: Gauge,
    pub(super) services: Gauge,
    pub(super) responses: ByType,
    pub(super) rejections: ByType,
}

impl Metrics {
    pub(super) fn register(registry: &mut Registry) -> Self {
        let (registry, own) = (registry.sub_registry_with_prefix("xds"), Self::default());
        registry.register("streams", "Open streams of xDS clients", own.streams.clone());
        registry.register("services", "Services that xDS clients subscribe to", own.services.clone());
        registry.register("responses", "Updates sent to xDS clients", own.responses.clone());
        registry.register("rejections", "Updates that an xDS client rejected", own.rejections.clone());
        own
    }
}
