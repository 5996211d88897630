//! Reads an EndpointSlice as instances.

use k8s_openapi::api::discovery::v1::{Endpoint, EndpointPort, EndpointSlice};
use weft_proto::discovery::{CheckKind, HealthCheck, Instance, InstanceStatus, Port, Protocol};

use crate::validate::MAX_PORTS;

#[derive(PartialEq)]
pub(super) struct Slice {
    ports: Vec<Port>,
    members: Vec<Member>,
}

#[derive(PartialEq)]
struct Member {
    /// Its pod's name, or else its address.
    name: String,
    host: String,
    zone: String,
    is_ready: bool,
}

impl From<EndpointSlice> for Slice {
    fn from(slice: EndpointSlice) -> Self {
        let members = slice.endpoints.into_iter().filter_map(member).collect();
        Self { ports: ports(slice.ports.unwrap_or_default()), members }
    }
}

impl Slice {
    pub(super) fn pods(&self) -> impl Iterator<Item = &str> {
        self.members.iter().map(|member| &*member.name)
    }

    /// `status` says whether each is ready.
    pub(super) fn instances(
        &self,
        service: &str,
        namespace: &str,
        exposed: bool,
        version_of: &dyn Fn(&str) -> String,
    ) -> impl Iterator<Item = Instance> {
        self.members.iter().map(move |member| Instance {
            service: service.to_owned(),
            id: format!("{namespace}/{}", member.name),
            host: member.host.clone(),
            ports: self.ports.clone(),
            zone: member.zone.clone(),
            version: version_of(&member.name),
            exposed,
            check: Some(HealthCheck { kind: CheckKind::None.into(), ..HealthCheck::default() }),
            status: if member.is_ready { InstanceStatus::Serving } else { InstanceStatus::Unhealthy }.into(),
            ..Instance::default()
        })
    }
}

/// Nothing for a pod that is stopping.
fn member(endpoint: Endpoint) -> Option<Member> {
    let conditions = endpoint.conditions.unwrap_or_default();
    let host = endpoint.addresses.into_iter().next().filter(|_| conditions.terminating != Some(true))?;
    Some(Member {
        name: endpoint.target_ref.and_then(|pod| pod.name).unwrap_or_else(|| host.clone()),
        host,
        zone: endpoint.zone.unwrap_or_default(),
        // `publishNotReadyAddresses` makes `ready` true whatever the pod says. The API reads absence as true.
        is_ready: conditions.serving.or(conditions.ready).unwrap_or(true),
    })
}

fn stated_protocol(port: &EndpointPort) -> Option<Protocol> {
    let read = |word: &str| match &*word.to_ascii_lowercase() {
        "grpc" => Some(Protocol::Grpc),
        "http" | "https" => Some(Protocol::Http),
        "h2c" | "http2" | "kubernetes.io/h2c" => Some(Protocol::H2c),
        _ => None,
    };
    let by_name = port.name.as_deref().and_then(|name| name.split('-').next()).and_then(read);
    match port.app_protocol.as_deref().and_then(read) {
        // The Gateway API has gRPC backends say this.
        Some(Protocol::H2c) if by_name == Some(Protocol::Grpc) => by_name,
        stated => stated.or(by_name),
    }
}

fn ports(mut ports: Vec<EndpointPort>) -> Vec<Port> {
    ports.retain(|port| port.protocol.as_deref().is_none_or(|protocol| protocol == "TCP"));
    // A slice does not keep its Service's order, and calls go to the first port of their protocol.
    ports.sort_by_key(|port| (stated_protocol(port).map_or(i32::MAX, i32::from), port.port));
    let has_stated = ports.iter().any(|port| stated_protocol(port).is_some());
    let unstated = if has_stated { Protocol::Http } else { Protocol::Grpc };
    let ports = ports.iter().filter_map(|port| {
        Some(Port {
            name: port.name.clone().unwrap_or_default(),
            number: port.port?.try_into().ok()?,
            protocol: stated_protocol(port).unwrap_or(unstated).into(),
        })
    });
    ports.take(MAX_PORTS).collect()
}
