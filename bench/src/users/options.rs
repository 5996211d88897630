//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum, value_parser};

use crate::arguments;

/// Measures the Weft user service.
#[derive(Parser)]
pub struct Options {
    /// The parts to run [default: all]
    #[arg(value_enum)]
    parts: Vec<Part>,
    /// Length of each measured window of scale
    #[arg(long = "seconds", value_name = "SECONDS", default_value = "0.7", value_parser = arguments::seconds)]
    pub window: Duration,
    /// Windows for each row of scale; the median is reported
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u16).range(1..))]
    pub rounds: u16,
    /// Users in the large database
    #[arg(long, default_value_t = 1_000_000, value_parser = value_parser!(u32).range(1_000..=10_000_000))]
    pub users: u32,
    /// Logins at once
    #[arg(long, default_value_t = 500, value_parser = value_parser!(u16).range(1..=1_000))]
    pub logins: u16,
    /// The Weft binary [default: the repository's target/release/weft]
    #[arg(long, value_name = "PATH", env = "WEFT_BIN")]
    pub weft: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Part {
    /// Name checks and lookups, with few and with many users
    Scale,
    /// Many logins at once, beside calls through the gateway
    Logins,
}

impl Options {
    pub fn runs(&self, part: Part) -> bool {
        self.parts.is_empty() || self.parts.contains(&part)
    }
}
