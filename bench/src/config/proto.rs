//! The fields that the benchmark needs of each server's messages.

pub mod weft {
    use std::collections::BTreeMap;

    pub const GET: &str = "/weft.config.v1.ConfigService/GetConfig";
    pub const WATCH: &str = "/weft.config.v1.ConfigService/Watch";
    pub const PUBLISH: &str = "/weft.config.v1.ConfigService/Publish";

    /// `GetConfigRequest` and `WatchRequest`.
    #[derive(prost::Message)]
    pub struct Query {
        #[prost(string, tag = "1")]
        pub application: String,
        #[prost(string, repeated, tag = "2")]
        pub profiles: Vec<String>,
    }

    /// `GetConfigResponse` and `WatchResponse`.
    #[derive(prost::Message)]
    pub struct Config {
        #[prost(btree_map = "string, string", tag = "1")]
        pub properties: BTreeMap<String, String>,
    }

    #[derive(prost::Message)]
    pub struct PublishRequest {
        #[prost(string, tag = "1")]
        pub name: String,
        #[prost(string, tag = "2")]
        pub content: String,
    }
}

pub mod etcd {
    pub const WATCH: &str = "/etcdserverpb.Watch/Watch";
    pub const PUT: &str = "/etcdserverpb.KV/Put";

    #[derive(prost::Message)]
    pub struct PutRequest {
        #[prost(string, tag = "1")]
        pub key: String,
        #[prost(string, tag = "2")]
        pub value: String,
    }

    #[derive(prost::Message)]
    pub struct WatchRequest {
        #[prost(message, required, tag = "1")]
        pub create_request: WatchCreateRequest,
    }

    #[derive(prost::Message)]
    pub struct WatchCreateRequest {
        #[prost(string, tag = "1")]
        pub key: String,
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
        #[prost(string, tag = "5")]
        pub value: String,
    }
}
