//! A cluster: the limit on concurrent calls, ejection and TLS (gRFCs A32, A50 and A29).

use std::time::Duration;

use envoy_types::{
    pb::envoy::{
        config::{
            cluster::v3::{
                CircuitBreakers, Cluster, OutlierDetection,
                circuit_breakers::Thresholds,
                cluster::{ClusterDiscoveryType, DiscoveryType, EdsClusterConfig},
            },
            core::v3::{TransportSocket, transport_socket::ConfigType},
        },
        extensions::transport_sockets::tls::v3::{
            CertificateProviderPluginInstance, CertificateValidationContext, CommonTlsContext,
            UpstreamTlsContext, common_tls_context::ValidationContextType,
        },
    },
    util::pack_any,
};
use weft_proto::{discovery::ForcedState, xds::CERTIFICATE_PROVIDER};
use weft_resilience::BreakerConfig;

use super::{duration, in_any_case, number, same_stream};
use crate::xds::{
    client::{Certificates, Quirks},
    names::{ClusterName, Mode},
    snapshot::{MAX_TLS_HOSTS, Service},
};

/// Without a number, clients allow 1,024 calls.
const UNLIMITED: u32 = i32::MAX as u32;
const LONGEST_EJECTION: Duration = Duration::from_secs(30);

pub(in crate::xds) fn cluster(
    service: &Service,
    name: &ClusterName,
    certificates: Certificates,
    quirks: Quirks,
) -> Cluster {
    let max_concurrent = service.policy.bulkhead.map_or(UNLIMITED, |size| size.max_concurrent.min(UNLIMITED));
    let limit = Thresholds { max_requests: number(max_concurrent), ..Default::default() };
    // A client without certificates would reject TLS. It is given no address instead.
    let has_tls = name.mode == Mode::Tls && certificates != Certificates::None;
    let ejects = service.policy.breaker.is_some() || !quirks.loses_calls_with_ejection;
    Cluster {
        name: name.to_string(),
        cluster_discovery_type: Some(ClusterDiscoveryType::Type(DiscoveryType::Eds.into())),
        eds_cluster_config: Some(EdsClusterConfig { eds_config: same_stream(), service_name: String::new() }),
        circuit_breakers: Some(CircuitBreakers { thresholds: vec![limit], ..Default::default() }),
        outlier_detection: ejects.then(|| ejection(service)),
        transport_socket: has_tls.then(|| tls(service, certificates)),
        ..Default::default()
    }
}

/// Clients have no breakers, so a breaker's numbers judge each instance instead.
fn ejection(service: &Service) -> OutlierDetection {
    let is_forced_closed = service.forced_to(ForcedState::Closed).any(str::is_empty);
    // As near as clients come to the gateway's five failures in a row.
    let (window, open_for) = (Duration::from_secs(2), Duration::from_secs(2));
    let default = BreakerConfig { min_calls: 5, error_percent: 90, window, open_for, ..Default::default() };
    let rule = service.policy.breaker.filter(|_| !is_forced_closed).unwrap_or(default);
    OutlierDetection {
        interval: duration(rule.window),
        base_ejection_time: duration(rule.open_for),
        max_ejection_time: duration(rule.open_for.max(LONGEST_EJECTION)),
        failure_percentage_request_volume: number(rule.min_calls),
        // Clients eject above the threshold, and a breaker opens at it.
        failure_percentage_threshold: number(rule.error_percent.saturating_sub(1)),
        enforcing_failure_percentage: number(100),
        enforcing_success_rate: number(0),
        // Clients count every status but OK as a failure. These two keep them from ejecting all instances.
        failure_percentage_minimum_hosts: number(2),
        max_ejection_percent: number(50),
        ..Default::default()
    }
}

fn tls(service: &Service, certificates: Certificates) -> TransportSocket {
    let server_name = service.tls.as_ref().map_or("", |tls| &tls.server_name);
    let mut names: Vec<_> = match server_name {
        "" => service.hosts().into_iter().take(MAX_TLS_HOSTS).collect(),
        name => vec![name],
    };
    // An empty list would let every certificate pass.
    names.extend(names.is_empty().then_some("nobody.invalid"));
    let provider = CertificateProviderPluginInstance {
        instance_name: CERTIFICATE_PROVIDER.to_owned(),
        ..Default::default()
    };
    #[expect(deprecated, reason = "gRPC's clients read only this field")]
    let validation = CertificateValidationContext {
        ca_certificate_provider_instance: Some(provider.clone()),
        match_subject_alt_names: names.into_iter().map(in_any_case).collect(),
        ..Default::default()
    };
    let common = CommonTlsContext {
        tls_certificate_provider_instance: (certificates == Certificates::AuthoritiesAndOwn)
            .then_some(provider),
        validation_context_type: Some(ValidationContextType::ValidationContext(validation)),
        ..Default::default()
    };
    let is_address = server_name.parse::<std::net::IpAddr>().is_ok();
    let sni = if is_address { String::new() } else { server_name.to_owned() };
    let context = UpstreamTlsContext { common_tls_context: Some(common), sni, ..Default::default() };
    TransportSocket {
        name: "envoy.transport_sockets.tls".to_owned(),
        config_type: Some(ConfigType::TypedConfig(pack_any(context))),
    }
}
