//! Which namespace holds a service's name, and the instances that it then has.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::Ipv4Addr,
    time::SystemTime,
};

use weft_proto::{
    Error,
    discovery::{Instance, InstanceStatus},
};
use weft_store::{Key, Transaction};

use super::cluster::Unlisted;
use crate::{
    record::{CLAIMS, Entry, NAMESPACES, Record, instance_group, instance_key},
    registry::{Registry, check_room, discard, entry_at, store},
    validate,
};

/// One Kubernetes Service.
pub(super) struct Offer {
    pub(super) namespace: String,
    pub(super) created: i64,
    pub(super) instances: Vec<Instance>,
}

impl Registry {
    /// Makes the service's instances from Kubernetes those that its holder offers. `owner` is the holder
    /// that the settings name. A service whose holder is `unlisted` stays as it is.
    /// Gives the reasons for what was left out.
    pub(super) async fn take_offers(
        &self,
        service: String,
        mut offers: Vec<Offer>,
        owner: Option<String>,
        unlisted: Unlisted,
    ) -> Result<Vec<String>, Error> {
        offers.retain(|offer| !unlisted.contains(&offer.namespace));
        if let Err(cause) = validate::service(&service) {
            return Ok(Vec::from_iter(
                offers.first().map(|offer| format!("in {}: {cause}", offer.namespace)),
            ));
        }
        let decide = move |transaction: &mut Transaction<'_, Record>| {
            let ids = transaction.names(&instance_group(&service));
            let entries = ids.iter().filter_map(|id| entry_at(transaction, &instance_key(&service, id)));
            let (joined, leased): (Vec<_>, Vec<_>) = entries.partition(Entry::is_from_kubernetes);
            let is_taken = !leased.is_empty() || transaction.get(&Key::new(CLAIMS, &service)).is_some();
            let key = Key::new(NAMESPACES, &service);
            let stored = transaction.get(&key).map(|record| record.text.clone());
            let first =
                offers.iter().min_by_key(|offer| (offer.created, &offer.namespace)).filter(|_| !is_taken);
            let holder = owner.or(stored.clone()).or(first.map(|offer| offer.namespace.clone()));
            if holder.as_ref().is_some_and(|holder| unlisted.contains(holder)) {
                return Vec::new();
            }
            if let Some(holder) = holder.clone().filter(|holder| stored.as_ref() != Some(holder)) {
                transaction.put(key, Record::of_text(holder));
            }

            let (taken, refused): (Vec<_>, Vec<_>) =
                offers.into_iter().partition(|offer| Some(&offer.namespace) == holder.as_ref());
            let why = holder.as_ref().map_or("a service that registers by itself".to_owned(), |holder| {
                format!("the namespace {holder}")
            });
            let mut problems = BTreeSet::from_iter(refused.iter().map(|Offer { namespace, .. }| {
                format!("in {namespace}: {why} holds the name; kubernetes.owners can give it to {namespace}")
            }));
            let wanted = merge(taken);
            for gone in joined.into_iter().filter(|entry| !wanted.contains_key(&entry.instance.id)) {
                discard(transaction, gone);
            }
            for instance in wanted.into_values() {
                problems.extend(join(transaction, instance, holder.clone().unwrap_or_default()).err());
            }
            Vec::from_iter(problems)
        };
        Ok(self.ledger.write(decide).await?)
    }
}

/// A pod can be in several Services, in a slice for each IP family, and for a moment in two of one.
fn merge(offers: Vec<Offer>) -> BTreeMap<String, Instance> {
    let mut all = Vec::from_iter(offers.into_iter().flat_map(|offer| offer.instances));
    // The last of an id wins. Ports come with their own Service's choice to expose them.
    all.sort_by_key(|own| (own.exposed, own.status() == InstanceStatus::Serving, !own.host.contains(':')));
    all.into_iter().map(|instance| (instance.id.clone(), instance)).collect()
}

fn join(
    transaction: &mut Transaction<'_, Record>,
    instance: Instance,
    namespace: String,
) -> Result<(), String> {
    let health = instance.status();
    let instance = validate::instance(instance, Ipv4Addr::UNSPECIFIED.into())?;
    let previous = entry_at(transaction, &instance_key(&instance.service, &instance.id));
    if previous.is_none() {
        check_room(transaction, &instance.service).map_err(|error| error.message.to_string())?;
    }
    let same = previous.filter(|previous| {
        previous.is_from_kubernetes() && previous.health() == health && previous.is_checked_like(&instance)
    });
    // Nobody is told the lease's id, so nobody can renew or end it.
    let (status_time, lease_id) = same.map_or_else(
        || (Some(SystemTime::now().into()), uuid::Uuid::new_v4().to_string()),
        |same| (same.instance.status_time, same.lease_id),
    );
    let health_reason =
        if health == InstanceStatus::Serving { "" } else { "its pod is not ready" }.to_owned();
    let instance = Instance { lease: None, kubernetes_namespace: namespace, status_time, ..instance };
    store(
        transaction,
        Entry { instance, lease_id, health: health.into(), health_reason, ..Entry::default() },
    );
    Ok(())
}
