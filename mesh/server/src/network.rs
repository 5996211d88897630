//! Ranges of IP addresses in the settings.

use std::net::{IpAddr, Ipv6Addr};

use ipnet::IpNet;

/// An address such as `10.0.0.7`, or a range such as `10.0.0.0/8`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Network(IpNet);

impl Network {
    /// Whether any of `networks` holds `address`.
    pub fn any_holds(networks: &[Self], address: IpAddr) -> bool {
        networks.iter().any(|network| network.0.contains(&address.to_canonical()))
    }

    /// What limits count as one origin: an IPv4 address, or an IPv6 /64, which one host can own.
    pub fn origin_of(address: IpAddr) -> IpAddr {
        match address.to_canonical() {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() & (u128::MAX << 64)).into(),
            address => address,
        }
    }
}

impl std::fmt::Display for Network {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl TryFrom<String> for Network {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let text = text.trim();
        let network = text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from));
        network.map(canonical).map(Self).ok_or("expected an IP address or a range such as 10.0.0.0/8")
    }
}

/// Addresses are compared as IPv4 where they can be, so `::ffff:10.0.0.7` would hold none.
fn canonical(network: IpNet) -> IpNet {
    let bits = network.prefix_len().checked_sub(96).filter(|_| network.addr().to_canonical().is_ipv4());
    bits.and_then(|bits| IpNet::new(network.addr().to_canonical(), bits).ok()).unwrap_or(network)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ipv4_range_may_be_written_as_ipv6() {
        let parse = |text: &str| Network::try_from(text.to_owned()).unwrap();
        assert_eq!(parse("::ffff:10.0.0.7"), parse("10.0.0.7"));
        assert_eq!(parse("::ffff:10.0.0.0/104"), parse("10.0.0.0/8"));
    }
}
