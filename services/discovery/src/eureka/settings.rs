//! The section `eureka` of the settings.

use std::time::Duration;

use serde::Deserialize;
use weft_proto::units;

/// How Eureka's API is served.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EurekaSettings {
    /// How long a change stays in the delta, at least.
    #[serde(deserialize_with = "units::positive_duration")]
    pub delta_time: Duration,
}

impl Default for EurekaSettings {
    fn default() -> Self {
        Self { delta_time: Duration::from_secs(180) }
    }
}
