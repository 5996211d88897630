//! Backends' addresses, and the ones that Weft refuses to call.

use std::{
    fmt, io,
    net::{IpAddr, Ipv6Addr, SocketAddr, UdpSocket},
    str::FromStr,
};

/// A host and a port. The host is an IP address or a DNS name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Address {
    host: String,
    port: u16,
}

/// Why a text is not an address.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum AddressError {
    /// There is no port, or it is out of range.
    #[error("an address is HOST:PORT with a port from 1 to 65535, such as 127.0.0.1:50051 or [::1]:50051")]
    Port,
    /// The host is neither an IP address nor a DNS name.
    #[error("the host is neither an IP address nor a DNS name")]
    Host,
}

impl Address {
    /// Checks a host and a port.
    pub fn new(host: &str, port: u32) -> Result<Self, AddressError> {
        let port = u16::try_from(port).ok().filter(|&port| port > 0).ok_or(AddressError::Port)?;
        let bare = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
        if let Ok(ip) = bare.parse::<IpAddr>() {
            return Ok(SocketAddr::new(ip, port).into());
        }
        let is_label = |label: &str| {
            (1..=63).contains(&label.len())
                && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        let name = host.strip_suffix('.').unwrap_or(host);
        // Resolvers read `127.1` and `2130706433` as IP addresses.
        let is_numeric = name.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
        if name.len() > 253 || is_numeric || !name.split('.').all(is_label) {
            return Err(AddressError::Host);
        }
        Ok(Self { host: host.to_ascii_lowercase(), port })
    }

    /// Reads `HOST:PORT`, or `HOST` alone.
    pub fn with_default_port(text: &str, port: u16) -> Result<Self, AddressError> {
        if text.contains(':') && !text.ends_with(']') { text.parse() } else { Self::new(text, port.into()) }
    }

    /// The host, without brackets.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The port.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Looks the host up.
    pub async fn resolve(&self) -> io::Result<Vec<SocketAddr>> {
        Ok(tokio::net::lookup_host((self.host(), self.port)).await?.collect())
    }
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        Self { host: address.ip().to_canonical().to_string(), port: address.port() }
    }
}

impl FromStr for Address {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        let (host, port) = text.trim().rsplit_once(':').ok_or(AddressError::Port)?;
        if host.contains(':') && !host.starts_with('[') {
            return Err(AddressError::Port);
        }
        Self::new(host, port.parse().map_err(|_| AddressError::Port)?)
    }
}

impl TryFrom<String> for Address {
    type Error = AddressError;

    fn try_from(text: String) -> Result<Self, AddressError> {
        text.parse()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// Keeps registrations from pointing Weft at a cloud's metadata service or at itself.
///
/// It judges resolved addresses, at registration and again at every connection, since DNS can change.
#[derive(Clone, Debug, Default)]
pub struct AddressGuard {
    own: Vec<SocketAddr>,
}

/// EC2's metadata service over IPv6, which is not in the link-local range.
const EC2_METADATA: Ipv6Addr = Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254);

impl AddressGuard {
    /// A guard for a process that listens on `own`.
    pub fn new(own: impl IntoIterator<Item = SocketAddr>) -> Self {
        Self { own: own.into_iter().collect() }
    }

    /// Says why `address` must not be called, if so.
    pub fn check(&self, address: SocketAddr) -> Result<(), String> {
        let ip = address.ip().to_canonical();
        let is_link_local = match ip {
            IpAddr::V4(ip) => ip.is_link_local(),
            IpAddr::V6(ip) => ip.is_unicast_link_local() || ip == EC2_METADATA,
        };
        let is_own = |own: &SocketAddr| {
            // Only an address of this machine can be bound.
            own.port() == address.port()
                && (own.ip().to_canonical() == ip
                    || own.ip().is_unspecified() && UdpSocket::bind((ip, 0)).is_ok())
        };
        if is_link_local {
            Err(format!("{ip} is a link-local address"))
        } else if ip.is_unspecified() || ip.is_multicast() {
            Err(format!("{ip} is not the address of one host"))
        } else if self.own.iter().any(is_own) {
            Err(format!("{address} is one of Weft's own ports"))
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_address_has_one_spelling() {
        for (typed, clean) in [
            (" Orders.Internal:80 ", "orders.internal:80"),
            ("[0:0::1]:80", "[::1]:80"),
            ("[::ffff:127.0.0.1]:80", "127.0.0.1:80"),
        ] {
            assert_eq!(typed.parse::<Address>().unwrap().to_string(), clean);
        }
    }

    #[test]
    fn a_bad_address_says_which_part_is_wrong() {
        for text in ["orders", "orders:0", "orders:65536", "::1", "http://orders:80"] {
            assert_eq!(text.parse::<Address>(), Err(AddressError::Port), "{text}");
        }
        for text in [":80", "a b:80", "user@host:80", "127.1:80", "a..b:80"] {
            assert_eq!(text.parse::<Address>(), Err(AddressError::Host), "{text}");
        }
    }

    #[test]
    fn the_guard_refuses_link_local_addresses_and_own_ports() {
        let guard = AddressGuard::new(["0.0.0.0:7400", "127.0.0.1:7401"].map(|own| own.parse().unwrap()));
        let allows = |text: &str| guard.check(text.parse().unwrap()).is_ok();
        for text in
            ["169.254.1.1:80", "[::ffff:169.254.1.1]:80", "[fe80::1]:80", "0.0.0.0:7401", "127.0.0.9:7400"]
        {
            assert!(!allows(text), "{text}");
        }
        for text in ["127.0.0.1:50051", "127.0.0.9:7401", "192.0.2.1:7400"] {
            assert!(allows(text), "{text}");
        }
    }
}
