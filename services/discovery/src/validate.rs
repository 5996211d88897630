//! Checks a registration, and fills in its defaults.

use std::{collections::HashSet, net::IpAddr, ops::RangeInclusive, time::Duration};

use weft_proto::{
    ServiceName,
    discovery::{CheckKind, HealthCheck, Instance, Port, Protocol},
    parse_name,
};
use weft_wire::{Address, AddressGuard};

const DEFAULT_LEASE: Duration = Duration::from_secs(10);
pub(crate) const LEASES: RangeInclusive<Duration> = Duration::from_secs(2)..=Duration::from_secs(3600);
pub(crate) const MAX_PORTS: usize = 16;
pub(crate) const MAX_WEIGHT: u32 = 10_000;
const MAX_METADATA_ENTRIES: usize = 64;
const MAX_METADATA_BYTES: usize = 8 * 1024;
const LOOKUP_TIME: Duration = Duration::from_secs(1);

/// The error is the cause of the refusal.
pub(crate) fn instance(mut instance: Instance, caller: IpAddr) -> Result<Instance, String> {
    instance.service = service(&instance.service)?.to_string();
    instance.kubernetes_namespace.clear();
    locate(&mut instance, caller)?;
    if instance.id.is_empty() {
        instance.id.clone_from(&instance.address);
    }
    text("id", &instance.id, 260)?;
    text("zone", &instance.zone, 63)?;
    text("version", &instance.version, 63)?;
    instance.weight = instance.weight.max(1);
    if instance.weight > MAX_WEIGHT {
        return Err(format!("weight: at most {MAX_WEIGHT}"));
    }
    let metadata_bytes: usize = instance.metadata.iter().map(|(key, value)| key.len() + value.len()).sum();
    if instance.metadata.len() > MAX_METADATA_ENTRIES || metadata_bytes > MAX_METADATA_BYTES {
        return Err(format!(
            "metadata: at most {MAX_METADATA_ENTRIES} entries and {MAX_METADATA_BYTES} bytes"
        ));
    }
    let lease = instance.lease.map_or(Some(DEFAULT_LEASE), |lease| lease.try_into().ok());
    let lease = lease.filter(|lease| LEASES.contains(lease)).ok_or("lease: from 2s to 1h")?;
    instance.lease = lease.try_into().ok();
    instance.check = Some(check(instance.check.take().unwrap_or_default(), &instance.ports)?);
    Ok(instance)
}

pub(crate) fn service(name: &str) -> Result<ServiceName, String> {
    let service = name.parse::<ServiceName>().map_err(|error| format!("service: {error}"))?;
    if service.starts_with("weft.") {
        return Err("service: names that start with `weft.` are Weft's own".to_owned());
    }
    Ok(service)
}

/// Whether it can name a gRPC service or method.
pub(crate) fn is_grpc_name(name: &str) -> bool {
    (1..=255).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._".contains(&byte))
}

/// Makes `address`, `host` and `ports` agree.
fn locate(instance: &mut Instance, caller: IpAddr) -> Result<(), String> {
    let given = Some(&instance.address)
        .filter(|address| !address.is_empty())
        .map(|address| address.parse::<Address>());
    let given = given.transpose().map_err(|error| format!("address: {error}"))?;
    if instance.host.is_empty() {
        instance.host =
            given.as_ref().map_or_else(|| caller.to_string(), |address| address.host().to_owned());
    }
    if instance.ports.is_empty() {
        let number = given.as_ref().ok_or("give an address, or ports")?.port().into();
        instance.ports.push(Port { number, ..Port::default() });
    }
    if instance.ports.len() > MAX_PORTS {
        return Err(format!("ports: at most {MAX_PORTS}"));
    }
    let mut names = HashSet::new();
    for port in &mut instance.ports {
        Address::new(&instance.host, port.number).map_err(|error| format!("host or port: {error}"))?;
        let (protocol, default_name) =
            match Protocol::try_from(port.protocol).map_err(|_| "ports: unknown protocol")? {
                Protocol::Unspecified | Protocol::Grpc => (Protocol::Grpc, "grpc"),
                Protocol::Http => (Protocol::Http, "http"),
                Protocol::H2c => (Protocol::H2c, "h2c"),
            };
        port.set_protocol(protocol);
        let name = if port.name.is_empty() { default_name } else { &port.name };
        port.name = parse_name(name).map_err(|error| format!("ports: {error}"))?;
        if !names.insert(port.name.clone()) {
            return Err(format!("ports: two have the name {}", port.name));
        }
    }
    let address =
        Address::new(&instance.host, instance.ports[0].number).map_err(|error| error.to_string())?;
    if given.is_some_and(|given| given != address) {
        return Err(format!("address: differs from the host and the first port, which are {address}"));
    }
    (instance.host, instance.address) = (address.host().to_owned(), address.to_string());
    Ok(())
}

fn check(mut check: HealthCheck, ports: &[Port]) -> Result<HealthCheck, String> {
    let port = ports.iter().find(|port| check.port.is_empty() || port.name.eq_ignore_ascii_case(&check.port));
    let port = port.ok_or("check: the instance has no port of that name")?;
    check.port.clone_from(&port.name);
    let kind = match CheckKind::try_from(check.kind).map_err(|_| "check: unknown kind")? {
        CheckKind::Unspecified if port.protocol() == Protocol::Grpc => CheckKind::Grpc,
        CheckKind::Unspecified => CheckKind::Http,
        CheckKind::Grpc if port.protocol() == Protocol::Http => {
            return Err("check: gRPC needs an HTTP/2 port".into());
        }
        kind => kind,
    };
    check.set_kind(kind);
    text("check: grpc_service", &check.grpc_service, 255)?;
    text("check: http_path", &check.http_path, 255)?;
    if kind == CheckKind::Http && check.http_path.is_empty() {
        check.http_path = "/".to_owned();
    }
    let is_path =
        check.http_path.starts_with('/') && check.http_path.parse::<http::uri::PathAndQuery>().is_ok();
    if kind == CheckKind::Http && !is_path {
        return Err("check: http_path is a path such as /healthz".to_owned());
    }
    Ok(check)
}

/// A field that is shown in tables and logs.
pub(crate) fn text(field: &str, value: &str, max_bytes: usize) -> Result<(), String> {
    if value.len() > max_bytes || value.contains(char::is_control) {
        return Err(format!("{field}: at most {max_bytes} bytes, with no control characters"));
    }
    Ok(())
}

pub(crate) fn lease_id(given: String) -> Result<String, String> {
    if given.len() > 64 || !given.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
        return Err("lease_id: at most 64 letters, digits and `-`".to_owned());
    }
    Ok(if given.is_empty() { uuid::Uuid::new_v4().to_string() } else { given })
}

/// A name that does not resolve yet is let in: every connection is checked again.
pub(crate) async fn addresses(instance: &Instance, guard: &AddressGuard) -> Result<(), String> {
    let address = instance.address.parse::<Address>().map_err(|error| error.to_string())?;
    let resolved = tokio::time::timeout(LOOKUP_TIME, address.resolve()).await.ok().and_then(Result::ok);
    for host in resolved.unwrap_or_default() {
        instance.ports.iter().try_for_each(|port| guard.check((host.ip(), port.number as u16).into()))?;
    }
    Ok(())
}
