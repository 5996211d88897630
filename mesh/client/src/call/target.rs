//! An immutable snapshot of where a service's calls can go, and how.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, SystemTime},
};

use weft_proto::discovery::{ForcedBreaker, ForcedState, Instance, Protocol, ServicePolicy, TlsPolicy};
use weft_resilience::{Balancer, BreakerSet, Budget, Bulkhead, Member, Split};

use super::{Backend, Call, Policy};
use crate::{
    schema::Schema,
    transport::{Endpoint, GuardKey, Transport},
};

/// What a [`Target`] is made from, besides instances.
#[derive(Clone, Copy, Default)]
pub struct Blueprint<'a> {
    /// Targets with one name share their breakers, their bulkhead and their retry budget.
    pub name: &'a str,
    /// Whether the name is that of a route with fixed addresses.
    pub is_fixed: bool,
    /// The port to call, or else each instance's default one.
    pub port: Option<&'a str>,
    /// The service's policy.
    pub policy: Option<&'a ServicePolicy>,
    /// A route's name and what it overrides. It does not share the state of what it overrides.
    pub route: Option<(&'a str, &'a ServicePolicy)>,
    /// The ids of instances that are called over TLS whatever the policy says.
    pub always_tls: &'a [String],
    /// What operators have decided.
    pub forced: &'a [ForcedBreaker],
    /// What the instances offer.
    pub schemas: &'a [Arc<Schema>],
}

/// The instances that take a service's calls, with its policy.
pub struct Target {
    pub(super) policy: Policy,
    pub(super) split: Split<Arm>,
    pub(super) bulkhead: Option<Arc<Bulkhead>>,
    pub(super) budget: Arc<Budget>,
    /// Some gRPC servers ignore the content type, so a web page's form could call them.
    pub(super) takes_only_grpc: bool,
    pub(super) schemas: Vec<Arc<Schema>>,
    forced: Vec<ForcedBreaker>,
}

/// The instances of one version, or of all.
pub(super) struct Arm {
    pub(super) version: Option<String>,
    pub(super) balancer: Balancer<Backend>,
    pub(super) breakers: Option<Arc<BreakerSet>>,
}

impl Target {
    /// Its state carries over from the snapshot before, if that still exists.
    pub fn new<'a>(
        instances: impl Iterator<Item = &'a Instance>,
        plan: Blueprint<'_>,
        transport: &Transport,
    ) -> Self {
        let none = ServicePolicy::default();
        let (route, own) = plan.route.unwrap_or(("", &none));
        let merged = Policy::merge(own, plan.policy.unwrap_or(&none));
        let policy = Policy::new(&merged).unwrap_or_else(|fault| {
            tracing::error!(
                service = plan.name,
                fault,
                "ignoring a policy that this release does not understand"
            );
            Policy::default()
        });
        let mut meters = BTreeMap::new();
        let members = instances.filter_map(|instance| {
            let local = !instance.zone.is_empty() && instance.zone.eq_ignore_ascii_case(transport.zone());
            // From the policy as it came, so that one that is not understood still means no cleartext.
            let tls = tls_of(instance, merged.tls.as_ref(), plan.always_tls);
            let endpoint = transport.endpoint_of(instance, plan.port, tls.as_ref())?;
            let meter = meters
                .entry(&instance.version)
                .or_insert_with(|| transport.meter(plan.name, &instance.version));
            meter.iter().for_each(|meter| endpoint.note_service(&meter.service));
            let member =
                Member { instance: Backend::new(endpoint, meter.clone()), weight: instance.weight, local };
            Some((instance.version.to_lowercase(), member))
        });
        let members: Vec<_> = members.collect();

        let mut weights: BTreeMap<_, _> =
            policy.split.iter().map(|(version, weight)| (Some(version), *weight)).collect();
        weights.extend(weights.is_empty().then_some((None, 1)));
        for (version, _) in
            members.iter().filter(|(version, _)| policy.pin_header.is_some() && !version.is_empty())
        {
            weights.entry(Some(version)).or_default();
        }
        let key = |is_own: bool, version: Option<&String>| GuardKey {
            service: plan.name.to_owned(),
            is_fixed: plan.is_fixed,
            route: is_own.then(|| route.to_owned()),
            version: version.cloned(),
        };
        let arms = weights.into_iter().map(|(version, weight)| {
            let of_version = members.iter().filter(|(own, _)| version.is_none_or(|version| version == own));
            let breakers = policy.breaker.map(|config| {
                let breakers =
                    transport.breakers.get(key(own.breaker.is_some(), version), || BreakerSet::new(config));
                breakers.reconfigure(config);
                breakers
            });
            let balancer = Balancer::new(of_version.map(|(_, member)| member.clone()).collect());
            (weight, Arm { version: version.cloned(), balancer, breakers })
        });
        let bulkhead = policy.bulkhead.map(|config| {
            let bulkhead =
                transport.bulkheads.get(key(own.bulkhead.is_some(), None), || Bulkhead::new(config));
            bulkhead.resize(config);
            bulkhead
        });
        Self {
            split: Split(arms.collect()),
            bulkhead,
            budget: transport.budgets.get(key(own.retry.is_some(), None), Budget::default),
            takes_only_grpc: members.iter().any(|(_, member)| member.instance.protocol() == Protocol::Grpc),
            schemas: plan.schemas.to_vec(),
            forced: plan.forced.to_vec(),
            policy,
        }
    }

    /// For the mesh's own calls, whose callers do their own retrying.
    pub(crate) fn of_endpoints(endpoints: Vec<Endpoint>) -> Self {
        let members = endpoints.into_iter().map(|endpoint| Member {
            instance: Backend::new(endpoint, None),
            weight: 1,
            local: false,
        });
        Self {
            policy: Policy::default(),
            split: Split(vec![(
                1,
                Arm { version: None, balancer: Balancer::new(members.collect()), breakers: None },
            )]),
            bulkhead: None,
            budget: Arc::default(),
            takes_only_grpc: false,
            schemas: Vec::new(),
            forced: Vec::new(),
        }
    }

    /// The version that the call is pinned to if that is healthy, or else one by weight.
    pub(super) fn choose(&self, call: &Call, unreachable: &[&Arm]) -> Option<&Arm> {
        let is_allowed = |arm: &Arm| !unreachable.iter().any(|other| std::ptr::eq(*other, arm));
        let is_healthy = |arm: &Arm| arm.balancer.has_healthy(call.started);
        let pin = self.policy.pin_header.as_ref().and_then(|name| call.head.headers.get(name)?.to_str().ok());
        let is_pinned = |arm: &&Arm| {
            arm.version.as_deref().zip(pin).is_some_and(|(own, pin)| own.eq_ignore_ascii_case(pin))
        };
        let pinned = pin
            .and_then(|_| self.split.arms().find(is_pinned))
            .filter(|arm| is_allowed(arm) && is_healthy(arm));
        let drawn = || self.split.draw(|arm| is_allowed(arm) && !arm.balancer.is_empty(), is_healthy);
        // With no instance at all, the call still meets the breaker and the retries.
        pinned.or_else(drawn).or_else(|| self.split.draw(|_| unreachable.is_empty(), |_| true))
    }

    /// What an operator has forced this method's breaker to, and for how much longer.
    pub(super) fn forced(&self, method: &str) -> Option<(ForcedState, Option<Duration>)> {
        let covering =
            self.forced.iter().filter(|forced| forced.method.is_empty() || forced.method == method);
        let live = covering.filter_map(|forced| match forced.expire_time {
            Some(end) => Some((
                forced.state(),
                Some(SystemTime::try_from(end).ok()?.duration_since(SystemTime::now()).ok()?),
            )),
            None => Some((forced.state(), None)),
        });
        live.min_by_key(|(state, _)| *state != ForcedState::Open)
    }

    /// Whether making the call twice is as good as making it once.
    pub(super) fn is_idempotent(&self, call: &Call) -> bool {
        let (service, method) = call.grpc_method();
        // If versions disagree, it is not.
        let mut declared = self.schemas.iter().filter_map(|schema| schema.method(service, method)).peekable();
        self.policy.retry.is_all_idempotent
            || call.head.method.is_idempotent()
            || declared.peek().is_some() && declared.all(|method| method.is_idempotent)
    }
}

/// The TLS to call an instance with, if any. See [`Blueprint::always_tls`].
pub fn tls_of(instance: &Instance, policy: Option<&TlsPolicy>, always_tls: &[String]) -> Option<TlsPolicy> {
    let is_on = policy.is_some_and(|tls| tls.enabled != Some(false)) || always_tls.contains(&instance.id);
    is_on.then(|| TlsPolicy { enabled: None, ..policy.cloned().unwrap_or_default() })
}

impl Default for Target {
    fn default() -> Self {
        Self::of_endpoints(Vec::new())
    }
}

#[cfg(test)]
mod tests {
    use weft_proto::discovery::{BulkheadPolicy, Port};

    use super::*;

    #[test]
    fn a_policy_that_is_not_understood_keeps_its_tls() {
        let transport = Transport::for_checks(Default::default(), Default::default());
        let ports = vec![Port { number: 9, ..Port::default() }];
        let instance = Instance { host: "127.0.0.1".into(), ports, ..Instance::default() };
        let (tls, bulkhead) = (Some(TlsPolicy::default()), Some(BulkheadPolicy::default()));
        let policy = ServicePolicy { tls, bulkhead, ..ServicePolicy::default() };
        assert!(Policy::new(&policy).is_err());

        let plan = Blueprint { policy: Some(&policy), ..Blueprint::default() };
        let _target = Target::new([&instance].into_iter(), plan, &transport);
        let is_held = |tls| transport.endpoint_of(&instance, None, tls).unwrap().holders() > 1;
        assert!(is_held(policy.tls.as_ref()) && !is_held(None));
    }
}
