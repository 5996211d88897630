//! What the gateway knows about one registered service, or one list of fixed addresses.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    sync::Arc,
};

use tokio_util::task::AbortOnDropHandle;
use weft_client::{
    call::{Target, Upstream},
    directory::Listing,
};
use weft_proto::{
    ServiceName,
    discovery::{ClaimGrpcServicesRequest, Instance, InstanceStatus, Port},
};

use super::{Tools, claim::Claim};
use crate::{
    reflection::Schema,
    routing::{Learned, Route},
    settings::FixedAddress,
};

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
            instances: instances.map(|instance| (instance.id.clone(), instance)).collect(),
            ..Listing::default()
        }
    }
}

impl fmt::Display for BackendId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.label())
    }
}

/// A written route's tie to its backend.
pub(super) struct Binding {
    pub(super) route: Arc<Route>,
    pub(super) port: Option<String>,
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
}

/// An instance whose schema is wanted.
#[derive(Default)]
struct Pupil {
    schema: Option<Arc<Schema>>,
    /// Runs while the instance serves, from this `status_time` on.
    learner: Option<(Option<prost_types::Timestamp>, AbortOnDropHandle<()>)>,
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
    pub(super) fn refresh(&mut self, id: &BackendId, listing: &Listing, tools: &Tools) -> bool {
        self.enrol(id, listing, tools);
        for Binding { route, port } in &self.bindings {
            route.upstream.swap(Target::new(listing.serving(), port.as_deref(), &tools.calls));
        }
        let offered = self.newest_schemas(listing.instances.values());
        let mut has_changed = !offered.iter().map(identity).eq(self.offered.iter().map(identity));
        self.offered = offered;
        if let (BackendId::Service(name), true) = (id, tools.learns_routes) {
            has_changed |= self.learn_routes(id, name, listing, tools);
        }
        has_changed
    }

    fn enrol(&mut self, id: &BackendId, listing: &Listing, tools: &Tools) {
        let is_wanted =
            |instance: &&Instance| !self.bindings.is_empty() || instance.exposed && tools.learns_routes;
        self.pupils.retain(|id, _| listing.instances.get(id).filter(is_wanted).is_some());
        for instance in listing.instances.values().filter(is_wanted) {
            let pupil = self.pupils.entry(instance.id.clone()).or_default();
            if instance.status() != InstanceStatus::Serving {
                pupil.learner = None;
            } else if pupil.learner.as_ref().is_none_or(|(since, _)| *since != instance.status_time) {
                pupil.learner = tools.learners.start(id, instance).map(|task| (instance.status_time, task));
            }
        }
    }

    fn schema_of(&self, instance: &Instance) -> Option<&Arc<Schema>> {
        self.pupils.get(&instance.id)?.schema.as_ref()
    }

    /// For each gRPC service, the schema with most of its methods; among those, the latest instance's.
    fn newest_schemas<'a>(
        &self,
        instances: impl Iterator<Item = &'a Instance>,
    ) -> BTreeMap<Arc<str>, Arc<Schema>> {
        let mut instances: Vec<_> = instances.collect();
        instances.sort_by_key(|instance| {
            std::cmp::Reverse(instance.status_time.map(|time| (time.seconds, time.nanos)))
        });
        let mut schemas: Vec<&Arc<Schema>> = Vec::new();
        for schema in instances.into_iter().filter_map(|instance| self.schema_of(instance)) {
            if !schemas.iter().any(|seen| Arc::ptr_eq(seen, schema)) {
                schemas.push(schema);
            }
        }
        let mut newest = BTreeMap::<Arc<str>, Arc<Schema>>::new();
        for (schema, service) in
            schemas.into_iter().flat_map(|schema| schema.services().map(move |service| (schema, service)))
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
        let exposed = || listing.instances.values().filter(|instance| instance.exposed);
        let offered = self.newest_schemas(exposed());
        let knows_all =
            exposed().next().is_some() && exposed().all(|instance| self.schema_of(instance).is_some());
        let names = offered.keys().map(ToString::to_string).collect();
        let wanted = ClaimGrpcServicesRequest { service: name.to_string(), names, release_others: knows_all };
        self.claim.pursue(wanted, &listing.grpc_services, &tools.mesh);

        let before = std::mem::take(&mut self.learned);
        for service in listing
            .grpc_services
            .iter()
            .filter(|service| !knows_all || offered.contains_key(service.as_str()))
        {
            let (known, live) = (before.get(service.as_str()), offered.get(service.as_str()));
            let route = known.map(|known| known.route.clone()).unwrap_or_else(|| {
                Arc::new(Route {
                    stats: tools.metrics.route(service),
                    upstream: Upstream::new(name, Target::default()),
                })
            });
            // During a rollout only some instances have the service. One that has not been asked yet
            // stands in when no other is left.
            let serving = listing.serving().filter(|instance| instance.exposed);
            let offers = |instance: &Instance| self.schema_of(instance).map(|schema| schema.offers(service));
            let class = serving.clone().any(|instance| offers(instance) == Some(true)).then_some(true);
            route.upstream.swap(Target::new(
                serving.filter(|instance| offers(instance) == class),
                None,
                &tools.calls,
            ));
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
