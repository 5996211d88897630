//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum, value_parser};

use super::proxy::Kind;
use super::shape::Shape;
use crate::arguments;

/// Measures the Weft gateway beside HAProxy, nghttpx, nginx and Envoy.
#[derive(Parser)]
pub struct Options {
    /// The work that each proxy does
    #[arg(long, value_enum, default_value_t = Scenario::Bare)]
    pub scenario: Scenario,
    /// Rows to measure, comma-separated [default: all of the scenario]
    #[arg(long, value_enum, value_delimiter = ',')]
    pub only: Vec<Kind>,
    /// Shapes of load, comma-separated [default: all when bare, else 16x16]
    #[arg(long, value_enum, value_delimiter = ',')]
    shapes: Vec<Shape>,
    /// Callers speak TLS to the proxy. The shape http1 is left out
    #[arg(long)]
    pub tls: bool,
    /// Length of each measured window
    #[arg(long = "seconds", value_name = "SECONDS", default_value = "2", value_parser = arguments::seconds)]
    pub window: Duration,
    /// Windows for each proxy and shape; the median is reported
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u16).range(1..))]
    pub rounds: u16,
    /// The Weft binary [default: the repository's target/release/weft]
    #[arg(long, value_name = "PATH", env = "WEFT_BIN")]
    pub weft: Option<PathBuf>,
    /// Another Weft binary, for the row weft-baseline
    #[arg(long, value_name = "PATH")]
    pub baseline: Option<PathBuf>,
    /// Weft's workers; each gets a core of its own while there are cores to spare
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u16).range(1..))]
    pub workers: u16,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Scenario {
    /// Plain forwarding
    Bare,
    /// A quota, a request id, header removal, a breaker and retries
    Guarded,
    /// Guarded, and each call's RS256 JWT is verified
    Jwt,
    /// Guarded, on Weft alone: with and without `auth: user`
    User,
}

impl Scenario {
    pub fn is_guarded(self) -> bool {
        self != Self::Bare
    }
}

impl Options {
    pub fn shapes(&self) -> Vec<Shape> {
        let mut shapes = match self.scenario {
            _ if !self.shapes.is_empty() => self.shapes.clone(),
            Scenario::Bare => Shape::value_variants().to_vec(),
            _ => vec![Shape::Multiplexed],
        };
        shapes.retain(|shape| *shape != Shape::Http1 || self.scenario == Scenario::Bare && !self.tls);
        shapes
    }
}
