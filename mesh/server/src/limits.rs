//! The `limits` of the settings file.

use std::{num::NonZeroU32, time::Duration};

use serde::Deserialize;
use weft_proto::units;

/// What one listener allows.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Open connections. One origin gets half of them.
    pub connections: NonZeroU32,
    /// Calls in flight. One origin gets half of them.
    pub calls: NonZeroU32,
    /// Calls in flight on one connection.
    pub streams: NonZeroU32,
    /// The size of a request's headers.
    #[serde(deserialize_with = "units::size")]
    pub header_size: usize,
    /// Bytes that wait for slow readers and slow backends. Past it, the connection with the most is closed.
    #[serde(deserialize_with = "units::size")]
    pub buffered: usize,
    /// How long a new connection may take to say what it speaks.
    #[serde(deserialize_with = "units::positive_duration")]
    pub handshake_time: Duration,
    /// How long a connection may go without a call.
    #[serde(deserialize_with = "units::positive_duration")]
    pub idle_time: Duration,
    /// When a connection is asked to move on, so that a load balancer can spread callers anew.
    /// Never by default, since a busy tonic client can fail calls that it had queued when it is asked.
    #[serde(deserialize_with = "units::positive_duration")]
    pub connection_age: Option<Duration>,
}

impl Default for Limits {
    fn default() -> Self {
        let count = |count| NonZeroU32::new(count).unwrap_or(NonZeroU32::MIN);
        Self {
            connections: count(24_000),
            calls: count(100_000),
            streams: count(1024),
            header_size: 32 << 10,
            buffered: 512 << 20,
            handshake_time: Duration::from_secs(10),
            idle_time: Duration::from_secs(5 * 60),
            connection_age: None,
        }
    }
}
