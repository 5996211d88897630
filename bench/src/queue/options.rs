//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum, value_parser};

use super::system::System;
use crate::arguments;

/// Measures the Weft delay queue beside beanstalkd and BullMQ.
#[derive(Parser)]
pub struct Options {
    /// The parts to run [default: all]
    #[arg(value_enum)]
    parts: Vec<Part>,
    /// Only these rows [default: all that a part has]
    #[arg(long, value_enum, value_delimiter = ',')]
    only: Vec<System>,
    /// For how long a measured run pushes [default: 2; in backlog 10]
    #[arg(long, value_parser = arguments::seconds)]
    seconds: Option<Duration>,
    /// Delayed jobs that wait in backlog
    #[arg(long, value_name = "JOBS", default_value_t = 5_000_000, value_parser = value_parser!(u64).range(1..))]
    pub waiting: u64,
    /// Jobs that fall due at once in flood
    #[arg(long, value_name = "JOBS", default_value_t = 1_000_000, value_parser = value_parser!(u64).range(1000..))]
    pub due: u64,
    /// The Weft binary [default: the repository's target/release/weft]
    #[arg(long, value_name = "PATH", env = "WEFT_BIN")]
    pub weft: Option<PathBuf>,
    /// The URL of the throw-away PostgreSQL that bench/queue starts
    #[arg(long, hide = true)]
    pub postgres: String,
    /// The id of its first process
    #[arg(long, hide = true)]
    pub postmaster: i32,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Part {
    /// From push to finish, in batches
    Throughput,
    /// The same with one job a call
    Single,
    /// From a job's due time to its arrival
    Lateness,
    /// Throughput on SQLite with many jobs waiting
    Backlog,
    /// Many jobs falling due at once, beside a quiet topic
    Flood,
}

impl Options {
    pub fn parts(&self) -> &[Part] {
        if self.parts.is_empty() { Part::value_variants() } else { &self.parts }
    }

    pub fn systems(&self) -> impl Iterator<Item = System> {
        let chosen = |system: &System| self.only.is_empty() || self.only.contains(system);
        System::value_variants().iter().copied().filter(chosen)
    }

    pub fn length_or(&self, seconds: u64) -> Duration {
        self.seconds.unwrap_or(Duration::from_secs(seconds))
    }
}
