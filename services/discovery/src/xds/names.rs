//! The names of resources. A name says all that its resource is built from, so every well-formed one exists:
//! before a route uses a cluster, after the last has stopped, and while its service has no instance.

use std::fmt;

use weft_proto::ServiceName;

/// A type of resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Cluster,
    Endpoints,
    Listener,
    Routes,
}

impl Kind {
    /// In the order of sending, in which a route comes after what it leads to.
    pub(super) const ALL: [Self; 4] = [Self::Cluster, Self::Endpoints, Self::Listener, Self::Routes];

    pub(super) fn type_url(self) -> &'static str {
        match self {
            Self::Cluster => "type.googleapis.com/envoy.config.cluster.v3.Cluster",
            Self::Endpoints => "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment",
            Self::Listener => "type.googleapis.com/envoy.config.listener.v3.Listener",
            Self::Routes => "type.googleapis.com/envoy.config.route.v3.RouteConfiguration",
        }
    }

    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Cluster => "cds",
            Self::Endpoints => "eds",
            Self::Listener => "lds",
            Self::Routes => "rds",
        }
    }

    /// Whether a client takes a resource that a response leaves out for deleted.
    pub(super) fn is_sent_whole(self) -> bool {
        matches!(self, Self::Cluster | Self::Listener)
    }
}

/// What a client asks for.
pub(super) enum Name {
    /// The target as the client spells it, such as `Orders:443`.
    Listener(String, ServiceName),
    Routes(ServiceName),
    Cluster(ClusterName),
    Endpoints(ClusterName),
}

impl Name {
    pub(super) fn parse(kind: Kind, text: &str) -> Option<Self> {
        Some(match kind {
            Kind::Listener => {
                let without_port = text.split_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
                Self::Listener(text.to_owned(), without_port.map_or(text, |(name, _)| name).parse().ok()?)
            }
            Kind::Routes => Self::Routes(exact_service(text)?),
            Kind::Cluster => Self::Cluster(ClusterName::parse(text)?),
            Kind::Endpoints => Self::Endpoints(ClusterName::parse(text)?),
        })
    }

    pub(super) fn service(&self) -> &ServiceName {
        match self {
            Self::Listener(_, service) | Self::Routes(service) => service,
            Self::Cluster(cluster) | Self::Endpoints(cluster) => &cluster.service,
        }
    }
}

/// `SERVICE[+tls|+open][/VERSION]`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct ClusterName {
    pub(super) service: ServiceName,
    pub(super) mode: Mode,
    /// In lower case. Nothing means all instances.
    pub(super) version: Option<String>,
}

/// Clients keep a cluster's connections when its TLS changes, so TLS makes it another cluster.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Mode {
    Cleartext,
    Tls,
    /// It refuses every call, for a breaker that is forced open.
    Open,
}

impl ClusterName {
    fn parse(text: &str) -> Option<Self> {
        let (start, version) = text.split_once('/').map_or((text, None), |(start, rest)| (start, Some(rest)));
        let (service, mode) = match start.split_once('+') {
            None => (start, Mode::Cleartext),
            Some((service, "tls")) => (service, Mode::Tls),
            Some((service, "open")) => (service, Mode::Open),
            Some(_) => return None,
        };
        Some(Self { service: exact_service(service)?, mode, version: version.map(str::to_owned) })
    }
}

impl fmt::Display for ClusterName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mode = match self.mode {
            Mode::Cleartext => "",
            Mode::Tls => "+tls",
            Mode::Open => "+open",
        };
        write!(f, "{}{mode}", self.service)?;
        self.version.iter().try_for_each(|version| write!(f, "/{version}"))
    }
}

/// The names that Weft makes up have one spelling.
fn exact_service(text: &str) -> Option<ServiceName> {
    text.parse().ok().filter(|service: &ServiceName| **service == *text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_may_have_any_case_and_a_port() {
        let service = |text| Name::parse(Kind::Listener, text).map(|name| name.service().to_string());
        for text in ["orders", "Orders", "orders:443"] {
            assert_eq!(service(text).as_deref(), Some("orders"));
        }
        for text in ["", "*", "orders:", "orders:grpc", "orders:70000", "shop/orders"] {
            assert_eq!(service(text), None, "{text}");
        }
    }

    #[test]
    fn a_cluster_is_sent_under_the_name_that_was_asked_for() {
        for text in ["orders", "orders+tls", "orders+open", "orders/", "orders+tls/1.0+tls/b"] {
            assert_eq!(ClusterName::parse(text).unwrap().to_string(), text);
        }
        assert!(["Orders", "orders+", "/v1"].into_iter().all(|text| ClusterName::parse(text).is_none()));
    }
}
