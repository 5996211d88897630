//! A cluster's addresses, by priority and weight (gRFC A27).

use std::{
    collections::{BTreeMap, HashSet},
    net::SocketAddr,
};

use envoy_types::pb::envoy::{
    config::{
        core::v3::{self as core, HealthStatus, Locality, SocketAddress, socket_address::PortSpecifier},
        endpoint::v3::{
            ClusterLoadAssignment, Endpoint, LbEndpoint, LocalityLbEndpoints,
            cluster_load_assignment::{Policy, policy::DropOverload},
            endpoint::AdditionalAddress,
            lb_endpoint::HostIdentifier,
        },
    },
    r#type::v3::FractionalPercent,
};

use super::number;
use crate::xds::{
    names::ClusterName,
    snapshot::{Member, Service},
};

/// Why a cluster takes no calls.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::xds) enum Refusal {
    ForcedOpen,
    NoCertificates,
    NoCleartext,
}

/// A client calls the first rank in which it can reach an instance that it has not ejected.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    /// Of another version than the cluster's. So a version that has just lost its instances yields its share
    /// before the client has new routes, and while the mesh is down.
    is_stand_in: bool,
    is_remote: bool,
}

/// The members that have one address.
struct Merged<'a> {
    rank: Rank,
    first: &'a Member,
    weight: u32,
}

pub(in crate::xds) fn endpoints(
    service: &Service,
    cluster: &ClusterName,
    zone: Option<&str>,
) -> ClusterLoadAssignment {
    let merged = merge(service, cluster, zone);
    let mut taken: HashSet<_> = merged.keys().copied().collect();
    // Round robin ignores the weights of endpoints but not of localities, so each weight has a locality.
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for Merged { rank, first, weight } in merged.into_values() {
        let others = first.other_addresses.iter().filter(|other| taken.insert(**other));
        let endpoint = Endpoint {
            address: address(first.address),
            additional_addresses: others
                .map(|other| AdditionalAddress { address: address(*other) })
                .collect(),
            ..Default::default()
        };
        groups.entry((rank, &first.zone, weight)).or_default().push(LbEndpoint {
            health_status: HealthStatus::Healthy.into(),
            host_identifier: Some(HostIdentifier::Endpoint(endpoint)),
            ..Default::default()
        });
    }
    // Clients reject a gap in the priorities.
    let mut ranks: Vec<_> = groups.keys().map(|(rank, ..)| *rank).collect();
    ranks.dedup();
    let localities = groups.into_iter().map(|((rank, zone, weight), lb_endpoints)| LocalityLbEndpoints {
        locality: Some(Locality {
            region: String::new(),
            zone: zone.clone(),
            sub_zone: format!("{}weight-{weight}", if rank.is_stand_in { "stand-in-" } else { "" }),
        }),
        load_balancing_weight: number(weight * lb_endpoints.len() as u32),
        priority: ranks.partition_point(|other| *other < rank) as u32,
        lb_endpoints,
        ..Default::default()
    });
    ClusterLoadAssignment {
        cluster_name: cluster.to_string(),
        endpoints: localities.collect(),
        ..Default::default()
    }
}

/// Clients reject a cluster that has an address twice. It gets its best rank, and there the sum of its weights.
fn merge<'a>(
    service: &'a Service,
    cluster: &ClusterName,
    zone: Option<&str>,
) -> BTreeMap<SocketAddr, Merged<'a>> {
    let split = &service.policy.split;
    let has_share = |version| split.is_empty() || split.get(version).is_some_and(|weight| *weight > 0);
    let mut merged = BTreeMap::new();
    for member in &service.members {
        let is_stand_in = cluster.version.as_ref().is_some_and(|own| *own != member.version);
        if is_stand_in && !has_share(&member.version) {
            continue;
        }
        let rank = Rank { is_stand_in, is_remote: zone != Some(&member.zone) };
        let fresh = || Merged { rank, first: member, weight: 0 };
        let entry = merged.entry(member.address).or_insert_with(fresh);
        if rank < entry.rank {
            *entry = fresh();
        }
        if rank == entry.rank {
            entry.weight += member.weight;
        }
    }
    merged
}

fn address(address: SocketAddr) -> Option<core::Address> {
    let socket = SocketAddress {
        address: address.ip().to_string(),
        port_specifier: Some(PortSpecifier::PortValue(address.port().into())),
        ..Default::default()
    };
    Some(core::Address { address: Some(core::address::Address::SocketAddress(socket)) })
}

/// Dropped calls fail at once, and some clients put the category in the error.
pub(in crate::xds) fn refusing(cluster: &ClusterName, refusal: Refusal) -> ClusterLoadAssignment {
    let category = match refusal {
        Refusal::ForcedOpen => "the breaker is forced open",
        Refusal::NoCertificates => "the service has TLS: use weft xds-bootstrap --backend-tls",
        Refusal::NoCleartext => "the service now has TLS",
    };
    let drop_percentage = Some(FractionalPercent { numerator: 100, ..Default::default() });
    let drop_overloads = vec![DropOverload { category: category.to_owned(), drop_percentage }];
    ClusterLoadAssignment {
        cluster_name: cluster.to_string(),
        policy: Some(Policy { drop_overloads, ..Default::default() }),
        ..Default::default()
    }
}
