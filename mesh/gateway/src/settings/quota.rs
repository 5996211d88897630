//! One quota of a route.

use std::{collections::BTreeMap, time::Duration};

use serde::Deserialize;
use weft_proto::units;
use weft_resilience::quota::Quota;
use weft_server::Network;

use super::values::{self, Header, HttpMethod};
use crate::routing::PathPattern;

/// Redis counts in doubles.
const MAX_LIMIT: u64 = 1_000_000_000_000_000;
const SHORTEST_WINDOW: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct QuotaSettings {
    limit: Option<u64>,
    #[serde(default, deserialize_with = "units::positive_duration")]
    busy: Option<Duration>,
    #[serde(deserialize_with = "units::positive_duration")]
    per: Duration,
    #[serde(default, deserialize_with = "values::list")]
    pub(crate) by: Vec<KeyPart>,
    #[serde(default)]
    pub(crate) when: When,
    /// If it applies, later quotas do not.
    #[serde(default)]
    pub(crate) last: bool,
}

/// What tells callers apart.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum KeyPart {
    User,
    Origin,
    Path,
    Method,
    Role,
    Header(Header),
}

/// The calls that a quota applies to. All that is given must hold.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct When {
    #[serde(deserialize_with = "values::list")]
    pub(crate) origin: Vec<Network>,
    #[serde(deserialize_with = "values::list")]
    pub(crate) user: Vec<String>,
    #[serde(deserialize_with = "values::list")]
    pub(crate) role: Vec<String>,
    pub(crate) path: Option<PathPattern>,
    #[serde(deserialize_with = "values::list")]
    pub(crate) method: Vec<HttpMethod>,
    #[serde(default, deserialize_with = "units::names")]
    pub(crate) headers: BTreeMap<Header, String>,
}

impl QuotaSettings {
    pub(crate) fn reads_identity(&self) -> bool {
        !self.when.user.is_empty()
            || !self.when.role.is_empty()
            || self.by.iter().any(|part| matches!(part, KeyPart::User | KeyPart::Role))
    }

    pub(crate) fn quota(&self) -> Quota {
        Quota { limit: self.limit, busy: self.busy, per: self.per }
    }

    /// Names what it counts, but not how much it allows, so that counts survive a change of the limit.
    /// Replicas must agree on it, so it is part of the format of the keys in Redis.
    pub(crate) fn subject(&self) -> String {
        let When { origin, user, role, path, method, headers } = &self.when;
        let by = self.by.iter().map(|part| match part {
            KeyPart::User => "user",
            KeyPart::Origin => "origin",
            KeyPart::Path => "path",
            KeyPart::Method => "method",
            KeyPart::Role => "role",
            KeyPart::Header(name) => name.0.as_str(),
        });
        let origin: Vec<_> = origin.iter().map(ToString::to_string).collect();
        let method: Vec<_> = method.iter().map(|method| method.0.as_str()).collect();
        let headers: Vec<_> = headers.iter().map(|(name, value)| (name.0.as_str(), value)).collect();
        let (by, path) = (by.collect::<Vec<_>>(), path.as_ref().map(ToString::to_string));
        serde_json::json!([self.per.as_millis() as u64, by, origin, user, role, path, method, headers])
            .to_string()
    }

    pub(super) fn check(&self) -> Result<(), &'static str> {
        if self.limit.is_none() && self.busy.is_none() {
            Err("give `limit`, `busy` or both")
        } else if self.limit > Some(MAX_LIMIT) {
            Err("limit: at most 10^15")
        } else if self.per < SHORTEST_WINDOW {
            Err("per: at least 100ms")
        } else {
            Ok(())
        }
    }
}
