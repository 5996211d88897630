//! What a client says of itself in its first request.

use std::net::IpAddr;

use envoy_types::pb::{
    envoy::config::core::v3::{Node, node::UserAgentVersionType},
    google::protobuf::value::Kind,
};
use weft_proto::xds::{BACKEND_TLS_KEY, MUTUAL_TLS, TLS};

const MAX_NAME_CHARS: usize = 100;

pub(super) struct Client {
    pub(super) id: String,
    /// Its library, with the version.
    pub(super) agent: String,
    pub(super) address: IpAddr,
    /// In lower case.
    pub(super) zone: String,
    pub(super) certificates: Certificates,
    pub(super) quirks: Quirks,
}

/// The faults of a client's library that its resources must go around.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Quirks {
    /// Node's client reads a wait of 1 s between retries as 10 s.
    pub(super) misreads_whole_seconds: bool,
    /// Given a timeout, grpcio fails calls long before it has passed: <https://github.com/grpc/grpc/issues/40633>.
    pub(super) times_out_early: bool,
    /// With ejection on, grpc-java can throw in a call that starts just as its instance leaves, and never end it.
    pub(super) loses_calls_with_ejection: bool,
}

/// What a client can call services over TLS with.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Certificates {
    None,
    Authorities,
    AuthoritiesAndOwn,
}

impl Client {
    pub(super) fn new(node: &Node, address: IpAddr) -> Self {
        let version = match &node.user_agent_version_type {
            Some(UserAgentVersionType::UserAgentVersion(version)) => version,
            _ => "",
        };
        let zone = node.locality.as_ref().map_or("", |locality| &locality.zone);
        Self {
            id: shorten(&node.id, MAX_NAME_CHARS),
            agent: shorten(format!("{} {version}", node.user_agent_name).trim(), MAX_NAME_CHARS),
            address,
            zone: shorten(zone, MAX_NAME_CHARS).to_ascii_lowercase(),
            certificates: match metadata(node, BACKEND_TLS_KEY) {
                Some(TLS) => Certificates::Authorities,
                Some(MUTUAL_TLS) => Certificates::AuthoritiesAndOwn,
                _ => Certificates::None,
            },
            quirks: Quirks {
                misreads_whole_seconds: node.user_agent_name.starts_with("gRPC Node"),
                times_out_early: node.user_agent_name.contains("Python"),
                loses_calls_with_ejection: node.user_agent_name.starts_with("gRPC Java"),
            },
        }
    }
}

pub(super) fn metadata<'a>(node: &'a Node, key: &str) -> Option<&'a str> {
    match &node.metadata.as_ref()?.fields.get(key)?.kind {
        Some(Kind::StringValue(text)) => Some(text),
        _ => None,
    }
}

pub(super) fn shorten(text: &str, chars: usize) -> String {
    text.chars().take(chars).collect()
}
