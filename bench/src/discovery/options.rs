//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum, value_parser};

use super::server::Kind;
use crate::arguments;

/// Measures Weft's discovery beside etcd and the Eureka server.
#[derive(Parser)]
pub struct Options {
    /// The parts to run [default: all]
    #[arg(value_enum)]
    parts: Vec<Part>,
    /// Servers to measure, comma-separated [default: all]
    #[arg(long, value_enum, value_delimiter = ',')]
    only: Vec<Kind>,
    /// Length of each measured window of registrations
    #[arg(long = "seconds", value_name = "SECONDS", default_value = "1.5", value_parser = arguments::seconds)]
    pub window: Duration,
    /// Windows for each row of registrations; the median is reported
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u16).range(1..))]
    pub rounds: u16,
    /// Measured changes for each row of watchers; polled servers get a fortieth as many
    #[arg(long, default_value_t = 200, value_parser = value_parser!(u16).range(1..))]
    pub changes: u16,
    /// Instances that renew their leases
    #[arg(long, default_value_t = 50_000, value_parser = value_parser!(u32).range(1..=400_000))]
    pub instances: u32,
    /// Connections that the renewing instances share
    #[arg(long, default_value_t = 1_000, value_parser = value_parser!(u16).range(1..))]
    pub connections: u16,
    /// Length of the measured window of renewals
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = arguments::seconds)]
    pub hold: Duration,
    /// The longest wait for each JVM's rate to become steady
    #[arg(long, value_name = "SECONDS", default_value = "16", value_parser = arguments::seconds)]
    pub warm_up: Duration,
    /// The Weft binary [default: the repository's target/release/weft]
    #[arg(long, value_name = "PATH", env = "WEFT_BIN")]
    pub weft: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Part {
    /// New instances, as fast as they are taken
    Register,
    /// A change reaching many watchers
    Watch,
    /// The cost of keeping many instances registered
    Renew,
}

impl Options {
    pub fn runs(&self, part: Part) -> bool {
        self.parts.is_empty() || self.parts.contains(&part)
    }

    pub fn kinds(&self) -> impl Iterator<Item = Kind> {
        Kind::value_variants().iter().copied().filter(|kind| self.only.is_empty() || self.only.contains(kind))
    }
}
