//! What a Eureka registration means to the mesh: its ports, its health, and what its metadata says.

use std::{collections::BTreeMap, net::IpAddr};

use weft_proto::discovery::{Instance, InstanceStatus, Port, Protocol};
use weft_store::{Key, Transaction};
use weft_wire::Address;

use super::{
    history,
    stored::{Details, Status},
};
use crate::{
    record::{Entry, POLICIES, Record, instance_group, instance_key, out_of_service_key},
    registry::{entry_at, store},
    validate::{self, MAX_WEIGHT},
};

pub(super) const GRPC_PORT: &str = "gRPC_port";
/// Older Spring starters write the second, and Java's XML doubles underscores.
const GRPC_PORT_KEYS: [&str; 3] = [GRPC_PORT, "gRPC.port", "gRPC__port"];
const MANAGEMENT_PORT: &str = "management.port";
const EXPOSE: &str = "weft.expose";
pub(super) const VERSION: &str = "version";
pub(super) const ZONE: &str = "zone";
pub(super) const WEIGHT: &str = "weight";

type Metadata = BTreeMap<String, String>;

/// Fills in what follows from the metadata, and checks the whole. It has every port that it may ever be
/// called on, until [`settle`] chooses among them.
pub(super) fn complete(
    mut instance: Instance,
    details: &Details,
    caller: IpAddr,
) -> Result<Instance, String> {
    let metadata = &instance.metadata;
    let zone = metadata.get(ZONE).or(details.data_center_metadata.get("availability-zone"));
    instance.zone = zone.cloned().unwrap_or_default();
    instance.version = metadata.get(VERSION).cloned().unwrap_or_default();
    // The key is not Weft's own, and may mean something else to other clients.
    instance.weight =
        metadata.get(WEIGHT).and_then(|weight| weight.parse().ok()).unwrap_or(1).min(MAX_WEIGHT);
    let exposed = metadata.get(EXPOSE).map_or(Ok(false), |flag| flag.to_ascii_lowercase().parse());
    instance.exposed = exposed.map_err(|_| format!("metadata.{EXPOSE}: expected true or false"))?;
    let ports = [
        port("grpc", grpc_port(metadata)?),
        port("http", details.port.open()),
        port("https", details.secure_port.open()),
    ];
    instance.ports = ports.into_iter().flatten().collect();
    if instance.ports.is_empty() {
        return Err(format!("port: none is enabled and above 0, and the metadata has no {GRPC_PORT}"));
    }
    instance.ports.extend(port("management", management_port(details, metadata)));
    instance.address.clear();
    instance.check.iter_mut().for_each(|check| check.port.clear());
    validate::instance(instance, caller)
}

/// Works out what follows from the service's policy, the client's status and any override.
pub(crate) fn settle(transaction: &Transaction<'_, Record>, entry: &mut Entry) {
    let Entry { instance, eureka, health, health_reason, overridden, .. } = entry;
    let out_of_service = transaction.get(&out_of_service_key(&instance.service, &instance.id));
    let status_of = |record: &Record| record.overriding.map_or(Status::OutOfService, |own| own.status());
    *overridden = out_of_service.as_deref().map_or(Status::Unknown, status_of).into();
    let Some(details) = eureka else { return };

    instance.ports = callable(details, &instance.metadata, has_tls(transaction, &instance.service));
    let says = || format!("its Eureka client says {}", details.status().name());
    let (status, reason) = match details.status() {
        _ if instance.ports.is_empty() => {
            instance.ports.extend(port("https", details.secure_port.open()));
            let service = &instance.service;
            (InstanceStatus::Unhealthy, format!("it has only a secure port: set services.{service}.tls"))
        }
        Status::Up => (InstanceStatus::Serving, String::new()),
        Status::Starting => (InstanceStatus::Starting, says()),
        Status::OutOfService => (InstanceStatus::OutOfService, says()),
        Status::Down | Status::Unknown => (InstanceStatus::Unhealthy, says()),
    };
    (*health, *health_reason) = (status.into(), reason);
    if let Some(first) = instance.ports.first() {
        instance.address =
            Address::new(&instance.host, first.number).map(|own| own.to_string()).unwrap_or_default();
        instance.check.iter_mut().for_each(|check| check.port.clone_from(&first.name));
    }
}

/// Runs `change` on a service's policy. Turning TLS on or off changes which port an instance is called on.
pub(crate) fn following_tls(
    transaction: &mut Transaction<'_, Record>,
    service: &str,
    change: impl FnOnce(&mut Transaction<'_, Record>),
) {
    let before = has_tls(transaction, service);
    change(transaction);
    if has_tls(transaction, service) != before {
        for id in transaction.names(&instance_group(service)) {
            if let Some(entry) = entry_at(transaction, &instance_key(service, &id)) {
                let entry = store(transaction, entry);
                history::touch(transaction, entry);
            }
        }
    }
}

fn has_tls(transaction: &Transaction<'_, Record>, service: &str) -> bool {
    transaction.get(&Key::new(POLICIES, service)).is_some_and(|record| record.asks_for_tls())
}

/// A policy turns TLS on for all of a service's ports or for none, so a secure port needs one.
fn callable(details: &Details, metadata: &Metadata, has_tls: bool) -> Vec<Port> {
    let secure = details.secure_port.open();
    let is_callable = |number: &u32| has_tls || Some(*number) != secure;
    let web = secure.filter(is_callable).or(details.port.open().filter(is_callable));
    let grpc = grpc_port(metadata).ok().flatten().filter(is_callable);
    // Spring's management port inherits the server's TLS.
    let management = management_port(details, metadata).filter(|_| web.is_some());
    [port("grpc", grpc), port("http", web), port("management", management)].into_iter().flatten().collect()
}

fn port(name: &str, number: Option<u32>) -> Option<Port> {
    let protocol = if name == "grpc" { Protocol::Grpc } else { Protocol::Http };
    Some(Port { name: name.to_owned(), number: number?, protocol: protocol.into() })
}

/// Spring's starters write -1 for a server that is off.
fn grpc_port(metadata: &Metadata) -> Result<Option<u32>, String> {
    match GRPC_PORT_KEYS.iter().find_map(|key| metadata.get(*key)).map(|number| number.trim().parse::<i32>())
    {
        None | Some(Ok(..=0)) => Ok(None),
        Some(Ok(number @ ..=65_535)) => Ok(Some(number.unsigned_abs())),
        Some(_) => Err(format!("metadata.{GRPC_PORT}: expected a port from 1 to 65535")),
    }
}

/// Only if it is a port of its own.
fn management_port(details: &Details, metadata: &Metadata) -> Option<u32> {
    let number = u32::from(metadata.get(MANAGEMENT_PORT)?.parse::<u16>().ok()?);
    (![0, details.port.number, details.secure_port.number].contains(&number)).then_some(number)
}
