//! Short ways to use a mesh's registry.

use std::time::Duration;

use weft_client::Mesh;
use weft_proto::discovery::{discovery_service_client::DiscoveryServiceClient, *};

use super::{Backend, Client, Weft, eventually, reaches, secs, with_token};

/// The shortest that the registry takes.
pub const SHORT_LEASE: Duration = secs(2);

/// An instance under the gRPC check, whose lease outlasts the test.
pub fn instance(service: &str, address: impl ToString) -> Instance {
    let lease = secs(3600).try_into().ok();
    Instance { service: service.into(), address: address.to_string(), lease, ..Instance::default() }
}

pub fn exposed(service: &str, address: impl ToString) -> Instance {
    Instance { exposed: true, ..instance(service, address) }
}

/// An instance that nothing ever connects to, and that is serving at once.
pub fn unchecked(service: &str, id: &str) -> Instance {
    let check = Some(HealthCheck { kind: CheckKind::None.into(), ..HealthCheck::default() });
    Instance { id: id.into(), check, ..instance(service, "127.0.0.1:9") }
}

pub fn short_lived(instance: Instance) -> Instance {
    Instance { lease: SHORT_LEASE.try_into().ok(), ..instance }
}

/// Names one registration.
#[derive(Debug)]
pub struct Lease {
    pub instance: Instance,
    pub id: String,
}

impl Lease {
    pub fn renewal(&self) -> RenewRequest {
        let Instance { service, id, .. } = self.instance.clone();
        RenewRequest { service, id, lease_id: self.id.clone() }
    }

    pub fn ending(&self) -> DeregisterRequest {
        let RenewRequest { service, id, lease_id } = self.renewal();
        DeregisterRequest { service, id, lease_id }
    }
}

impl Weft {
    pub fn discovery(&self) -> DiscoveryServiceClient<Client> {
        DiscoveryServiceClient::new(with_token(self.mesh, self.token()))
    }

    /// The Rust client's handle on this mesh.
    pub fn client(&self) -> Mesh {
        Mesh::at(self.mesh.to_string()).token(self.token().unwrap_or_default()).build().unwrap()
    }

    pub async fn try_register(&self, instance: Instance) -> Result<Lease, tonic::Status> {
        let request = RegisterRequest { instance: Some(instance), ..RegisterRequest::default() };
        let reply = self.discovery().register(request).await?.into_inner();
        Ok(Lease { instance: reply.instance.unwrap(), id: reply.lease_id })
    }

    /// Registers once, and never renews.
    pub async fn register(&self, instance: Instance) -> Lease {
        self.try_register(instance).await.unwrap()
    }

    /// Registers, and waits until the instance is serving.
    pub async fn join(&self, instance: Instance) -> Lease {
        let lease = self.register(instance).await;
        let Instance { service, id, .. } = &lease.instance;
        eventually("the instance is serving", async || self.resolve(service).await.contains(id)).await;
        lease
    }

    /// Exposes a backend of the echo service, and waits until the gateway calls it.
    pub async fn expose(&self, service: &str, backend: &Backend) -> Lease {
        let lease = self.register(exposed(service, backend.address)).await;
        reaches(self.gateway, backend.version()).await;
        lease
    }

    /// Says whether it removed the instance.
    pub async fn deregister(&self, lease: &Lease) -> bool {
        self.discovery().deregister(lease.ending()).await.unwrap().into_inner().removed
    }

    /// The ids of the instances that take calls.
    pub async fn resolve(&self, service: &str) -> Vec<String> {
        let reply = self.discovery().resolve(ResolveRequest { service: service.into() }).await.unwrap();
        reply.into_inner().instances.into_iter().map(|instance| instance.id).collect()
    }

    /// The instances, whatever their status.
    pub async fn instances(&self, service: &str) -> Vec<Instance> {
        let request = ListInstancesRequest { service: service.into(), page_size: 1000, ..Default::default() };
        self.discovery().list_instances(request).await.unwrap().into_inner().instances
    }

    /// Waits until the service's only instance has this status, and gives the reason.
    pub async fn becomes(&self, service: &str, status: InstanceStatus) -> String {
        let mut found = Vec::new();
        eventually(&format!("{service} is {status:?}"), async || {
            found = self.instances(service).await;
            matches!(&found[..], [only] if only.status() == status)
        })
        .await;
        found.remove(0).status_reason
    }
}
