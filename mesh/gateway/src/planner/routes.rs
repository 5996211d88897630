//! Builds routes from the settings.

use std::sync::Arc;

use weft_client::{
    call::{Target, Upstream},
    schema::Schema,
};
use weft_proto::{admin, discovery::ServicePolicy};
use weft_resilience::Split;

use super::{BackendId, Tools};
use crate::{
    fallback::Fallback,
    filters::Filters,
    fixed_reply::FixedReply,
    quota::Quotas,
    routing::{Conditions, Route, Written},
    settings::{QuotaSettings, RouteSettings, Rules},
    user_relay::{self, UserRelay},
};

/// A written route's tie to one of its backends.
pub(super) struct Binding {
    pub(super) backend: BackendId,
    pub(super) upstream: Arc<Upstream>,
    pub(super) route: String,
    pub(super) port: Option<String>,
    /// What the route overrides.
    pub(super) policy: ServicePolicy,
    /// For what neither that nor the service's policy says.
    pub(super) defaults: ServicePolicy,
    pub(super) descriptors: Option<Arc<Schema>>,
}

fn route(
    summary: admin::Route,
    rules: &Rules<'_>,
    strip: &[&str],
    upstreams: Vec<(u32, Arc<Upstream>)>,
    tools: &Tools,
) -> Route {
    Route {
        stats: tools.metrics.route(&summary.name),
        denied_origins: rules.deny_origins.to_vec(),
        gate: tools.verifiers.gate(rules),
        reads_identity: rules.quotas.iter().any(QuotaSettings::reads_identity),
        quotas: Quotas::new(&summary.name, rules.quotas, &tools.limiter),
        filters: Filters::new(rules, strip),
        upstreams: Split(upstreams),
        matched_headers: Vec::new(),
        matches_on_host: false,
        pin_header: None,
        reply: None,
        user_relay: None,
        descriptors: None,
        fallback: None,
        cors: rules.cors.cloned(),
        has_envelope: rules.envelope,
        summary,
    }
}

pub(super) fn learned(grpc_service: &str, service: &str, tools: &Tools) -> Route {
    let summary = admin::Route {
        name: grpc_service.to_owned(),
        matches: format!("/{grpc_service}/*"),
        destination: service.to_owned(),
        learned: true,
        services: vec![service.to_owned()],
    };
    let upstream = Arc::new(Upstream::new(service, Target::default()));
    route(summary, &tools.settings.defaults.rules(), &[], vec![(1, upstream)], tools)
}

/// The user service checks logins itself, and has quotas of its own.
pub(super) fn to_users(tools: &Tools) -> Route {
    let (name, matches) = (user_relay::SERVICE.to_owned(), format!("/{}/*", user_relay::SERVICE));
    let summary =
        admin::Route { name, matches, destination: "the user service".to_owned(), ..Default::default() };
    let Rules { deny_origins, cors, envelope, .. } = tools.settings.defaults.rules();
    let user_relay = Some(UserRelay { control: tools.users.clone(), is_on_loopback: tools.is_on_loopback });
    Route {
        user_relay,
        ..route(summary, &Rules { deny_origins, cors, envelope, ..Rules::default() }, &[], Vec::new(), tools)
    }
}

pub(super) fn written(settings: &RouteSettings, tools: &Tools) -> (Written, Vec<Binding>) {
    let (policy, defaults) = (settings.policy(), tools.settings.defaults.policy());
    let descriptors = settings.descriptors.as_ref().map(|descriptors| descriptors.0.clone());
    let bind = |backend: BackendId, name: &str| Binding {
        backend,
        upstream: Arc::new(Upstream::new(name, Target::default())),
        route: settings.name.clone(),
        port: settings.port.clone(),
        policy: policy.clone(),
        defaults: defaults.clone(),
        descriptors: descriptors.clone(),
    };
    let services = settings
        .to
        .iter()
        .map(|(service, weight)| (*weight, bind(BackendId::Service(service.clone()), service)));
    let fixed = (!settings.addresses.is_empty())
        .then(|| (1, bind(BackendId::Fixed(settings.addresses[..].into()), &settings.name)));
    let (upstreams, mut bindings): (Vec<_>, Vec<_>) =
        services.chain(fixed).map(|(weight, binding)| ((weight, binding.upstream.clone()), binding)).unzip();
    let backends =
        bindings.iter().map(|binding| binding.backend.clone()).filter(|_| !settings.strip_prefix).collect();

    let fallback = settings.fallback.as_ref().and_then(|fallback| {
        let Some(service) = &fallback.to else {
            return fallback.reply.as_ref().map(|reply| Fallback::Reply(Box::new(FixedReply::new(reply))));
        };
        let timeout = fallback.timeout.and_then(|timeout| timeout.try_into().ok());
        let defaults = ServicePolicy { timeout: policy.timeout.or(defaults.timeout), ..defaults.clone() };
        let policy = ServicePolicy { timeout, ..ServicePolicy::default() };
        let binding = Binding { policy, defaults, ..bind(BackendId::Service(service.clone()), service) };
        let upstream = binding.upstream.clone();
        bindings.push(binding);
        Some(Fallback::Service(upstream))
    });

    let conditions = Conditions::new(settings);
    let matches =
        [settings.pattern.to_string()].into_iter().chain(conditions.describe()).collect::<Vec<_>>().join(" ");
    let summary = admin::Route {
        name: settings.name.clone(),
        matches,
        destination: destination(settings),
        learned: false,
        services: bindings.iter().map(|binding| binding.upstream.name().to_owned()).collect(),
    };
    let rules = settings.rules_over(tools.settings.defaults.rules());
    let strip: Vec<_> = settings.pattern.prefix().filter(|_| settings.strip_prefix).collect();
    let pin_header = [&policy.pin_header, &defaults.pin_header]
        .into_iter()
        .find_map(|name| name.parse().ok())
        .filter(|_| upstreams.len() > 1);
    let reply = settings.reply.as_ref().map(FixedReply::new);
    let route = Arc::new(Route {
        matched_headers: settings.headers.keys().cloned().collect(),
        matches_on_host: !settings.host.is_empty(),
        pin_header,
        reply,
        descriptors,
        fallback,
        ..route(summary, &rules, &strip, upstreams, tools)
    });
    (Written { pattern: settings.pattern.clone(), conditions, backends, route }, bindings)
}

fn destination(settings: &RouteSettings) -> String {
    let weighted = |(service, weight)| {
        if settings.to.len() > 1 { format!("{service} ({weight})") } else { format!("{service}") }
    };
    match settings.reply {
        Some(_) => "a fixed reply".to_owned(),
        None => settings
            .to
            .iter()
            .map(weighted)
            .chain(settings.addresses.iter().map(ToString::to_string))
            .collect::<Vec<_>>()
            .join(", "),
    }
}
