//! An immutable snapshot of where a service's calls can go.

use weft_proto::discovery::{Instance, Protocol};
use weft_resilience::{Balancer, Member};

use crate::transport::{Endpoint, Transport};

/// The instances that take a service's calls.
pub struct Target {
    pub(super) balancer: Balancer<Endpoint>,
    /// Some gRPC servers ignore the content type, so a web page's form could call them.
    pub(super) takes_only_grpc: bool,
}

impl Target {
    /// Calls go to the port of this name, or else to each instance's default one.
    pub fn new<'a>(
        instances: impl Iterator<Item = &'a Instance>,
        port: Option<&str>,
        transport: &Transport,
    ) -> Self {
        let members = instances.filter_map(|instance| {
            Some(Member {
                instance: transport.endpoint_of(instance, port)?,
                weight: instance.weight,
                local: !instance.zone.is_empty() && instance.zone.eq_ignore_ascii_case(transport.zone()),
            })
        });
        let members: Vec<_> = members.collect();
        let takes_only_grpc = members.iter().any(|member| member.instance.protocol() == Protocol::Grpc);
        Self { balancer: Balancer::new(members), takes_only_grpc }
    }

    pub(crate) fn of_endpoints(endpoints: Vec<Endpoint>) -> Self {
        let members = endpoints.into_iter().map(|instance| Member { instance, weight: 1, local: false });
        Self { balancer: Balancer::new(members.collect()), takes_only_grpc: false }
    }
}

impl Default for Target {
    fn default() -> Self {
        Self::of_endpoints(Vec::new())
    }
}
