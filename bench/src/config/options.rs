//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum, value_parser};

use crate::arguments;

/// Measures the Weft config service beside Spring Cloud Config Server and etcd.
#[derive(Parser)]
pub struct Options {
    /// The parts to run [default: all]
    #[arg(value_enum)]
    parts: Vec<Part>,
    /// Length of each measured window of reads
    #[arg(long = "seconds", value_name = "SECONDS", default_value = "1", value_parser = arguments::seconds)]
    pub window: Duration,
    /// Windows for each row of reads; the median is reported
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u16).range(1..))]
    pub rounds: u16,
    /// The longest wait for each JVM's rate to become steady
    #[arg(long, value_name = "SECONDS", default_value = "48", value_parser = arguments::seconds)]
    pub warm_up: Duration,
    /// Measured changes for each row of push
    #[arg(long, default_value_t = 200, value_parser = value_parser!(u16).range(1..))]
    pub changes: u16,
    /// The Weft binary [default: the repository's target/release/weft]
    #[arg(long, value_name = "PATH", env = "WEFT_BIN")]
    pub weft: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Part {
    /// Reads, beside Spring
    Reads,
    /// Reads from a small and a large repository
    Scale,
    /// A change reaching many watchers, beside etcd
    Push,
}

impl Options {
    pub fn runs(&self, part: Part) -> bool {
        self.parts.is_empty() || self.parts.contains(&part)
    }
}
