//! Keeps the endpoints of labelled Kubernetes Services in the registry.
//!
//! Every replica watches the cluster, and each service is written by the one whose share it is in.

mod cluster;
mod instances;
mod offer;
mod settings;
mod watches;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use futures_util::{FutureExt, StreamExt, stream::BoxStream};
use tokio::time;
use weft_proto::Error;

pub use self::settings::KubernetesSettings;
use self::{
    cluster::{Cluster, Event, Unlisted},
    offer::Offer,
};
use crate::{record::NAMESPACES, registry::Registry};

const RETRY: Duration = Duration::from_secs(1);
/// Mends what a replica that was behind wrote just before it lost its share.
const RESYNC: Duration = Duration::from_secs(60);
const WRITES_AT_ONCE: usize = 256;

/// The open watches.
pub struct Kubernetes {
    settings: KubernetesSettings,
    cluster: Cluster,
    events: BoxStream<'static, Event>,
}

impl Kubernetes {
    /// Finds the cluster as a pod or kubectl would, if the settings ask for it. It does not wait for it.
    pub async fn connect(settings: &KubernetesSettings) -> Result<Option<Self>, String> {
        if !settings.enabled {
            return Ok(None);
        }
        let (watched, events) = watches::open(&settings.namespaces).await?;
        Ok(Some(Self { settings: settings.clone(), cluster: Cluster::waiting_for(watched), events }))
    }
}

fn held_services(registry: &Registry) -> BTreeSet<String> {
    registry.ledger.read().group(NAMESPACES, "").map(|(service, _)| service.to_owned()).collect()
}

/// Instances without a lease would otherwise stay for ever, once Kubernetes is turned off.
pub(crate) async fn forget(registry: Arc<Registry>) {
    for service in held_services(&registry) {
        while registry.take_offers(service.clone(), Vec::new(), None, Unlisted::default()).await.is_err() {
            time::sleep(RETRY).await;
        }
    }
}

pub(crate) async fn run(registry: Arc<Registry>, kubernetes: Kubernetes) {
    let Kubernetes { settings, mut cluster, mut events } = kubernetes;
    let (mut share, mut resyncs) = (registry.leases.share.subscribe(), time::interval(RESYNC));
    let (mut is_all_due, mut problems) = (true, BTreeMap::<String, Vec<String>>::new());
    let (mut unsettled, mut unlisted) = (BTreeSet::new(), cluster.unlisted());
    loop {
        tokio::select! {
            Some(event) = events.next() => cluster.apply(event),
            _ = share.changed() => is_all_due = true,
            _ = resyncs.tick() => is_all_due = true,
            () = time::sleep(RETRY), if !unsettled.is_empty() => {}
        }
        // What has piled up is written once.
        while let Some(Some(event)) = events.next().now_or_never() {
            cluster.apply(event);
        }
        let Some(mut due) = cluster.take_changed() else { continue };
        due.append(&mut unsettled);
        is_all_due |= std::mem::replace(&mut unlisted, cluster.unlisted()) != unlisted;
        if std::mem::take(&mut is_all_due) {
            due.extend(cluster.names().chain(held_services(&registry)));
        }
        due.retain(|service| share.borrow().has(service, ""));
        let writes = cluster
            .offers(due)
            .map(|(service, offers)| settle(&registry, &settings, service, offers, unlisted.clone()));
        let mut writes = futures_util::stream::iter(Vec::from_iter(writes)).buffer_unordered(WRITES_AT_ONCE);
        while let Some((service, result)) = writes.next().await {
            let known = problems.remove(&service).unwrap_or_default();
            let found = result.unwrap_or_else(|error| vec![error.to_string()]);
            for cause in found.iter().filter(|cause| !known.contains(cause)) {
                tracing::warn!(service, cause, "a Kubernetes Service cannot join the registry");
            }
            if !found.is_empty() {
                unsettled.insert(service.clone());
                problems.insert(service, found);
            }
        }
    }
}

/// Gives the service's name back, with what stands in its way.
async fn settle(
    registry: &Registry,
    settings: &KubernetesSettings,
    service: String,
    offers: Vec<Offer>,
    unlisted: Unlisted,
) -> (String, Result<Vec<String>, Error>) {
    let result = registry.take_offers(service.clone(), offers, settings.owner_of(&service), unlisted).await;
    (service, result)
}
