//! One service at one moment, and its resources, each built when a stream first needs it.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    net::SocketAddr,
    sync::Arc,
};

use envoy_types::{pb::google::protobuf::Any, util::pack_any};
use parking_lot::Mutex;
use weft_client::call::Policy;
use weft_proto::{
    ServiceName,
    discovery::{ForcedBreaker, ForcedState, TlsPolicy},
};

use super::{
    client::{Certificates, Client, Quirks},
    names::{ClusterName, Mode, Name},
    resources::{self, Refusal},
};

/// Routes number as many as versions times methods, and a client takes messages of 4 MiB.
pub(super) const MAX_VERSIONS: usize = 16;
pub(super) const MAX_RETRIED_METHODS: usize = 256;
/// The hosts that a cluster lists as the names of its certificates.
pub(super) const MAX_TLS_HOSTS: usize = 1000;
/// Clients can ask for any version, so what is kept for them needs a bound.
const MAX_KEPT: usize = 256;

pub(super) struct Service {
    pub(super) name: ServiceName,
    pub(super) members: Vec<Member>,
    pub(super) policy: Policy,
    /// Only if it is on.
    pub(super) tls: Option<TlsPolicy>,
    pub(super) forced: Vec<ForcedBreaker>,
    /// The paths of the methods that are declared idempotent.
    pub(super) idempotent: Vec<String>,
}

/// An instance that clients can call. Its zone and version are in lower case.
pub(super) struct Member {
    pub(super) address: SocketAddr,
    pub(super) other_addresses: Vec<SocketAddr>,
    pub(super) host: String,
    pub(super) zone: String,
    pub(super) version: String,
    pub(super) weight: u32,
}

impl Service {
    pub(super) fn versions(&self) -> BTreeSet<&str> {
        self.members.iter().map(|member| &*member.version).collect()
    }

    pub(super) fn hosts(&self) -> BTreeSet<&str> {
        self.members.iter().map(|member| &*member.host).collect()
    }

    /// The methods whose breakers are forced to this state. An empty one means all.
    pub(super) fn forced_to(&self, state: ForcedState) -> impl Iterator<Item = &str> {
        self.forced.iter().filter(move |breaker| breaker.state() == state).map(|breaker| &*breaker.method)
    }

    pub(super) fn exceeded_limit(&self) -> Option<String> {
        let is_by_version = self.policy.pin_header.is_some() || self.policy.split.len() > MAX_VERSIONS;
        let is_by_host = self.tls.as_ref().is_some_and(|tls| tls.server_name.is_empty());
        if is_by_version && self.versions().len() > MAX_VERSIONS {
            Some(format!("{MAX_VERSIONS} versions"))
        } else if is_by_host && self.hosts().len() > MAX_TLS_HOSTS {
            Some(format!("{MAX_TLS_HOSTS} hosts without tls.server_name"))
        } else {
            (self.idempotent.len() > MAX_RETRIED_METHODS)
                .then(|| format!("{MAX_RETRIED_METHODS} idempotent methods"))
        }
    }
}

pub(super) struct Snapshot {
    service: Service,
    zones: HashSet<String>,
    built: Mutex<HashMap<Variant, Arc<Any>>>,
}

/// A resource, with as much of the client as makes a difference to it.
#[derive(PartialEq, Eq, Hash)]
enum Variant {
    Routes(Quirks),
    Cluster(ClusterName, Certificates, Quirks),
    Endpoints { cluster: ClusterName, zone: Option<String> },
    Refusing(ClusterName, Refusal),
}

impl Snapshot {
    pub(super) fn new(service: Service) -> Self {
        let zones = service.members.iter().map(|member| &member.zone).filter(|zone| !zone.is_empty());
        Self { zones: zones.cloned().collect(), service, built: Mutex::default() }
    }

    pub(super) fn resource(&self, name: &Name, client: &Client) -> Arc<Any> {
        let variant = match name {
            Name::Listener(target, service) => {
                return Arc::new(pack_any(resources::listener(target, service)));
            }
            Name::Routes(_) => Variant::Routes(client.quirks),
            Name::Cluster(cluster) => Variant::Cluster(cluster.clone(), client.certificates, client.quirks),
            Name::Endpoints(cluster) => match self.refusal(cluster, client) {
                Some(refusal) => Variant::Refusing(cluster.clone(), refusal),
                None => Variant::Endpoints {
                    cluster: cluster.clone(),
                    zone: self.zones.get(&client.zone).cloned(),
                },
            },
        };
        let mut built = self.built.lock();
        if let Some(resource) = built.get(&variant) {
            return resource.clone();
        }
        let resource = Arc::new(self.build(&variant));
        if built.len() < MAX_KEPT {
            built.insert(variant, resource.clone());
        }
        resource
    }

    /// Why the client gets no addresses for this cluster, if so.
    pub(super) fn refusal(&self, cluster: &ClusterName, client: &Client) -> Option<Refusal> {
        match cluster.mode {
            Mode::Open => Some(Refusal::ForcedOpen),
            Mode::Tls => (client.certificates == Certificates::None).then_some(Refusal::NoCertificates),
            Mode::Cleartext => self.service.tls.is_some().then_some(Refusal::NoCleartext),
        }
    }

    fn build(&self, variant: &Variant) -> Any {
        let service = &self.service;
        match variant {
            Variant::Routes(quirks) => pack_any(resources::routes(service, *quirks)),
            Variant::Cluster(name, certificates, quirks) => {
                pack_any(resources::cluster(service, name, *certificates, *quirks))
            }
            Variant::Endpoints { cluster, zone } => {
                pack_any(resources::endpoints(service, cluster, zone.as_deref()))
            }
            Variant::Refusing(cluster, refusal) => pack_any(resources::refusing(cluster, *refusal)),
        }
    }
}
