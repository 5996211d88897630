//! The routes: forced breakers, pins, the split, the timeout and retries (gRFCs A28, A31 and A44).

use std::{cmp::Reverse, collections::BTreeSet, time::Duration};

use envoy_types::pb::envoy::config::route::v3::{
    HeaderMatcher, RetryPolicy, Route, RouteAction, RouteConfiguration, RouteMatch, VirtualHost,
    WeightedCluster,
    header_matcher::HeaderMatchSpecifier,
    retry_policy::RetryBackOff,
    route::Action,
    route_action::{ClusterSpecifier, MaxStreamDuration},
    route_match::PathSpecifier,
    weighted_cluster::ClusterWeight,
};
use tonic::Code;
use weft_client::call::Retries;
use weft_proto::discovery::ForcedState;
use weft_resilience::Wait;

use super::{duration, in_any_case, number};
use crate::xds::{
    client::Quirks,
    names::{ClusterName, Mode},
    snapshot::{MAX_RETRIED_METHODS, MAX_VERSIONS, Service},
};

/// Clients make no more, whatever they are told.
const MAX_ATTEMPTS: u32 = 5;
/// Clients reject a wait of zero.
const SHORTEST_WAIT: Duration = Duration::from_millis(1);
const UNDER_A_SECOND: Duration = Duration::from_millis(999);
/// Some clients add weights up in 32 bits with a sign.
const MAX_TOTAL_WEIGHT: u64 = 1 << 30;

pub(in crate::xds) fn routes(service: &Service, quirks: Quirks) -> RouteConfiguration {
    let mut routes: Vec<_> = forced_open(service).collect();
    let max_stream_duration = service
        .policy
        .timeout
        .filter(|_| !quirks.times_out_early)
        .map(|timeout| MaxStreamDuration { max_stream_duration: duration(timeout), ..Default::default() });
    let methods = methods(service, quirks.misreads_whole_seconds);
    for (pin, clusters) in pins(service).into_iter().chain([(None, split(service))]) {
        routes.extend(methods.iter().map(|(method, retry_policy)| {
            let action = RouteAction {
                cluster_specifier: Some(clusters.clone()),
                max_stream_duration,
                retry_policy: retry_policy.clone(),
                ..Default::default()
            };
            route(method, pin.clone(), action)
        }));
    }
    let name = service.name.to_string();
    let host =
        VirtualHost { name: name.clone(), domains: vec!["*".to_owned()], routes, ..Default::default() };
    RouteConfiguration { name, virtual_hosts: vec![host], ..Default::default() }
}

/// An empty method means all.
fn route(method: &str, header: Option<HeaderMatcher>, action: RouteAction) -> Route {
    let path = match method {
        "" => PathSpecifier::Prefix(String::new()),
        path => PathSpecifier::Path(path.to_owned()),
    };
    Route {
        r#match: Some(RouteMatch {
            path_specifier: Some(path),
            headers: Vec::from_iter(header),
            ..Default::default()
        }),
        action: Some(Action::Route(action)),
        ..Default::default()
    }
}

fn forced_open(service: &Service) -> impl Iterator<Item = Route> {
    let refusing = ClusterName { service: service.name.clone(), mode: Mode::Open, version: None };
    let of_grpc =
        service.forced_to(ForcedState::Open).filter(|method| method.is_empty() || method.starts_with('/'));
    of_grpc.map(move |method| route_to(method, &refusing.to_string()))
}

pub(in crate::xds) fn route_to(method: &str, cluster: &str) -> Route {
    let cluster_specifier = Some(ClusterSpecifier::Cluster(cluster.to_owned()));
    route(method, None, RouteAction { cluster_specifier, ..Default::default() })
}

pub(in crate::xds) fn clusters_in(routes: &RouteConfiguration) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for route in routes.virtual_hosts.iter().flat_map(|host| &host.routes) {
        let Some(Action::Route(action)) = &route.action else { continue };
        match &action.cluster_specifier {
            Some(ClusterSpecifier::Cluster(name)) => names.extend([name.clone()]),
            Some(ClusterSpecifier::WeightedClusters(arms)) => {
                names.extend(arms.clusters.iter().map(|arm| arm.name.clone()))
            }
            _ => {}
        }
    }
    names
}

fn cluster_of(service: &Service, version: Option<&str>) -> String {
    let mode = if service.tls.is_some() { Mode::Tls } else { Mode::Cleartext };
    ClusterName { service: service.name.clone(), mode, version: version.map(str::to_owned) }.to_string()
}

fn pins(service: &Service) -> Vec<(Option<HeaderMatcher>, ClusterSpecifier)> {
    let Some(header) = &service.policy.pin_header else { return Vec::new() };
    let versions = service.versions().into_iter().filter(|version| !version.is_empty());
    let pins = versions.take(MAX_VERSIONS).map(|version| {
        let matcher = HeaderMatcher {
            name: header.to_string(),
            header_match_specifier: Some(HeaderMatchSpecifier::StringMatch(in_any_case(version))),
            ..Default::default()
        };
        (Some(matcher), ClusterSpecifier::Cluster(cluster_of(service, Some(version))))
    });
    pins.collect()
}

/// Clients draw a cluster whatever its health, so a version without an instance is left out, unless all are.
fn split(service: &Service) -> ClusterSpecifier {
    let present = service.versions();
    let mut arms: Vec<_> = service.policy.split.iter().filter(|(_, weight)| **weight > 0).collect();
    if arms.is_empty() {
        return ClusterSpecifier::Cluster(cluster_of(service, None));
    }
    if arms.iter().any(|(version, _)| present.contains(version.as_str())) {
        arms.retain(|(version, _)| present.contains(version.as_str()));
    }
    arms.sort_by_key(|(_, weight)| Reverse(**weight));
    arms.truncate(MAX_VERSIONS);
    let total: u64 = arms.iter().map(|(_, weight)| u64::from(**weight)).sum();
    let divisor = total.div_ceil(MAX_TOTAL_WEIGHT) as u32;
    let clusters = arms.into_iter().map(|(version, weight)| ClusterWeight {
        name: cluster_of(service, Some(version)),
        weight: number(weight.div_ceil(divisor)),
        ..Default::default()
    });
    ClusterSpecifier::WeightedClusters(WeightedCluster { clusters: clusters.collect(), ..Default::default() })
}

/// Clients know nothing of idempotence, so each method that may be retried gets a route of its own.
fn methods(service: &Service, has_short_waits: bool) -> Vec<(&str, Option<RetryPolicy>)> {
    match retry_policy(&service.policy.retry, has_short_waits) {
        Some(retry) if !service.policy.retry.is_all_idempotent => {
            let retried = service.idempotent.iter().take(MAX_RETRIED_METHODS);
            retried.map(|path| (path.as_str(), Some(retry.clone()))).chain([("", None)]).collect()
        }
        for_all => vec![("", for_all)],
    }
}

fn retry_policy(retry: &Retries, has_short_waits: bool) -> Option<RetryPolicy> {
    let codes = retry.codes.iter().filter_map(|code| match code {
        Code::Cancelled => Some("cancelled"),
        Code::DeadlineExceeded => Some("deadline-exceeded"),
        Code::Internal => Some("internal"),
        Code::ResourceExhausted => Some("resource-exhausted"),
        Code::Unavailable => Some("unavailable"),
        _ => None,
    });
    let (codes, retries) =
        (codes.collect::<Vec<_>>(), retry.config.attempts.min(MAX_ATTEMPTS).saturating_sub(1));
    // Clients always double the wait. It starts and ends where the policy's does.
    let (first, last) = match retry.config.wait {
        Wait::Random(least, most) => (least, most),
        wait => (wait.after(1), wait.after(retries)),
    };
    let longest = retry.config.max_wait.min(if has_short_waits { UNDER_A_SECOND } else { Duration::MAX });
    let [base_interval, max_interval] =
        [first, last].map(|wait| duration(wait.min(longest).max(SHORTEST_WAIT)));
    (retries > 0 && !codes.is_empty()).then(|| RetryPolicy {
        // Node's client does not trim spaces.
        retry_on: codes.join(","),
        num_retries: number(retries),
        retry_back_off: Some(RetryBackOff { base_interval, max_interval }),
        ..Default::default()
    })
}
