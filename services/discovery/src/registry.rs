//! The rules of registration, whatever protocol asks.

use std::{net::IpAddr, sync::Arc, time::SystemTime};

use weft_proto::{
    Error, ErrorKind, ServiceName,
    discovery::{CheckKind, Instance, InstanceStatus},
};
use weft_store::{Key, Ledger, Transaction};

use crate::{
    Options,
    eureka::{history, mapping},
    leases::Leases,
    record::{Entry, Record, instance_group, instance_key, out_of_service_key},
    validate,
};

pub(crate) const MAX_RECORDS: usize = 500_000;
pub(crate) const MAX_INSTANCES_PER_SERVICE: usize = 20_000;

pub(crate) struct Registry {
    pub(crate) ledger: Arc<Ledger<Record>>,
    pub(crate) leases: Leases,
    pub(crate) options: Options,
}

impl Registry {
    pub(crate) async fn register(
        &self,
        instance: Instance,
        lease_id: String,
        caller: IpAddr,
    ) -> Result<Entry, Error> {
        let refuse = |cause: String| ErrorKind::RegistrationRefused.because(cause);
        let instance = validate::instance(instance, caller).map_err(refuse)?;
        let lease_id = validate::lease_id(lease_id).map_err(refuse)?;
        validate::addresses(&instance, &self.options.guard).await.map_err(refuse)?;
        let entry = self.ledger.write(|transaction| admit(transaction, instance, lease_id)).await??;
        // The lease starts with the next flush. Whether the last one worked does not matter here.
        let _ = self.leases.renew(&entry);
        tracing::debug!(service = entry.instance.service, id = entry.instance.id, "registered");
        Ok(entry)
    }

    pub(crate) async fn renew(&self, key: Key, lease_id: &str) -> Result<(), Error> {
        let record = self.look_up(key, |entry| entry.lease_id == lease_id).await?;
        match record.as_deref().and_then(Record::entry) {
            Some(entry) if entry.lease_id == lease_id => self.leases.renew(entry),
            Some(_) => Err(ErrorKind::LeaseReplaced.because("a newer registration holds this instance's id")),
            None => Err(ErrorKind::LeaseEnded.because("the instance is not registered: register it again")),
        }
    }

    /// Asks the database unless this replica's copy `suits`: another may have taken a change a moment ago.
    pub(crate) async fn look_up(
        &self,
        key: Key,
        suits: impl Fn(&Entry) -> bool,
    ) -> Result<Option<Arc<Record>>, Error> {
        let known = self.ledger.read().get(&key).filter(|record| record.entry().is_some_and(suits)).cloned();
        match known {
            Some(record) => Ok(Some(record)),
            None => Ok(self.ledger.write(move |transaction| transaction.get(&key)).await?),
        }
    }

    /// Ends these registrations, each only if its lease still holds the id. Gives the ones that it ended.
    pub(crate) async fn remove(&self, leases: Vec<(Key, String)>) -> Result<Vec<Key>, Error> {
        let remove = move |transaction: &mut Transaction<'_, Record>| {
            let mut ended = Vec::new();
            for (key, lease_id) in leases {
                if let Some(entry) = entry_at(transaction, &key).filter(|entry| entry.lease_id == lease_id) {
                    discard(transaction, entry);
                    ended.push(key);
                }
            }
            ended
        };
        Ok(self.ledger.write(remove).await?)
    }

    /// Records a check's verdict, unless the instance has registered anew since the check began.
    pub(crate) async fn set_health(
        &self,
        checked: &Entry,
        health: InstanceStatus,
        reason: String,
    ) -> Result<(), Error> {
        let checked = checked.clone();
        let record = move |transaction: &mut Transaction<'_, Record>| {
            let current = entry_at(transaction, &checked.key());
            if let Some(mut entry) =
                current.filter(|entry| entry.is_checked_like(&checked.instance) && entry.health() != health)
            {
                (entry.health, entry.health_reason) = (health.into(), reason);
                entry.instance.status_time = Some(SystemTime::now().into());
                store(transaction, entry);
            }
        };
        Ok(self.ledger.write(record).await?)
    }

    /// No reason puts the instance back in service.
    pub(crate) async fn set_out_of_service(
        &self,
        service: ServiceName,
        id: String,
        reason: Option<String>,
    ) -> Result<(), Error> {
        validate::text("reason", reason.as_deref().unwrap_or_default(), 255)
            .map_err(|cause| ErrorKind::BadRequest.because(cause))?;
        let decide = move |transaction: &mut Transaction<'_, Record>| {
            let (key, entry) =
                (out_of_service_key(&service, &id), entry_at(transaction, &instance_key(&service, &id)));
            if entry.is_none() && transaction.get(&key).is_none() {
                return Err(
                    ErrorKind::NotFound.because(format!("{service} has no instance with the id {id:?}"))
                );
            }
            match reason {
                Some(reason) => transaction.put(key, Record::of_text(reason)),
                None => drop(transaction.delete(key)),
            }
            if let Some(entry) = entry {
                store(transaction, entry);
            }
            Ok(())
        };
        self.ledger.write(decide).await?
    }
}

fn admit(
    transaction: &mut Transaction<'_, Record>,
    mut instance: Instance,
    lease_id: String,
) -> Result<Entry, Error> {
    let previous = make_room(transaction, &instance)?;
    let is_unchecked = instance.check.as_ref().is_some_and(|check| check.kind() == CheckKind::None);
    // A server that is known to be healthy does not leave the rotation just for registering again.
    let (health, health_reason) = match previous.filter(|previous| previous.is_checked_like(&instance)) {
        _ if is_unchecked => (InstanceStatus::Serving, String::new()),
        Some(previous) => (previous.health(), previous.health_reason),
        None => (InstanceStatus::Starting, "waiting for the first health check".to_owned()),
    };
    instance.status_time = Some(SystemTime::now().into());
    Ok(store(
        transaction,
        Entry { instance, lease_id, health: health.into(), health_reason, ..Entry::default() },
    ))
}

/// Checks that the instance may take its id, and gives the entry that has it now.
pub(crate) fn make_room(
    transaction: &Transaction<'_, Record>,
    instance: &Instance,
) -> Result<Option<Entry>, Error> {
    let previous = entry_at(transaction, &instance_key(&instance.service, &instance.id));
    match &previous {
        None => check_room(transaction, &instance.service)?,
        Some(previous) if previous.is_from_kubernetes() => {
            return Err(ErrorKind::RegistrationRefused.because("id: an instance from Kubernetes has it"));
        }
        Some(_) => {}
    }
    Ok(previous)
}

pub(crate) fn check_room(transaction: &Transaction<'_, Record>, service: &str) -> Result<(), Error> {
    if transaction.total() >= MAX_RECORDS
        || transaction.count(&instance_group(service)) >= MAX_INSTANCES_PER_SERVICE
    {
        return Err(ErrorKind::OutOfCapacity.because(format!(
            "the registry holds {MAX_INSTANCES_PER_SERVICE} instances a service, and {MAX_RECORDS} records"
        )));
    }
    Ok(())
}

pub(crate) fn entry_at(transaction: &Transaction<'_, Record>, key: &Key) -> Option<Entry> {
    transaction.get(key)?.entry().cloned()
}

/// Works out the status that watchers see, and stores the entry if that is news.
pub(crate) fn store(transaction: &mut Transaction<'_, Record>, mut entry: Entry) -> Entry {
    mapping::settle(transaction, &mut entry);
    let instance = &mut entry.instance;
    (instance.status, instance.status_reason) =
        match transaction.get(&out_of_service_key(&instance.service, &instance.id)) {
            Some(reason) => (InstanceStatus::OutOfService.into(), reason.text.clone()),
            None => (entry.health, entry.health_reason.clone()),
        };
    if transaction.get(&entry.key()).is_none_or(|stored| stored.entry() != Some(&entry)) {
        let stamp = history::note_change(transaction, &entry);
        transaction.put(entry.key(), Record::of_entry(entry.clone(), stamp));
    }
    entry
}

/// Ends a registration, and any override that the instance asked for itself.
pub(crate) fn discard(transaction: &mut Transaction<'_, Record>, entry: Entry) {
    let out_of_service = out_of_service_key(&entry.instance.service, &entry.instance.id);
    if transaction.get(&out_of_service).is_some_and(|record| record.is_own_override()) {
        transaction.delete(out_of_service);
    }
    transaction.delete(entry.key());
    history::note_departure(transaction, entry);
}
