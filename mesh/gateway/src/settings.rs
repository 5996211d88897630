//! The `gateway` section of the settings file.

use std::{collections::HashSet, fmt, num::NonZeroUsize};

use serde::Deserialize;
use weft_proto::{ServiceName, discovery::Protocol, parse_name};
use weft_server::{Network, listener::Proxies};
use weft_wire::Address;

pub use crate::routing::PathPattern;

const MAX_WORKERS: usize = 256;

/// How the gateway serves.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GatewaySettings {
    /// Its threads. The default is the number of CPUs that the process may use.
    pub workers: Option<NonZeroUsize>,
    /// Those whose `x-forwarded-for` is believed.
    pub trusted_proxies: Vec<Network>,
    /// Those whose connections start with a PROXY protocol header.
    pub proxy_protocol: Vec<Network>,
    /// What holds for every route that does not say otherwise, learned ones too.
    pub defaults: Defaults,
    /// The written routes. The first that matches takes the call.
    pub routes: Vec<RouteSettings>,
}

/// What holds for every route.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Defaults {
    /// Off loopback, routes are learned only if this is set.
    pub auth: Option<Auth>,
}

/// Who may use a route.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Auth {
    /// Anyone.
    None,
}

/// A written route.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RouteSettings {
    /// Names it in metrics and logs.
    pub name: String,
    /// The paths that it takes.
    #[serde(rename = "match")]
    pub pattern: PathPattern,
    /// The registered service that gets its calls.
    pub to: Option<ServiceName>,
    /// The name of that service's port.
    pub port: Option<String>,
    /// Fixed addresses, in place of `to`.
    #[serde(default)]
    pub addresses: Vec<FixedAddress>,
    /// Who may use it.
    pub auth: Option<Auth>,
}

/// `HOST:PORT` for gRPC, `http://HOST:PORT` for HTTP/1.1, or `h2c://HOST:PORT` for plain HTTP/2.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct FixedAddress {
    pub(crate) address: Address,
    pub(crate) protocol: Protocol,
}

impl TryFrom<String> for FixedAddress {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (scheme, address) = text.trim().split_once("://").unwrap_or(("grpc", &text));
        let protocol = match &*scheme.to_ascii_lowercase() {
            "grpc" => Protocol::Grpc,
            "http" => Protocol::Http,
            "h2c" => Protocol::H2c,
            _ => return Err("an address starts with http://, h2c:// or, for gRPC, nothing".to_owned()),
        };
        let address = address.trim_end_matches('/').parse::<Address>().map_err(|error| error.to_string())?;
        Ok(Self { address, protocol })
    }
}

impl fmt::Display for FixedAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.protocol {
            Protocol::Http => write!(f, "http://{}", self.address),
            Protocol::H2c => write!(f, "h2c://{}", self.address),
            _ => self.address.fmt(f),
        }
    }
}

impl GatewaySettings {
    /// The number of worker threads.
    pub fn workers(&self) -> usize {
        self.workers.or_else(|| std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get)
    }

    /// The load balancers in front.
    pub fn proxies(&self) -> Proxies {
        Proxies { trusted: self.trusted_proxies.clone(), proxy_protocol: self.proxy_protocol.clone() }
    }

    /// Finds what no single value shows to be wrong. The error starts with the place.
    pub fn check(&self) -> Result<(), String> {
        if self.workers.is_some_and(|workers| workers.get() > MAX_WORKERS) {
            return Err(format!("gateway.workers: at most {MAX_WORKERS}"));
        }
        let mut names = HashSet::new();
        for (index, route) in self.routes.iter().enumerate() {
            let checked = route.check().and_then(|()| match names.insert(route.name.to_ascii_lowercase()) {
                true => Ok(()),
                false => Err(format!("another route is named {}", route.name)),
            });
            checked.map_err(|cause| format!("gateway.routes[{index}]: {cause}"))?;
        }
        Ok(())
    }
}

impl RouteSettings {
    fn check(&self) -> Result<(), String> {
        parse_name(&self.name).map_err(|error| format!("name: {error}"))?;
        if self.to.is_some() != self.addresses.is_empty() {
            return Err("give either `to` or `addresses`".to_owned());
        }
        if self.port.is_some() && self.to.is_none() {
            return Err("`port` names a port of the service in `to`".to_owned());
        }
        Ok(())
    }
}
