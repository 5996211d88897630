//! The gateway's metrics. Labels come from the settings, the registry and the table of codes, so no caller can add one.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, NoLabelSet},
    metrics::MetricType,
    registry::{Registry, Unit},
};
use weft_client::{
    call::{PerLane, Totals},
    transport::Transport,
};
use weft_proto::{
    ErrorKind,
    admin::{TIME_BOUNDS, guard::Kind},
};
use weft_resilience::quota::Sharing;
use weft_wire::grpc::CODE_NAMES;

use super::RouteStats;
use crate::quota::Limiter;

pub(crate) struct Metrics {
    lanes: usize,
    limiter: Arc<Limiter>,
    pub(super) calls: Arc<Transport>,
    routes: Mutex<BTreeMap<Arc<str>, Weak<RouteStats>>>,
}

type Labels = Vec<(&'static str, String)>;

impl Metrics {
    pub(crate) fn new(
        lanes: usize,
        limiter: Arc<Limiter>,
        calls: Arc<Transport>,
        registry: &mut Registry,
    ) -> Arc<Self> {
        let metrics = Arc::new(Self { lanes, limiter, calls, routes: Mutex::default() });
        registry.register_collector(Box::new(metrics.clone()));
        metrics
    }

    /// The counts of the route with this name, which last for as long as anyone holds them.
    pub(crate) fn route(&self, name: &str) -> Arc<RouteStats> {
        let mut routes = self.routes.lock();
        routes.get(name).and_then(Weak::upgrade).unwrap_or_else(|| {
            let stats = Arc::new(RouteStats { name: name.into(), lanes: PerLane::new(self.lanes) });
            routes.insert(stats.name.clone(), Arc::downgrade(&stats));
            stats
        })
    }

    pub(crate) fn forget_old_routes(&self) {
        self.routes.lock().retain(|_, stats| stats.strong_count() > 0);
    }

    /// Those that have had a call.
    pub(super) fn used_routes(&self) -> Vec<Arc<RouteStats>> {
        self.routes.lock().values().filter_map(Weak::upgrade).filter(|stats| stats.lanes.is_used()).collect()
    }

    fn encode_routes(&self, out: &mut DescriptorEncoder<'_>) -> fmt::Result {
        let routes = self.used_routes();
        let label = |stats: &RouteStats| labels([("route", &stats.name)]);
        let totals = Vec::from_iter(routes.iter().map(|stats| (label(stats), stats.totals())));
        counters(out, "calls", "Calls that ended, by route and status.", by_code(&totals))?;
        let help = "Calls that were refused, timed out or failed, other than by their caller's fault.";
        counters(out, "failed_calls", help, failed(&totals))?;
        let errors = routes.iter().flat_map(|stats| {
            let counts =
                ErrorKind::ALL.iter().map(|kind| (kind, stats.errors(*kind))).filter(|(_, count)| *count > 0);
            counts.map(|(kind, count)| (labels([("route", &stats.name), ("code", kind.code())]), count))
        });
        counters(out, "errors", "Calls answered with an error of Weft's own.", errors)?;
        let fallbacks =
            routes.iter().map(|stats| (label(stats), stats.fallbacks())).filter(|(_, count)| *count > 0);
        counters(out, "fallbacks", "Calls answered by a fallback.", fallbacks)?;
        histograms(out, "call_duration", "The time from a call's arrival to the end of its reply.", &totals)
    }

    fn encode_services(&self, out: &mut DescriptorEncoder<'_>) -> fmt::Result {
        let totals = Vec::from_iter(self.calls.meters().iter().map(|meter| {
            (labels([("service", &meter.service), ("version", &meter.version)]), meter.lanes.iter().collect())
        }));
        counters(out, "service_attempts", "Attempts that ended, by version and status.", by_code(&totals))?;
        counters(
            out,
            "service_errors",
            "Attempts that timed out, or failed by the service's fault.",
            failed(&totals),
        )?;
        histograms(
            out,
            "service_attempt_duration",
            "The time of an attempt, to the end of its reply.",
            &totals,
        )
    }

    fn encode_guards(&self, out: &mut DescriptorEncoder<'_>) -> fmt::Result {
        let [mut open, mut in_use, mut capacity, mut queued, mut avoided] =
            [const { BTreeMap::<Labels, i64>::new() }; 5];
        for guard in self.calls.guards(|bulkhead| bulkhead.usage().0) {
            let all =
                labels([("service", &guard.service), ("route", &guard.route), ("version", &guard.version)]);
            let add = |gauge: &mut BTreeMap<_, i64>, labels: usize, value: u32| {
                *gauge.entry(all[..labels].to_vec()).or_default() += i64::from(value);
            };
            match &guard.kind {
                Some(Kind::Breaker(_)) => add(&mut open, 3, guard.is_troubled().into()),
                Some(Kind::Bulkhead(bulkhead)) => {
                    add(&mut in_use, 2, bulkhead.in_use);
                    add(&mut capacity, 2, bulkhead.capacity);
                    add(&mut queued, 2, bulkhead.queued);
                }
                _ => add(&mut avoided, 1, 1),
            }
        }
        for (name, help, values) in [
            ("open_breakers", "Methods whose breaker is not closed.", open),
            ("bulkhead_in_use", "Calls in a bulkhead.", in_use),
            ("bulkhead_capacity", "The calls that a bulkhead has room for.", capacity),
            ("bulkhead_queued", "Calls that wait for a place in a bulkhead.", queued),
            ("avoided_instances", "Instances that are avoided because their calls fail.", avoided),
        ] {
            let mut family = out.encode_descriptor(name, help, None, MetricType::Gauge)?;
            values
                .iter()
                .try_for_each(|(labels, value)| family.encode_family(labels)?.encode_gauge(value))?;
        }
        Ok(())
    }
}

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Metrics")
    }
}

impl Collector for Metrics {
    fn encode(&self, mut out: DescriptorEncoder<'_>) -> fmt::Result {
        self.encode_routes(&mut out)?;
        self.encode_services(&mut out)?;
        self.encode_guards(&mut out)?;
        let replicas = if let Sharing::Through(count) = self.limiter.sharing() { count.into() } else { 0 };
        for (name, help, value) in [
            ("quota_keys", "Keys whose counts are in memory.", self.limiter.counters.keys() as i64),
            ("quota_replicas", "Gateways that share quotas through Redis, or 0 without it.", replicas),
        ] {
            out.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&value)?;
        }
        Ok(())
    }
}

fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.map(|(name, value)| (name, value.to_owned())).into()
}

fn by_code(all: &[(Labels, Totals)]) -> impl Iterator<Item = (Labels, u64)> {
    all.iter().flat_map(|(own, totals)| {
        let counts = CODE_NAMES.into_iter().zip(totals.by_code).filter(|(_, count)| *count > 0);
        counts.map(|(code, count)| ([&own[..], &labels([("code", code)])].concat(), count))
    })
}

fn failed(all: &[(Labels, Totals)]) -> impl Iterator<Item = (Labels, u64)> {
    all.iter().map(|(labels, totals)| (labels.clone(), totals.failed))
}

fn counters(
    out: &mut DescriptorEncoder<'_>,
    name: &str,
    help: &str,
    mut counts: impl Iterator<Item = (Labels, u64)>,
) -> fmt::Result {
    let mut family = out.encode_descriptor(name, help, None, MetricType::Counter)?;
    counts.try_for_each(|(labels, count)| {
        family.encode_family(&labels)?.encode_counter::<NoLabelSet, _, u64>(&count, None)
    })
}

fn histograms(
    out: &mut DescriptorEncoder<'_>,
    name: &str,
    help: &str,
    all: &[(Labels, Totals)],
) -> fmt::Result {
    let mut family = out.encode_descriptor(name, help, Some(&Unit::Seconds), MetricType::Histogram)?;
    for (labels, totals) in all {
        let bounds = TIME_BOUNDS.iter().map(|&micros| micros as f64 / 1e6).chain([f64::MAX]);
        let (buckets, sum) = (Vec::from_iter(bounds.zip(totals.by_time)), totals.micros as f64 / 1e6);
        family.encode_family(labels)?.encode_histogram::<NoLabelSet>(
            sum,
            totals.by_time.iter().sum(),
            &buckets,
            None,
        )?;
    }
    Ok(())
}
