//! The `gateway` section of the settings file.

mod auth;
mod quota;
mod route;
pub(crate) mod values;

use std::{
    collections::{BTreeMap, HashSet},
    num::NonZeroUsize,
};

use serde::{Deserialize, de::IgnoredAny};
use weft_proto::units;
use weft_server::{Network, listener::Proxies};

pub(crate) use self::{
    auth::{Auth, JwtSettings, KeySource},
    quota::{KeyPart, QuotaSettings},
    route::{Defaults, HeaderEdits, ReplySettings, RouteSettings, Rules},
    values::{FixedAddress, Header, HttpMethod},
};
use crate::{observe::Destination, routing::matches_text};

const MAX_WORKERS: usize = 256;

/// How the gateway serves.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GatewaySettings {
    workers: Option<NonZeroUsize>,
    pub(crate) access_log: Option<Destination>,
    /// Those whose `x-forwarded-for` is believed.
    #[serde(deserialize_with = "units::section")]
    pub(crate) trusted_proxies: Vec<Network>,
    /// Those whose connections start with a PROXY protocol header.
    #[serde(deserialize_with = "units::section")]
    proxy_protocol: Vec<Network>,
    /// Patterns of registry names and gRPC services.
    #[serde(deserialize_with = "units::section")]
    never_route: Vec<String>,
    #[serde(deserialize_with = "units::section")]
    pub(crate) defaults: Defaults,
    /// The first that matches takes the call.
    #[serde(deserialize_with = "units::section")]
    pub(crate) routes: Vec<RouteSettings>,
    /// Whether more routes come from the config service.
    routes_from_config: bool,
    /// The profiles that it asks for there.
    #[serde(deserialize_with = "units::section")]
    profiles: Vec<String>,
}

/// Routes from elsewhere than the settings file.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ExtraRoutes {
    routes: Option<Vec<RouteSettings>>,
    #[serde(flatten)]
    others: BTreeMap<String, IgnoredAny>,
}

impl ExtraRoutes {
    /// Whether there is a list of routes, if only an empty one.
    pub fn is_stated(&self) -> bool {
        self.routes.is_some()
    }

    /// The keys beside `routes`.
    pub fn other_keys(&self) -> impl Iterator<Item = &str> {
        self.others.keys().map(String::as_str)
    }

    fn routes(&self) -> &[RouteSettings] {
        self.routes.as_deref().unwrap_or_default()
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.routes().len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.routes().is_empty()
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

    /// The profiles under which it reads routes from the config service, if it does.
    pub fn config_profiles(&self) -> Option<&[String]> {
        self.routes_from_config.then_some(&self.profiles)
    }

    /// These settings with more routes after their own.
    pub fn with(&self, extra: &ExtraRoutes) -> Result<Self, String> {
        // Alone first, so that a fault's place is the one in their own file.
        Self { routes: extra.routes().to_vec(), ..self.clone() }.check()?;
        let both = Self { routes: [&self.routes[..], extra.routes()].concat(), ..self.clone() };
        both.check().map(|()| both)
    }

    /// The part that a reload cannot change.
    pub fn fixed_part(&self) -> Self {
        Self { never_route: Vec::new(), defaults: Defaults::default(), routes: Vec::new(), ..self.clone() }
    }

    pub(crate) fn never_routes(&self, name: &str) -> bool {
        self.never_route
            .iter()
            .any(|pattern| matches_text(&pattern.to_lowercase(), name.to_lowercase().bytes()))
    }

    /// Finds what no single value shows to be wrong. The error starts with the place.
    pub fn check(&self) -> Result<(), String> {
        if self.workers.is_some_and(|workers| workers.get() > MAX_WORKERS) {
            return Err(format!("gateway.workers: at most {MAX_WORKERS}"));
        }
        if !self.routes_from_config && !self.profiles.is_empty() {
            return Err("gateway.profiles: these count only with routes_from_config".to_owned());
        }
        self.defaults.check_shared().map_err(|cause| format!("gateway.defaults: {cause}"))?;
        self.defaults.rules().check_roles().map_err(|cause| format!("gateway.defaults: {cause}"))?;
        let mut names = HashSet::new();
        for (index, route) in self.routes.iter().enumerate() {
            let fault = |cause| format!("gateway.routes[{index}]: {cause}");
            route.check().map_err(fault)?;
            route.rules_over(self.defaults.rules()).check_roles().map_err(fault)?;
            if !names.insert(route.name.to_ascii_lowercase()) {
                return Err(fault(format!("another route is named {}", route.name)));
            }
            let mut services = route.to.keys().chain(route.fallback.iter().flat_map(|fallback| &fallback.to));
            if let Some(service) = services.find(|service| self.never_routes(service)) {
                return Err(fault(format!("{service} is in gateway.never_route")));
            }
        }
        Ok(())
    }
}
