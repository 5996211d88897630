//! The instances that are registered, whatever the protocol.

use std::net::Ipv4Addr;
use std::time::Duration;

/// Numbered instances go to this many services in turn.
pub const SERVICES: usize = 1_000;
/// Outlasts a trial in which nobody renews.
pub const LONG_LEASE: Duration = Duration::from_secs(1800);

pub const PORT: u16 = 50051;
pub const METADATA: [(&str, &str); 2] = [("commit", "9f3c2a7d41be"), ("team", "checkout")];

#[derive(Clone)]
pub struct Instance {
    pub number: usize,
    pub service: String,
    pub lease: Duration,
    /// How often it has changed.
    pub revision: usize,
}

pub fn service(number: usize) -> String {
    format!("service-{:03}", number % SERVICES)
}

impl Instance {
    pub fn new(number: usize, lease: Duration) -> Self {
        Self { number, service: service(number), lease, revision: 0 }
    }

    /// One that belongs to none of the numbered services.
    pub fn of(service: &str, number: usize) -> Self {
        Self { service: service.into(), ..Self::new(number, LONG_LEASE) }
    }

    /// As long as the name of a Kubernetes pod.
    pub fn id(&self) -> String {
        format!("{}-7d9c5b6f4-{:06x}", self.service, self.number)
    }

    /// Nothing listens there, and nothing calls it.
    pub fn host(&self) -> String {
        Ipv4Addr::from_bits(Ipv4Addr::new(127, 100, 0, 1).to_bits() + self.number as u32).to_string()
    }

    pub fn zone(&self) -> &'static str {
        ["eu-west-1a", "eu-west-1b", "eu-west-1c"][self.number % 3]
    }

    pub fn version(&self) -> String {
        format!("2.14.{}", self.revision)
    }
}
