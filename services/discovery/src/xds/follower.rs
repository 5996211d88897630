//! Keeps one service's snapshot current: with the registry, with DNS and with what its instances offer.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures_util::FutureExt;
use tokio::{
    sync::{Notify, watch},
    time,
};
use weft_client::{call::Policy, schema::Schemas};
use weft_proto::{
    ServiceName,
    discovery::{ForcedBreaker, Instance, InstanceStatus, Protocol, ServicePolicy},
};
use weft_store::Key;

use super::{
    catalog::Latest,
    hosts::Hosts,
    snapshot::{Member, Service, Snapshot},
};
use crate::{
    policies::still_forced,
    record::{FORCED, POLICIES, Record, instance_group},
    registry::Registry,
};

/// Changes that come closer together are sent as one.
const PAUSE: Duration = Duration::from_millis(25);
/// The first snapshot waits this long for DNS and for reflection. After a restart of the mesh it would
/// otherwise take away instances and retries that clients already have.
const FIRST_LOOKUPS: Duration = Duration::from_secs(5);
const FIRST_SCHEMAS: Duration = Duration::from_secs(1);
/// Instances choose the names of their methods.
const MAX_PATH_BYTES: usize = 255;

pub(super) struct Follower {
    registry: Arc<Registry>,
    name: ServiceName,
    hosts: Hosts,
    schemas: Schemas,
}

/// What the registry holds for the service.
struct Stored {
    records: Vec<Arc<Record>>,
    policy: ServicePolicy,
    forced: Vec<ForcedBreaker>,
}

impl Stored {
    /// The instances that take calls, each with its gRPC port.
    fn serving(&self) -> impl Iterator<Item = (&Instance, u16)> {
        let instances = self.records.iter().filter_map(|record| Some(&record.entry()?.instance));
        instances.filter(|instance| instance.status() == InstanceStatus::Serving).filter_map(|instance| {
            let port = instance.ports.iter().find(|port| port.protocol() == Protocol::Grpc)?;
            Some((instance, port.number.try_into().ok()?))
        })
    }

    /// The time until a forced breaker lapses, which changes nothing in the registry.
    fn next_lapse(&self) -> Duration {
        let ends = self.forced.iter().filter_map(|breaker| SystemTime::try_from(breaker.expire_time?).ok());
        ends.min().map_or(Duration::MAX, |end| end.duration_since(SystemTime::now()).unwrap_or_default())
    }
}

impl Follower {
    pub(super) fn new(registry: Arc<Registry>, name: ServiceName) -> Self {
        let schemas = Schemas::new(registry.options.guard.clone(), registry.options.tls.clone());
        Self { registry, name, hosts: Hosts::new(), schemas }
    }

    pub(super) async fn run(mut self, changed: &Notify, snapshots: &watch::Sender<Latest>) {
        self.warm_up().await;
        let mut was_trimmed = false;
        loop {
            let stored = self.read();
            let (service, next_lapse) = (self.describe(&stored), stored.next_lapse());
            drop(stored);
            if let (Some(limit), false) = (service.exceeded_limit(), was_trimmed) {
                tracing::warn!(service = &*self.name, limit, "xDS clients get only a part of a service");
                was_trimmed = true;
            }
            snapshots.send_replace(Some(Arc::new(Snapshot::new(service))));
            let rested = time::sleep(PAUSE);
            tokio::select! {
                () = changed.notified() => {}
                () = time::sleep(next_lapse) => {}
                Some(()) = self.hosts.changed() => {}
                Some(()) = self.schemas.learned() => {}
            }
            rested.await;
            while let Some(Some(())) = self.hosts.changed().now_or_never() {}
            while let Some(Some(())) = self.schemas.learned().now_or_never() {}
        }
    }

    async fn warm_up(&mut self) {
        self.read();
        let Self { hosts, schemas, .. } = self;
        let lookups = async { while !hosts.is_complete() && hosts.changed().await.is_some() {} };
        let answers = async { while schemas.learned().await.is_some() {} };
        let _ = tokio::join!(time::timeout(FIRST_LOOKUPS, lookups), time::timeout(FIRST_SCHEMAS, answers));
    }

    /// Reads the registry, and starts to find out what that does not say.
    fn read(&mut self) -> Stored {
        let stored = {
            let view = self.registry.ledger.read();
            let own = |group| view.get(&Key::new(group, &*self.name));
            Stored {
                records: view
                    .group(&instance_group(&self.name), "")
                    .map(|(_, record)| record.clone())
                    .collect(),
                policy: own(POLICIES)
                    .and_then(|record| record.policy.as_deref().cloned())
                    .unwrap_or_default(),
                forced: own(FORCED).into_iter().flat_map(|record| still_forced(record)).cloned().collect(),
            }
        };
        let instances = || stored.serving().map(|(instance, _)| instance);
        self.hosts.follow(instances().map(|instance| &*instance.host));
        let retry = stored.policy.retry.as_ref();
        let needs_schemas = retry.is_none_or(|retry| !retry.idempotent && retry.attempts != Some(1));
        self.schemas.follow(instances().filter(|_| needs_schemas), stored.policy.tls.as_ref());
        stored
    }

    fn describe(&self, stored: &Stored) -> Service {
        let members = stored.serving().filter_map(|(instance, port)| {
            let addresses =
                self.hosts.addresses(&instance.host).into_iter().map(|ip| SocketAddr::new(ip, port));
            let mut allowed = addresses.filter(|address| self.registry.options.guard.check(*address).is_ok());
            Some(Member {
                address: allowed.next()?,
                other_addresses: allowed.collect(),
                host: instance.host.clone(),
                zone: instance.zone.to_ascii_lowercase(),
                version: instance.version.to_lowercase(),
                weight: instance.weight.max(1),
            })
        });
        let policy = Policy::new(&stored.policy).unwrap_or_else(|fault| {
            tracing::error!(
                service = &*self.name,
                fault,
                "ignoring a policy that this release does not understand"
            );
            Policy::default()
        });
        Service {
            name: self.name.clone(),
            members: members.collect(),
            policy,
            // From the policy as it came, so that one that is not understood still means no cleartext.
            tls: stored.policy.tls.clone().filter(|tls| tls.enabled != Some(false)),
            forced: stored.forced.clone(),
            idempotent: self.idempotent_methods(),
        }
    }

    /// If versions disagree about a method, it is not idempotent.
    fn idempotent_methods(&self) -> Vec<String> {
        let mut verdicts = BTreeMap::new();
        for schema in self.schemas.known() {
            for service in schema.services() {
                for name in schema.methods(service) {
                    *verdicts.entry((service, name)).or_insert(true) &=
                        schema.method(service, name).is_some_and(|method| method.is_idempotent);
                }
            }
        }
        let agreed = verdicts.into_iter().filter(|(_, is_idempotent)| *is_idempotent);
        let paths = agreed.map(|((service, name), _)| format!("/{service}/{name}"));
        paths.filter(|path| path.len() <= MAX_PATH_BYTES).collect()
    }
}
