//! The `user` section of the settings file.

use std::{collections::BTreeSet, num::NonZeroU32, time::Duration};

use serde::Deserialize;
use weft_proto::units;

use crate::username::Username;

const MINUTE: Duration = Duration::from_secs(60);

/// Who may sign up, and how accounts are protected.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Nothing means open, except through a gateway off loopback.
    pub(crate) sign_up: Option<SignUp>,
    #[serde(deserialize_with = "units::section")]
    pub(crate) blocked_names: BTreeSet<Username>,
    #[serde(deserialize_with = "units::positive_duration")]
    pub(crate) login_time: Duration,
    pub(crate) expected_names: u32,
    pub(crate) false_positive_rate: f64,
    pub(crate) partitions: u32,
    #[serde(deserialize_with = "units::section")]
    pub(crate) quotas: Quotas,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum SignUp {
    Open,
    Closed,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Quotas {
    pub(crate) sign_ups: Rate,
    pub(crate) name_checks: Rate,
    pub(crate) guesses_by_account: Rate,
    pub(crate) guesses_by_origin: Rate,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Rate {
    pub(crate) limit: NonZeroU32,
    #[serde(deserialize_with = "units::positive_duration")]
    pub(crate) per: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            sign_up: None,
            blocked_names: BTreeSet::new(),
            login_time: 24 * 60 * MINUTE,
            expected_names: 1_000_000,
            false_positive_rate: 0.01,
            partitions: 16,
            quotas: Quotas::default(),
        }
    }
}

impl Default for Quotas {
    fn default() -> Self {
        let rate = |limit, minutes| Rate {
            limit: NonZeroU32::new(limit).unwrap_or(NonZeroU32::MIN),
            per: minutes * MINUTE,
        };
        Self {
            sign_ups: rate(60, 60),
            name_checks: rate(300, 1),
            guesses_by_account: rate(10, 15),
            guesses_by_origin: rate(100, 15),
        }
    }
}

impl Settings {
    /// Finds what no single value shows to be wrong. The error starts with the place.
    pub fn check(&self) -> Result<(), String> {
        let faults = [
            ((1..=100_000_000).contains(&self.expected_names), "expected_names: from 1 to 100,000,000"),
            ((1e-6..=0.5).contains(&self.false_positive_rate), "false_positive_rate: from 0.000001 to 0.5"),
            ((1..=256).contains(&self.partitions), "partitions: from 1 to 256"),
        ];
        faults
            .into_iter()
            .find(|(is_good, _)| !is_good)
            .map_or(Ok(()), |(_, fault)| Err(format!("user.{fault}")))
    }
}
