//! Weft's registry: who runs where, kept true by leases and health checks.

mod backup;
mod claims;
mod eureka;
mod grpc;
mod kubernetes;
mod leases;
mod listing;
mod metrics;
mod policies;
mod probe;
mod prober;
mod record;
mod registry;
mod share;
mod validate;
mod watch;
mod xds;

use std::{collections::BTreeMap, sync::Arc};

use tokio::task::JoinSet;
use weft_proto::{
    Error, ServiceName,
    discovery::{ServicePolicy, encoded::discovery_service_server::DiscoveryServiceServer},
};
use weft_server::control::Services;
use weft_store::{Ledger, Migration, STALE_AFTER, Store, StoreError};
use weft_tls::Connector;
use weft_wire::AddressGuard;

use crate::{backup::Backup, leases::Leases, registry::Registry, watch::Watches, xds::Xds};
pub use crate::{
    eureka::EurekaSettings,
    kubernetes::{Kubernetes, KubernetesSettings},
};

const MIGRATIONS: &[Migration] = &[
    Migration::compatible(include_str!("../migrations/0001_leases.sql")),
    Migration::compatible(include_str!("../migrations/0002_replicas.sql")),
];

/// How the registry runs.
pub struct Options {
    /// The addresses that no instance may have.
    pub guard: AddressGuard,
    /// What it checks instances over TLS with.
    pub tls: Connector,
    /// Whether a service keeps its gRPC names while it has no instance. Where anybody may register as
    /// any service, that would protect nothing and get in the way of renaming one.
    pub keeps_idle_claims: bool,
    /// How Eureka's API is served.
    pub eureka: EurekaSettings,
}

/// The running registry. Dropping it stops its background work.
pub struct Discovery {
    registry: Arc<Registry>,
    watches: Arc<Watches>,
    backup: Backup,
    eureka: Arc<eureka::Face>,
    xds: Xds,
    _tasks: JoinSet<()>,
}

impl Discovery {
    /// Loads the registry, and starts to check leases and health.
    pub async fn start(
        store: &Store,
        options: Options,
        kubernetes: Option<Kubernetes>,
        metrics: &mut prometheus_client::registry::Registry,
    ) -> Result<Self, StoreError> {
        let database = store.open("discovery", MIGRATIONS).await?;
        let ledger = Arc::new(Ledger::open(database.clone(), "discovery").await?);
        let (expired, checked) = metrics::register(metrics, ledger.clone());
        let leases = Leases::new(database, expired);
        leases.join().await?;
        let registry = Arc::new(Registry { ledger: ledger.clone(), leases, options });
        let watches = Arc::new(Watches::new(ledger.clone()));
        let mut tasks = JoinSet::new();
        tasks.spawn(leases::run(registry.clone()));
        tasks.spawn(prober::run(registry.clone(), checked));
        tasks.spawn(watches.clone().run(ledger.feed()));
        let xds = Xds::start(registry.clone(), metrics, &mut tasks);
        match kubernetes {
            Some(kubernetes) => tasks.spawn(kubernetes::run(registry.clone(), kubernetes)),
            None => tasks.spawn(kubernetes::forget(registry.clone())),
        };
        let eureka = eureka::Face::start(registry.clone(), &mut tasks, metrics);
        Ok(Self {
            backup: Backup::new(store, registry.clone()),
            registry,
            watches,
            eureka,
            xds,
            _tasks: tasks,
        })
    }

    /// Makes these the mesh's only service policies.
    pub async fn set_policies(&self, policies: BTreeMap<ServiceName, ServicePolicy>) -> Result<(), Error> {
        self.registry.set_policies(policies).await
    }

    /// Whether it has lost touch with the database.
    pub fn is_stale(&self) -> bool {
        self.registry.ledger.is_stale() || self.registry.leases.is_behind(STALE_AFTER)
    }

    /// Adds `DiscoveryService`, `DiscoveryBackupService`, xDS and `/eureka` to a port's services.
    pub fn serve(&self, services: Services) -> Services {
        let services = self.xds.serve(self.eureka.clone().serve(services));
        let face = grpc::Face { registry: self.registry.clone(), watches: self.watches.clone() };
        services.grpc(DiscoveryServiceServer::new(face), grpc::RULES).backup(self.backup.clone())
    }
}
