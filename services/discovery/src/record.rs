//! What the registry stores. The groups' names and the fields' tags are a stored format.

use std::{sync::Arc, time::Duration};

use weft_proto::discovery::{ForcedBreakers, GrpcServices, Instance, InstanceStatus, ServicePolicy};
use weft_store::{Key, View};

use crate::eureka::stored::{Details, Override, Stamp, Status};

/// `instance/SERVICE` holds [`Entry`] by id.
pub(crate) const INSTANCES: &str = "instance/";
/// `out/SERVICE` holds an operator's reason by id.
const OUT_OF_SERVICE: &str = "out/";
/// Holds [`GrpcServices`] by service.
pub(crate) const CLAIMS: &str = "claims";
/// Holds [`ServicePolicy`] by service.
pub(crate) const POLICIES: &str = "policies";
/// Holds [`ForcedBreakers`] by service.
pub(crate) const FORCED: &str = "forced";
/// Holds a service's name by gRPC service.
pub(crate) const HOLDERS: &str = "holders";
/// Holds, by service, the Kubernetes namespace that may supply its instances.
pub(crate) const NAMESPACES: &str = "namespaces";
/// `departed/SERVICE` holds the entries that left of late, for Eureka's deltas.
pub(crate) const DEPARTED: &str = "departed/";
/// Holds the current period of those deltas.
pub(crate) const EUREKA: &str = "eureka";

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Record {
    #[prost(message, optional, boxed, tag = "1")]
    pub(crate) entry: Option<Box<Entry>>,
    #[prost(string, tag = "2")]
    pub(crate) text: String,
    #[prost(message, optional, tag = "3")]
    pub(crate) claims: Option<GrpcServices>,
    #[prost(message, optional, boxed, tag = "4")]
    pub(crate) policy: Option<Box<ServicePolicy>>,
    #[prost(message, optional, tag = "5")]
    pub(crate) forced: Option<ForcedBreakers>,
    #[prost(message, optional, tag = "6")]
    pub(crate) stamp: Option<Stamp>,
    #[prost(message, optional, boxed, tag = "7")]
    pub(crate) departed: Option<Box<Entry>>,
    #[prost(message, optional, tag = "8")]
    pub(crate) overriding: Option<Override>,
}

/// One registration.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Entry {
    /// As watchers see it.
    #[prost(message, required, tag = "1")]
    pub(crate) instance: Instance,
    #[prost(string, tag = "2")]
    pub(crate) lease_id: String,
    /// Its status if no operator had taken it out of service.
    #[prost(enumeration = "InstanceStatus", tag = "3")]
    pub(crate) health: i32,
    #[prost(string, tag = "4")]
    pub(crate) health_reason: String,
    /// If a Eureka client registered it.
    #[prost(message, optional, boxed, tag = "5")]
    pub(crate) eureka: Option<Box<Details>>,
    /// While it is taken out of service, the status that Eureka's clients are told.
    #[prost(enumeration = "Status", tag = "6")]
    pub(crate) overridden: i32,
}

impl Record {
    pub(crate) fn of_text(text: String) -> Self {
        Self { text, ..Self::default() }
    }

    pub(crate) fn of_entry(entry: Entry, stamp: Option<Stamp>) -> Self {
        Self { entry: Some(Box::new(entry)), stamp, ..Self::default() }
    }

    pub(crate) fn entry(&self) -> Option<&Entry> {
        self.entry.as_deref()
    }

    pub(crate) fn asks_for_tls(&self) -> bool {
        self.policy
            .as_ref()
            .and_then(|policy| policy.tls.as_ref())
            .is_some_and(|tls| tls.enabled != Some(false))
    }

    pub(crate) fn is_own_override(&self) -> bool {
        self.overriding.is_some_and(|overriding| overriding.is_own)
    }
}

impl Entry {
    pub(crate) fn lease(&self) -> Duration {
        self.instance.lease.and_then(|lease| lease.try_into().ok()).unwrap_or_default()
    }

    pub(crate) fn is_from_kubernetes(&self) -> bool {
        !self.instance.kubernetes_namespace.is_empty()
    }

    pub(crate) fn key(&self) -> Key {
        instance_key(&self.instance.service, &self.instance.id)
    }

    /// Whether the same check of the same ports judges both.
    pub(crate) fn is_checked_like(&self, other: &Instance) -> bool {
        let own = &self.instance;
        (&own.host, &own.ports, &own.check) == (&other.host, &other.ports, &other.check)
    }
}

pub(crate) fn instance_group(service: &str) -> String {
    format!("{INSTANCES}{service}")
}

pub(crate) fn instance_key(service: &str, id: &str) -> Key {
    Key::new(instance_group(service), id)
}

pub(crate) fn out_of_service_key(service: &str, id: &str) -> Key {
    Key::new(format!("{OUT_OF_SERVICE}{service}"), id)
}

/// A service's instances with ids after `after`.
pub(crate) fn instances<'a>(
    view: &'a View<Record>,
    service: &str,
    after: &'a str,
) -> impl Iterator<Item = &'a Instance> + use<'a> {
    view.group(&instance_group(service), after).filter_map(|(_, record)| Some(&record.entry()?.instance))
}

/// Every registration.
pub(crate) fn entries(view: &View<Record>) -> impl Iterator<Item = &Entry> {
    under(view, INSTANCES).filter_map(|record| record.entry())
}

/// The records of all groups with this prefix.
pub(crate) fn under<'a>(view: &'a View<Record>, prefix: &'a str) -> impl Iterator<Item = &'a Arc<Record>> {
    let records = view.groups(prefix, "").flat_map(move |rest| view.group(&format!("{prefix}{rest}"), ""));
    records.map(|(_, record)| record)
}
