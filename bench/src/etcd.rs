//! The fields that the benchmarks need of etcd's messages.

pub const PUT: &str = "/etcdserverpb.KV/Put";
pub const RANGE: &str = "/etcdserverpb.KV/Range";
pub const WATCH: &str = "/etcdserverpb.Watch/Watch";
pub const GRANT: &str = "/etcdserverpb.Lease/LeaseGrant";
pub const KEEP_ALIVE: &str = "/etcdserverpb.Lease/LeaseKeepAlive";

#[derive(prost::Message)]
pub struct PutRequest {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(bytes, tag = "2")]
    pub value: Vec<u8>,
    #[prost(int64, tag = "3")]
    pub lease: i64,
}

/// `RangeRequest` and `WatchCreateRequest`.
#[derive(prost::Message)]
pub struct Keys {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, tag = "2")]
    pub range_end: String,
}

#[derive(prost::Message)]
pub struct RangeResponse {
    #[prost(message, repeated, tag = "2")]
    pub kvs: Vec<KeyValue>,
}

#[derive(prost::Message)]
pub struct WatchRequest {
    #[prost(message, required, tag = "1")]
    pub create_request: Keys,
}

#[derive(prost::Message)]
pub struct WatchResponse {
    #[prost(message, repeated, tag = "11")]
    pub events: Vec<Event>,
}

#[derive(prost::Message)]
pub struct Event {
    #[prost(message, required, tag = "2")]
    pub kv: KeyValue,
}

#[derive(prost::Message)]
pub struct KeyValue {
    #[prost(bytes, tag = "5")]
    pub value: Vec<u8>,
}

#[derive(prost::Message)]
pub struct GrantRequest {
    #[prost(int64, tag = "1")]
    pub ttl: i64,
    #[prost(int64, tag = "2")]
    pub id: i64,
}

#[derive(prost::Message)]
pub struct KeepAliveRequest {
    #[prost(int64, tag = "1")]
    pub id: i64,
}

#[derive(prost::Message)]
pub struct KeepAliveResponse {
    /// Zero if the lease has run out.
    #[prost(int64, tag = "3")]
    pub ttl: i64,
}
