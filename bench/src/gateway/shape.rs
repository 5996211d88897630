//! The shapes of load.

use std::fmt;

use clap::ValueEnum;
use nix::sys::resource::{Resource, getrlimit};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Shape {
    #[value(name = "16x16")]
    Multiplexed,
    #[value(name = "256x1")]
    Wide,
    #[value(name = "1x1")]
    Serial,
    #[value(name = "64k")]
    Large,
    Stream,
    Headers,
    #[value(name = "4m")]
    Huge,
    #[value(name = "10k")]
    Crowd,
    Http1,
}

impl Shape {
    pub fn connections(self) -> usize {
        match self {
            Self::Multiplexed | Self::Headers => 16,
            Self::Wide | Self::Http1 => 256,
            // Some proxies need two files for each caller.
            Self::Crowd => getrlimit(Resource::RLIMIT_NOFILE)
                .map_or(10_000, |(most, _)| (most as usize * 9 / 20).min(10_000)),
            Self::Serial => 1,
            Self::Large => 8,
            Self::Stream | Self::Huge => 4,
        }
    }

    /// Calls in flight on each connection, or messages in flight on its one stream.
    pub fn in_flight(self) -> usize {
        match self {
            Self::Multiplexed | Self::Headers => 16,
            Self::Wide | Self::Serial | Self::Huge | Self::Crowd | Self::Http1 => 1,
            Self::Large => 4,
            Self::Stream => 64,
        }
    }

    pub fn message_bytes(self) -> usize {
        match self {
            Self::Large => 64 << 10,
            Self::Huge => 4 << 20,
            _ => 100,
        }
    }

    /// What is counted.
    pub fn unit(self) -> &'static str {
        if self == Self::Stream { "message" } else { "call" }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&crate::arguments::name(self))
    }
}
