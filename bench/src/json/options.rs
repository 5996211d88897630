//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum, value_parser};

use super::call::Call;
use super::order::Size;
use super::proxy::Kind;
use crate::arguments;

/// Measures JSON and gRPC-Web calls through the Weft gateway, beside plain gRPC and beside Envoy.
#[derive(Parser)]
pub struct Options {
    /// Proxies to measure, comma-separated [default: weft, and envoy if it is on PATH]
    #[arg(long, value_enum, value_delimiter = ',')]
    pub only: Vec<Kind>,
    /// Kinds of call, comma-separated [default: all]
    #[arg(long, value_enum, value_delimiter = ',')]
    calls: Vec<Call>,
    /// Sizes of message, comma-separated [default: all]
    #[arg(long, value_enum, value_delimiter = ',')]
    sizes: Vec<Size>,
    /// Length of each measured window
    #[arg(long = "seconds", value_name = "SECONDS", default_value = "2", value_parser = arguments::seconds)]
    pub window: Duration,
    /// Windows for each row; the median is reported
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u16).range(1..))]
    pub rounds: u16,
    /// The Weft binary [default: the repository's target/release/weft]
    #[arg(long, value_name = "PATH", env = "WEFT_BIN")]
    pub weft: Option<PathBuf>,
}

impl Options {
    pub fn calls(&self) -> Vec<Call> {
        chosen_or_all(&self.calls)
    }

    pub fn sizes(&self) -> Vec<Size> {
        chosen_or_all(&self.sizes)
    }
}

fn chosen_or_all<T: ValueEnum>(chosen: &[T]) -> Vec<T> {
    if chosen.is_empty() { T::value_variants() } else { chosen }.to_vec()
}
