//! What the gateway knows about one registered service, or one list of fixed addresses.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    sync::Arc,
};

use tokio_util::task::AbortOnDropHandle;
use weft_client::{
    call::{Blueprint, Policy, Target, tls_of},
    directory::{Directory, Listing},
    schema::Schema,
};
use weft_proto::{
    ServiceName,
    discovery::{ClaimGrpcServicesRequest, Instance, InstanceStatus, Port, TlsPolicy},
};

use super::{
    Tools,
    claim::Claim,
    routes::{self, Binding},
};
use crate::{routing::Learned, settings::FixedAddress};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum BackendId {
    Service(ServiceName),
    Fixed(Arc<[FixedAddress]>),
}

impl BackendId {
    /// A name that callers may see.
    pub(crate) fn label(&self) -> String {
        match self {
            Self::Service(name) => name.to_string(),
            Self::Fixed(_) => "backend".to_owned(),
        }
    }

    /// Fixed addresses as the registry would list them.
    pub(super) fn fixed_listing(addresses: &[FixedAddress]) -> Listing {
        let instances = addresses.iter().map(|fixed| Instance {
            id: fixed.to_string(),
            host: fixed.address.host().to_owned(),
            ports: vec![Port {
                number: fixed.address.port().into(),
                protocol: fixed.protocol.into(),
                ..Port::default()
            }],
            status: InstanceStatus::Serving.into(),
            ..Instance::default()
        });
        Listing {
            instances: instances.map(|instance| (instance.id.clone(), instance.into())).collect(),
            always_tls: addresses.iter().filter(|fixed| fixed.is_tls).map(ToString::to_string).collect(),
            ..Listing::default()
        }
    }
}

impl fmt::Display for BackendId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.label())
    }
}

#[derive(Default)]
pub(super) struct Backend {
    pub(super) bindings: Vec<Binding>,
    /// By instance id.
    pupils: HashMap<String, Pupil>,
    /// The gRPC services that its instances offer, each in its newest form.
    pub(super) offered: BTreeMap<Arc<str>, Arc<Schema>>,
    pub(super) learned: BTreeMap<Arc<str>, Learned>,
    claim: Claim,
    /// Kept when the last instance goes, which is when a fallback needs them.
    last_schemas: Vec<Arc<Schema>>,
    /// The defaults have changed, so the learned routes must be built anew.
    pub(super) has_old_rules: bool,
}

/// An instance whose schema is wanted.
#[derive(Default)]
struct Pupil {
    schema: Option<Arc<Schema>>,
    /// Runs while the instance serves, from this `status_time` on.
    learner: Option<(Option<prost_types::Timestamp>, AbortOnDropHandle<()>)>,
    /// How the learner connects.
    tls: Option<TlsPolicy>,
    has_reported: bool,
}

impl Backend {
    /// Notes what an instance said, and says whether that is news.
    pub(super) fn take_lesson(&mut self, instance: &str, schema: Option<Schema>) -> bool {
        // Instances of one version share one copy.
        let schema = schema.map(|schema| {
            let mut known = self
                .offered
                .values()
                .chain(self.pupils.get(instance).and_then(|pupil| pupil.schema.as_ref()));
            known.find(|known| ***known == schema).cloned().unwrap_or_else(|| Arc::new(schema))
        });
        let Some(pupil) = self.pupils.get_mut(instance) else { return false };
        pupil.has_reported = true;
        schema.is_some_and(|schema| {
            pupil.schema.replace(schema.clone()).is_none_or(|before| !Arc::ptr_eq(&before, &schema))
        })
    }

    /// Whether every instance that can be asked has been.
    pub(super) fn has_heard_all(&self) -> bool {
        self.pupils.values().all(|pupil| pupil.has_reported || pupil.learner.is_none())
    }

    /// Brings its routes up to date, and says whether the table must be rebuilt.
    pub(super) fn refresh(
        &mut self,
        id: &BackendId,
        listing: &Listing,
        directory: &Directory,
        tools: &Tools,
    ) -> bool {
        self.enrol(id, listing, tools);
        let schemas = self.distinct_schemas(listing.all());
        if !schemas.is_empty() {
            self.last_schemas = schemas;
        }
        self.bindings.iter().for_each(|binding| self.aim(binding, listing, directory, tools));
        let offered = self.newest_schemas(listing.all());
        let mut has_changed = !offered.iter().map(identity).eq(self.offered.iter().map(identity));
        self.offered = offered;
        match id {
            BackendId::Service(name) if tools.learns_routes_to(id) => {
                has_changed |= self.learn_routes(id, name, listing, tools)
            }
            _ => (self.learned, self.claim) = Default::default(),
        }
        has_changed
    }

    fn aim(&self, binding: &Binding, listing: &Listing, directory: &Directory, tools: &Tools) {
        let (name, forced) = match &binding.backend {
            BackendId::Service(name) => (name.to_string(), Some(listing)),
            BackendId::Fixed(_) => {
                (binding.route.clone(), directory.services.get(&*binding.route.to_lowercase()))
            }
        };
        let schemas: Vec<_> = binding.descriptors.iter().chain(&self.last_schemas).cloned().collect();
        let plan = Blueprint {
            name: &name,
            is_fixed: matches!(binding.backend, BackendId::Fixed(_)),
            port: binding.port.as_deref(),
            policy: Some(&Policy::merge(&listing.policy, &binding.defaults)),
            route: Some((&binding.route, &binding.policy)),
            always_tls: &listing.always_tls,
            forced: forced.map_or(&[], |listing| &listing.forced),
            schemas: &schemas,
        };
        binding.upstream.swap(Target::new(listing.serving(), plan, &tools.calls));
    }

    fn enrol(&mut self, id: &BackendId, listing: &Listing, tools: &Tools) {
        let learns_routes = tools.learns_routes_to(id);
        let is_wanted = |instance: &&Instance| !self.bindings.is_empty() || instance.exposed && learns_routes;
        self.pupils.retain(|id, _| listing.instances.get(id).map(AsRef::as_ref).filter(is_wanted).is_some());
        for instance in listing.all().filter(is_wanted) {
            let tls = self.tls_to_learn(instance, listing, tools);
            let pupil = self.pupils.entry(instance.id.clone()).or_default();
            if std::mem::replace(&mut pupil.tls, tls) != pupil.tls {
                pupil.learner = None;
            }
            if instance.status() != InstanceStatus::Serving {
                pupil.learner = None;
            } else if pupil.learner.as_ref().is_none_or(|(since, _)| *since != instance.status_time) {
                pupil.learner = tools
                    .learners
                    .start(id, instance, pupil.tls.as_ref())
                    .map(|task| (instance.status_time, task));
            }
        }
    }

    /// An instance is asked over TLS if its service's policy says so, or any route calls it that way.
    fn tls_to_learn(&self, instance: &Instance, listing: &Listing, tools: &Tools) -> Option<TlsPolicy> {
        let (own, defaults) = (listing.policy.tls.as_ref(), tools.settings.defaults.policy().tls);
        let inherited = own.or(defaults.as_ref());
        let routes = self.bindings.iter().filter(|binding| binding.port.is_none());
        let mut policies: Vec<_> = routes.map(|binding| binding.policy.tls.as_ref().or(inherited)).collect();
        if own.is_some() || policies.is_empty() {
            policies.insert(0, inherited);
        }
        policies.into_iter().find_map(|tls| tls_of(instance, tls, &listing.always_tls))
    }

    fn schema_of(&self, instance: &Instance) -> Option<&Arc<Schema>> {
        self.pupils.get(&instance.id)?.schema.as_ref()
    }

    /// The latest instance's first.
    fn distinct_schemas<'a>(&self, instances: impl Iterator<Item = &'a Instance>) -> Vec<Arc<Schema>> {
        let mut instances: Vec<_> = instances.collect();
        instances.sort_by_key(|instance| {
            std::cmp::Reverse(instance.status_time.map(|time| (time.seconds, time.nanos)))
        });
        let mut schemas: Vec<Arc<Schema>> = Vec::new();
        for schema in instances.into_iter().filter_map(|instance| self.schema_of(instance)) {
            if !schemas.iter().any(|seen| Arc::ptr_eq(seen, schema)) {
                schemas.push(schema.clone());
            }
        }
        schemas
    }

    /// For each gRPC service, the schema with most of its methods; among those, the latest instance's.
    fn newest_schemas<'a>(
        &self,
        instances: impl Iterator<Item = &'a Instance>,
    ) -> BTreeMap<Arc<str>, Arc<Schema>> {
        let schemas = self.distinct_schemas(instances);
        let mut newest = BTreeMap::<Arc<str>, Arc<Schema>>::new();
        for (schema, service) in
            schemas.iter().flat_map(|schema| schema.services().map(move |service| (schema, service)))
        {
            if newest
                .get(service)
                .is_none_or(|kept| kept.methods(service).count() < schema.methods(service).count())
            {
                newest.insert(service.into(), schema.clone());
            }
        }
        newest
    }

    fn learn_routes(&mut self, id: &BackendId, name: &ServiceName, listing: &Listing, tools: &Tools) -> bool {
        let exposed = || listing.all().filter(|instance| instance.exposed);
        let offered = self.newest_schemas(exposed());
        let knows_all =
            exposed().next().is_some() && exposed().all(|instance| self.schema_of(instance).is_some());
        let names = offered.keys().map(ToString::to_string).collect();
        let wanted = ClaimGrpcServicesRequest { service: name.to_string(), names, release_others: knows_all };
        self.claim.pursue(wanted, &listing.grpc_services, &tools.mesh);

        let (before, has_old_rules) =
            (std::mem::take(&mut self.learned), std::mem::take(&mut self.has_old_rules));
        let is_routed = |service: &&String| {
            (!knows_all || offered.contains_key(service.as_str())) && !tools.settings.never_routes(service)
        };
        let policy = Policy::merge(&listing.policy, &tools.settings.defaults.policy());
        let plan = Blueprint {
            name,
            policy: Some(&policy),
            forced: &listing.forced,
            schemas: &self.last_schemas,
            ..Blueprint::default()
        };
        for service in listing.grpc_services.iter().filter(is_routed) {
            let (known, live) = (before.get(service.as_str()), offered.get(service.as_str()));
            let route = known
                .filter(|_| !has_old_rules)
                .map_or_else(|| Arc::new(routes::learned(service, name, tools)), |known| known.route.clone());
            // During a rollout only some instances have the service. One that has not been asked yet
            // stands in when no other is left.
            let serving = listing.serving().filter(|instance| instance.exposed);
            let offers = |instance: &Instance| self.schema_of(instance).map(|schema| schema.offers(service));
            let class = serving.clone().any(|instance| offers(instance) == Some(true)).then_some(true);
            for upstream in route.upstreams.arms() {
                upstream.swap(Target::new(
                    serving.clone().filter(|instance| offers(instance) == class),
                    plan,
                    &tools.calls,
                ));
            }
            let schema = live.or(known.and_then(|known| known.schema.as_ref())).cloned();
            self.learned.insert(
                service.as_str().into(),
                Learned { backend: id.clone(), route, schema, is_live: live.is_some() },
            );
        }
        let outline = |(name, learned): (&Arc<str>, &Learned)| {
            (name.clone(), learned.schema.as_ref().map(Arc::as_ptr), learned.is_live)
        };
        !before.iter().map(outline).eq(self.learned.iter().map(outline))
    }
}

fn identity<'a>((name, schema): (&'a Arc<str>, &Arc<Schema>)) -> (&'a str, *const Schema) {
    (name, Arc::as_ptr(schema))
}
