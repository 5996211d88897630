//! The settings file.

#[cfg(test)]
pub(crate) mod fuzz;
mod load;
mod placeholders;
mod tls;

use std::{
    collections::BTreeMap,
    fmt,
    net::{Ipv4Addr, SocketAddr, ToSocketAddrs},
    path::PathBuf,
    time::Duration,
};

use serde::Deserialize;
use weft_admin::DeclaredTokens;
use weft_client::call::Policy;
use weft_gateway::settings::GatewaySettings;
use weft_proto::{ServiceName, discovery::ServicePolicy, units};
use weft_server::Limits;
use weft_store::RedisLink;

pub(crate) use self::load::DEFAULT_FILE;

/// Long enough for a load balancer to notice that the process is not ready.
const NETWORK_SHUTDOWN_DELAY: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    pub(crate) data: PathBuf,
    pub(crate) database: DatabaseUrl,
    pub(crate) redis: RedisUrl,
    keys: Option<PathBuf>,
    #[serde(deserialize_with = "units::section")]
    pub(crate) config: weft_config::Settings,
    #[serde(deserialize_with = "units::section")]
    pub(crate) queue: weft_queue::Settings,
    #[serde(deserialize_with = "units::section")]
    pub(crate) user: weft_user::Settings,
    #[serde(default, deserialize_with = "units::names")]
    pub(crate) services: BTreeMap<ServiceName, ServicePolicy>,
    #[serde(deserialize_with = "units::section")]
    pub(crate) kubernetes: weft_discovery::KubernetesSettings,
    #[serde(deserialize_with = "units::section")]
    pub(crate) eureka: weft_discovery::EurekaSettings,
    #[serde(deserialize_with = "units::section")]
    pub(crate) listen: Listen,
    #[serde(deserialize_with = "units::section")]
    pub(crate) tls: tls::Tls,
    pub(crate) zone: String,
    pub(crate) require_tokens: bool,
    #[serde(deserialize_with = "units::section")]
    pub(crate) tokens: DeclaredTokens,
    #[serde(deserialize_with = "units::section")]
    pub(crate) limits: Limits,
    #[serde(deserialize_with = "units::section")]
    pub(crate) shutdown: Shutdown,
    #[serde(deserialize_with = "units::section")]
    pub(crate) gateway: GatewaySettings,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Listen {
    pub(crate) gateway: ListenAddress,
    pub(crate) mesh: ListenAddress,
    pub(crate) admin: ListenAddress,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct ListenAddress(pub(crate) SocketAddr);

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Shutdown {
    #[serde(deserialize_with = "units::duration")]
    delay: Option<Duration>,
    /// From the signal to the exit.
    #[serde(deserialize_with = "units::positive_duration")]
    pub(crate) deadline: Duration,
}

/// Nothing means SQLite. It holds a password, so it is never shown.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(try_from = "Option<String>")]
pub(crate) struct DatabaseUrl(pub(crate) Option<String>);

/// Nothing means that each gateway counts alone. It can hold a password too.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(try_from = "Option<String>")]
pub(crate) struct RedisUrl(pub(crate) Option<String>);

impl Default for Settings {
    fn default() -> Self {
        Self {
            data: "./weft-data".into(),
            database: DatabaseUrl::default(),
            redis: RedisUrl::default(),
            keys: None,
            config: weft_config::Settings::default(),
            queue: weft_queue::Settings::default(),
            user: weft_user::Settings::default(),
            services: BTreeMap::new(),
            kubernetes: Default::default(),
            eureka: Default::default(),
            listen: Listen::default(),
            tls: tls::Tls::default(),
            zone: String::new(),
            require_tokens: false,
            tokens: DeclaredTokens::default(),
            limits: Limits::default(),
            shutdown: Shutdown::default(),
            gateway: GatewaySettings::default(),
        }
    }
}

impl Default for Listen {
    fn default() -> Self {
        let [gateway, mesh, admin] =
            [8080, 7400, 7401].map(|port| ListenAddress((Ipv4Addr::LOCALHOST, port).into()));
        Self { gateway, mesh, admin }
    }
}

impl Default for Shutdown {
    fn default() -> Self {
        // Kubernetes kills a pod 30 s after SIGTERM.
        Self { delay: None, deadline: Duration::from_secs(25) }
    }
}

impl Settings {
    /// Replicas must share their keys, so with PostgreSQL there is no default.
    pub(crate) fn key_file(&self) -> Option<PathBuf> {
        self.keys.clone().or_else(|| self.own_key_file())
    }

    /// The key file that the first start makes.
    pub(crate) fn own_key_file(&self) -> Option<PathBuf> {
        (self.keys.is_none() && self.database.0.is_none()).then(|| self.data.join("keys.json"))
    }

    pub(crate) fn redis_link(&self, tls: &weft_tls::Connector) -> anyhow::Result<Option<RedisLink>> {
        Ok(self.redis.0.as_deref().map(RedisLink::new).transpose()?.map(|redis| redis.with_tls(tls)))
    }

    /// How long to serve on after SIGTERM.
    pub(crate) fn shutdown_delay(&self) -> Duration {
        let is_local = self.listen.all().iter().all(|(_, address)| address.is_loopback());
        let default =
            if is_local { Duration::ZERO } else { NETWORK_SHUTDOWN_DELAY.min(self.shutdown.deadline / 2) };
        self.shutdown.delay.unwrap_or(default)
    }

    /// The part that a reload cannot change.
    pub(crate) fn fixed_part(&self) -> Self {
        Self { services: BTreeMap::new(), gateway: self.gateway.fixed_part(), ..self.clone() }
    }

    /// Finds what no single value shows to be wrong. The error starts with the place.
    fn check(&self) -> Result<(), String> {
        if self.shutdown_delay() >= self.shutdown.deadline {
            return Err("shutdown.delay: must be shorter than shutdown.deadline".to_owned());
        }
        for (key, path) in [("data", Some(&self.data)), ("keys", self.keys.as_ref())] {
            if path.is_some_and(|path| path.starts_with("~")) {
                return Err(format!("{key}: only a shell knows `~`: write ${{HOME}}"));
            }
        }
        let listeners = self.listen.all();
        for (index, (name, address)) in listeners.iter().enumerate() {
            if let Some((other, _)) =
                listeners[..index].iter().find(|(_, other)| other == address && address.0.port() > 0)
            {
                return Err(format!("listen.{name}: the same address as listen.{other}"));
            }
        }
        for (service, policy) in &self.services {
            Policy::new(policy).map_err(|fault| format!("services.{service}.{fault}"))?;
        }
        self.kubernetes.check()?;
        self.tls.check()?;
        self.config.check()?;
        self.queue.check(self.redis.0.as_deref())?;
        self.user.check()?;
        self.gateway.check()
    }
}

impl Listen {
    fn all(&self) -> [(&'static str, ListenAddress); 3] {
        [("gateway", self.gateway), ("mesh", self.mesh), ("admin", self.admin)]
    }
}

impl ListenAddress {
    pub(crate) fn is_loopback(self) -> bool {
        self.0.ip().to_canonical().is_loopback()
    }
}

impl TryFrom<String> for ListenAddress {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let address =
            text.trim().to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
        address
            .map(Self)
            .ok_or("expected HOST:PORT, such as 127.0.0.1:8080, or 0.0.0.0:8080 for every interface")
    }
}

impl TryFrom<Option<String>> for DatabaseUrl {
    type Error = &'static str;

    fn try_from(url: Option<String>) -> Result<Self, Self::Error> {
        match url.as_deref().map(str::trim).unwrap_or_default() {
            "" => Ok(Self(None)),
            url if url.starts_with("postgres://") || url.starts_with("postgresql://") => {
                Ok(Self(Some(url.to_owned())))
            }
            _ => Err("expected a postgres:// URL; leave it out for SQLite"),
        }
    }
}

impl TryFrom<Option<String>> for RedisUrl {
    type Error = &'static str;

    fn try_from(url: Option<String>) -> Result<Self, Self::Error> {
        let url = url.map(|url| url.trim().to_owned()).filter(|url| !url.is_empty());
        url.as_deref()
            .map(RedisLink::new)
            .transpose()
            .map_err(|_| "expected a redis:// URL, or rediss:// for TLS")?;
        Ok(Self(url))
    }
}

impl fmt::Debug for RedisUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_some() { "Redis" } else { "none" })
    }
}

impl fmt::Debug for DatabaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_some() { "PostgreSQL" } else { "SQLite" })
    }
}
