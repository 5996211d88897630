//! The listener, which leads from a target to its service's routes (gRFC A27).

use envoy_types::{
    pb::envoy::{
        config::listener::v3::{ApiListener, Listener},
        extensions::filters::{
            http::router::v3::Router,
            network::http_connection_manager::v3::{
                HttpConnectionManager, HttpFilter, Rds, http_connection_manager::RouteSpecifier,
                http_filter::ConfigType,
            },
        },
    },
    util::pack_any,
};

use super::same_stream;

pub(in crate::xds) fn listener(target: &str, service: &str) -> Listener {
    let router = HttpFilter {
        name: "router".to_owned(),
        config_type: Some(ConfigType::TypedConfig(pack_any(Router::default()))),
        ..Default::default()
    };
    let routes = Rds { config_source: same_stream(), route_config_name: service.to_owned() };
    let manager = HttpConnectionManager {
        route_specifier: Some(RouteSpecifier::Rds(routes)),
        http_filters: vec![router],
        ..Default::default()
    };
    Listener {
        name: target.to_owned(),
        api_listener: Some(ApiListener { api_listener: Some(pack_any(manager)) }),
        ..Default::default()
    }
}
