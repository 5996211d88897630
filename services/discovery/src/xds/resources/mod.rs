//! Says a service and its policy in Envoy's messages, within what gRPC's clients read of them.

mod cluster;
mod endpoints;
mod listener;
mod routes;

use std::time::Duration;

use envoy_types::pb::{
    envoy::{
        config::core::v3::{
            AggregatedConfigSource, ApiVersion, ConfigSource, config_source::ConfigSourceSpecifier,
        },
        r#type::matcher::v3::{StringMatcher, string_matcher::MatchPattern},
    },
    google::protobuf::{self, UInt32Value},
};

pub(super) use self::{
    cluster::cluster,
    endpoints::{Refusal, endpoints, refusing},
    listener::listener,
    routes::{clusters_in, route_to, routes},
};

/// Clients count nanoseconds in 64 bits.
const MAX_SECONDS: u64 = 100 * 365 * 86_400;

fn same_stream() -> Option<ConfigSource> {
    Some(ConfigSource {
        resource_api_version: ApiVersion::V3.into(),
        config_source_specifier: Some(ConfigSourceSpecifier::Ads(AggregatedConfigSource {})),
        ..Default::default()
    })
}

fn number(value: u32) -> Option<UInt32Value> {
    Some(UInt32Value { value })
}

fn duration(time: Duration) -> Option<protobuf::Duration> {
    Some(protobuf::Duration {
        seconds: time.as_secs().min(MAX_SECONDS) as i64,
        nanos: time.subsec_nanos() as i32,
    })
}

fn in_any_case(text: &str) -> StringMatcher {
    StringMatcher { ignore_case: true, match_pattern: Some(MatchPattern::Exact(text.to_owned())) }
}
