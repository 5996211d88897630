//! The fields that the benchmark needs of Weft's messages.

use std::collections::BTreeMap;

use super::instance::{self, METADATA, PORT};

pub const REGISTER: &str = "/weft.discovery.v1.DiscoveryService/Register";
pub const RENEW: &str = "/weft.discovery.v1.DiscoveryService/Renew";
pub const RESOLVE: &str = "/weft.discovery.v1.DiscoveryService/Resolve";
pub const WATCH: &str = "/weft.discovery.v1.DiscoveryService/Watch";

const CHECK_KIND_NONE: i32 = 3;

#[derive(prost::Message)]
pub struct Instance {
    #[prost(string, tag = "1")]
    service: String,
    #[prost(string, tag = "2")]
    pub id: String,
    #[prost(string, tag = "3")]
    address: String,
    #[prost(string, tag = "6")]
    zone: String,
    #[prost(string, tag = "7")]
    pub version: String,
    #[prost(btree_map = "string, string", tag = "9")]
    metadata: BTreeMap<String, String>,
    #[prost(message, required, tag = "11")]
    lease: Duration,
    #[prost(message, required, tag = "12")]
    check: HealthCheck,
}

impl From<&instance::Instance> for Instance {
    fn from(instance: &instance::Instance) -> Self {
        Self {
            service: instance.service.clone(),
            id: instance.id(),
            address: format!("{}:{PORT}", instance.host()),
            zone: instance.zone().into(),
            version: instance.version(),
            metadata: METADATA.map(|(key, value)| (key.into(), value.into())).into(),
            lease: Duration { seconds: instance.lease.as_secs() },
            check: HealthCheck { kind: CHECK_KIND_NONE },
        }
    }
}

#[derive(prost::Message)]
struct Duration {
    #[prost(uint64, tag = "1")]
    seconds: u64,
}

#[derive(prost::Message)]
struct HealthCheck {
    #[prost(int32, tag = "1")]
    kind: i32,
}

#[derive(prost::Message)]
pub struct RegisterRequest {
    #[prost(message, required, tag = "1")]
    pub instance: Instance,
    #[prost(string, tag = "2")]
    pub lease_id: String,
}

#[derive(prost::Message)]
pub struct RenewRequest {
    #[prost(string, tag = "1")]
    pub service: String,
    #[prost(string, tag = "2")]
    pub id: String,
    #[prost(string, tag = "3")]
    pub lease_id: String,
}

/// `ResolveRequest` and `WatchRequest`.
#[derive(prost::Message)]
pub struct Query {
    #[prost(string, tag = "1")]
    pub service: String,
}

#[derive(prost::Message)]
pub struct ResolveResponse {
    #[prost(message, repeated, tag = "1")]
    pub instances: Vec<Instance>,
}

#[derive(prost::Message)]
pub struct WatchResponse {
    #[prost(message, repeated, tag = "5")]
    pub changes: Vec<Change>,
}

#[derive(prost::Message)]
pub struct Change {
    #[prost(message, required, tag = "2")]
    pub instance: Instance,
}
