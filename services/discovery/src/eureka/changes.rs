//! What Eureka's requests do to the registry.
//!
//! They carry no lease id, so they renew, remove and edit only what a Eureka client registered.

use std::{collections::BTreeMap, net::IpAddr, time::SystemTime};

use weft_proto::{Error, ErrorKind};
use weft_store::Transaction;

use super::{
    mapping,
    posted::Posted,
    stored::{Override, Status},
};
use crate::{
    record::{Entry, Record, instance_key, out_of_service_key},
    registry::{Registry, discard, entry_at, make_room, store},
    validate,
};

/// What to do about an instance's status.
#[derive(Clone, Copy, Debug)]
pub(super) enum Verdict {
    Override(Status),
    /// Ends the override. A status stands for the client's own, until that registers again.
    Lift(Option<Status>),
}

/// Who asks for a [`Verdict`].
#[derive(Clone, Copy)]
pub(super) struct Author {
    pub(super) is_admin: bool,
    pub(super) is_instance: bool,
}

pub(super) fn refused(cause: String) -> Error {
    ErrorKind::RegistrationRefused.because(cause)
}

pub(super) async fn register(registry: &Registry, posted: Posted, caller: IpAddr) -> Result<(), Error> {
    let Posted { instance, details, overridden, is_dated } = posted;
    let mut instance = mapping::complete(instance, &details, caller).map_err(refused)?;
    validate::addresses(&instance, &registry.options.guard).await.map_err(refused)?;
    let lease_id = uuid::Uuid::new_v4().to_string();
    let admit = move |transaction: &mut Transaction<'_, Record>| {
        let is_newer = |stored: &Entry| {
            is_dated && stored.eureka.as_ref().is_some_and(|stored| stored.dirty_time > details.dirty_time)
        };
        if let Some(newer) = make_room(transaction, &instance)?.filter(is_newer) {
            return Ok(newer);
        }
        let key = out_of_service_key(&instance.service, &instance.id);
        if !matches!(overridden, Status::Unknown | Status::Up) && transaction.get(&key).is_none() {
            transaction.put(key, override_record(overridden, true));
        }
        instance.status_time = Some(SystemTime::now().into());
        let eureka = Some(Box::new(details));
        Ok::<_, Error>(store(transaction, Entry { instance, lease_id, eureka, ..Entry::default() }))
    };
    let entry = registry.ledger.write(admit).await??;
    // The lease starts with the next flush. Whether the last one worked does not matter here.
    let _ = registry.leases.renew(&entry);
    tracing::debug!(service = entry.instance.service, id = entry.instance.id, "registered");
    Ok(())
}

/// Says no if the client must register again: it is not known, or has changed since it registered.
pub(super) async fn renew(
    registry: &Registry,
    service: &str,
    id: &str,
    dirty_time: Option<i64>,
) -> Result<bool, Error> {
    let is_current = |entry: &Entry| {
        entry.eureka.as_ref().is_some_and(|stored| dirty_time.is_none_or(|time| time <= stored.dirty_time))
    };
    let record = registry.look_up(instance_key(service, id), is_current).await?;
    match record.as_deref().and_then(Record::entry).filter(|entry| is_current(entry)) {
        Some(entry) => registry.leases.renew(entry).map(|()| true),
        None => Ok(false),
    }
}

pub(super) async fn cancel(registry: &Registry, service: &str, id: &str) -> Result<(), Error> {
    let key = instance_key(service, id);
    let remove = move |transaction: &mut Transaction<'_, Record>| {
        from_eureka(entry_at(transaction, &key)).map(|entry| discard(transaction, entry))
    };
    registry.ledger.write(remove).await?
}

pub(super) async fn add_metadata(
    registry: &Registry,
    service: &str,
    id: &str,
    more: BTreeMap<String, String>,
    caller: IpAddr,
) -> Result<(), Error> {
    let edit = move |entry: Option<Entry>| {
        let mut entry = from_eureka(entry)?;
        entry.instance.metadata.extend(more.clone());
        let details = entry.eureka.clone().unwrap_or_default();
        entry.instance = mapping::complete(entry.instance, &details, caller).map_err(refused)?;
        Ok::<_, Error>(entry)
    };
    let key = instance_key(service, id);
    // Metadata can name a port, and checking an address cannot wait inside a write.
    let record = registry.look_up(key.clone(), |entry| entry.eureka.is_some()).await?;
    let draft = edit(record.and_then(|record| record.entry().cloned()))?;
    validate::addresses(&draft.instance, &registry.options.guard).await.map_err(refused)?;
    let write = move |transaction: &mut Transaction<'_, Record>| {
        edit(entry_at(transaction, &key)).map(|entry| drop(store(transaction, entry)))
    };
    registry.ledger.write(write).await?
}

pub(super) async fn set_status(
    registry: &Registry,
    service: &str,
    id: &str,
    verdict: Verdict,
    author: Author,
) -> Result<(), Error> {
    let (key, out_key) = (instance_key(service, id), out_of_service_key(service, id));
    let decide = move |transaction: &mut Transaction<'_, Record>| {
        let mut entry = entry_at(transaction, &key).ok_or_else(unknown)?;
        if entry.eureka.is_none() && !author.is_admin {
            return Err(ErrorKind::Forbidden
                .because("only an admin overrides an instance that no Eureka client registered"));
        }
        let is_operators = transaction.get(&out_key).is_some_and(|record| !record.is_own_override());
        match verdict {
            Verdict::Override(_) if is_operators && author.is_instance => {}
            Verdict::Override(status) => {
                transaction.put(out_key, override_record(status, author.is_instance))
            }
            Verdict::Lift(_) if is_operators && !author.is_admin => {
                return Err(ErrorKind::Forbidden
                    .because("an operator took the instance out of service, so only an admin puts it back"));
            }
            Verdict::Lift(status) => {
                transaction.delete(out_key);
                if let Some((details, status)) = entry.eureka.as_mut().zip(status)
                    && details.status() != status
                {
                    details.set_status(status);
                    entry.instance.status_time = Some(SystemTime::now().into());
                }
            }
        }
        store(transaction, entry);
        Ok(())
    };
    registry.ledger.write(decide).await?
}

fn override_record(status: Status, is_own: bool) -> Record {
    let reason = format!("its Eureka status was set to {}", status.name());
    Record { overriding: Some(Override { status: status.into(), is_own }), ..Record::of_text(reason) }
}

fn from_eureka(entry: Option<Entry>) -> Result<Entry, Error> {
    Some(entry.ok_or_else(unknown)?).filter(|entry| entry.eureka.is_some()).ok_or_else(|| {
        ErrorKind::NotFound.because("no Eureka client registered this instance, so none can change it")
    })
}

fn unknown() -> Error {
    ErrorKind::NotFound.because("the application has no instance with this id")
}
