//! The URL of a Redis: one server, a set of Sentinels, or a Cluster.

use std::fmt;

use redis::{ConnectionInfo, IntoConnectionInfo, ProtocolVersion};
use serde::Deserialize;

const EXPECTED: &str = "expected redis://HOST:PORT, redis+sentinel://HOST:PORT,HOST:PORT/MASTER, or redis+cluster://HOST:PORT,HOST:PORT; with rediss in place of redis for TLS";

/// It can hold passwords, so it is never shown.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct RedisAddress(String);

#[derive(Clone)]
pub(super) enum Topology {
    Single(ConnectionInfo),
    /// Of `login`, only the user, the password and the database count.
    Sentinel {
        sentinels: Vec<ConnectionInfo>,
        master: String,
        login: ConnectionInfo,
    },
    Cluster(Vec<ConnectionInfo>),
}

impl RedisAddress {
    pub(super) fn topology(&self) -> Option<Topology> {
        // The scripts' replies are read as RESP2 gives them.
        let parse = |url: String| {
            url.into_connection_info()
                .ok()
                .filter(|info| info.redis_settings().protocol() == ProtocolVersion::RESP2)
        };
        let (scheme, rest) = self.0.split_once("://")?;
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (login, rest) = rest.split_at(rest.rfind('@').map_or(0, |at| at + 1));
        let (hosts, path) = rest.split_once('/').unwrap_or((rest, ""));
        let scheme = scheme.to_ascii_lowercase();
        let (transport, kind) = scheme.split_once('+').unwrap_or((&scheme, ""));
        // These would end the login early, and a part of the password would become the host.
        let with_login = |scheme: &str, login: &str, rest: &str| {
            parse(format!("{scheme}://{login}{rest}")).filter(|_| !login.contains(['/', '?', '#']))
        };
        let nodes = |login: &str| {
            hosts.split(',').map(|host| with_login(transport, login, host.trim())).collect::<Option<_>>()
        };
        match (transport, kind) {
            ("redis" | "rediss", "cluster") if path.is_empty() && query.is_empty() => {
                nodes(login).map(Topology::Cluster)
            }
            ("redis" | "rediss", "sentinel") => {
                let (master, database) = path.split_once('/').unwrap_or((path, ""));
                let own_login = match query {
                    "" => String::new(),
                    _ => format!(":{}@", query.strip_prefix("sentinel_password=")?),
                };
                let login = with_login("redis", login, &format!("master/{database}"))
                    .filter(|_| !master.is_empty())?;
                Some(Topology::Sentinel { sentinels: nodes(&own_login)?, master: master.to_owned(), login })
            }
            _ => parse(self.0.clone()).map(Topology::Single),
        }
    }
}

impl TryFrom<String> for RedisAddress {
    type Error = &'static str;

    fn try_from(url: String) -> Result<Self, Self::Error> {
        Some(Self(url.trim().to_owned())).filter(|address| address.topology().is_some()).ok_or(EXPECTED)
    }
}

impl fmt::Debug for RedisAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Redis")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_of_a_password_is_taken_for_a_host() {
        for url in [
            "redis+sentinel://a/main?sentinel_password=p@ss#1",
            "redis+sentinel://:p@ss#1@a/main",
            "redis+cluster://:p@ss#1@a,b",
        ] {
            assert!(RedisAddress::try_from(url.to_owned()).is_err(), "{url}");
            assert!(RedisAddress::try_from(url.replace('#', "%23")).is_ok(), "{url}");
        }
    }
}
