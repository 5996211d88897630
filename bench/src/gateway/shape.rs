//! The shapes of load.

use std::fmt;

use clap::ValueEnum;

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
}

impl Shape {
    pub fn connections(self) -> usize {
        match self {
            Self::Multiplexed => 16,
            Self::Wide => 256,
            Self::Serial => 1,
            Self::Large => 8,
            Self::Stream => 4,
        }
    }

    /// Calls in flight on each connection, or messages in flight on its one stream.
    pub fn in_flight(self) -> usize {
        match self {
            Self::Multiplexed => 16,
            Self::Wide | Self::Serial => 1,
            Self::Large => 4,
            Self::Stream => 64,
        }
    }

    pub fn message_bytes(self) -> usize {
        if self == Self::Large { 64 * 1024 } else { 100 }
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
