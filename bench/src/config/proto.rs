//! The fields that the benchmark needs of Weft's messages.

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
