//! The `queue` section of the settings file.

use std::collections::BTreeMap;

use serde::Deserialize;
use weft_proto::units;

use crate::{backoff::Backoff, name::TopicName, storage::RedisAddress};

const MAX_BUCKETS: u32 = 256;

/// Where jobs are kept, and how long a failed one waits.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub(crate) store: StoreKind,
    redis: Option<RedisAddress>,
    pub(crate) durability: Durability,
    pub(crate) buckets: Option<u32>,
    #[serde(deserialize_with = "units::section")]
    backoff: Backoff,
    #[serde(default, deserialize_with = "units::names")]
    topics: BTreeMap<TopicName, TopicSettings>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum StoreKind {
    /// SQLite, or the mesh's PostgreSQL.
    #[default]
    #[serde(alias = "sql")]
    Database,
    Redis,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Durability {
    #[default]
    Strict,
    Relaxed,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct TopicSettings {
    backoff: Backoff,
}

impl Settings {
    /// Finds what no single value shows to be wrong. `redis` is the mesh's. The error starts with the place.
    pub fn check(&self, redis: Option<&str>) -> Result<(), String> {
        if self.store == StoreKind::Database
            && (self.redis.is_some() || self.buckets.is_some() || self.durability != Durability::Strict)
        {
            return Err("queue: redis, buckets and durability count only with `store: redis`".to_owned());
        }
        if self.buckets.is_some_and(|buckets| !(1..=MAX_BUCKETS).contains(&buckets)) {
            return Err(format!("queue.buckets: from 1 to {MAX_BUCKETS}"));
        }
        self.redis(redis).map(drop)
    }

    /// The Redis that holds the jobs, if one does.
    pub(crate) fn redis(&self, of_mesh: Option<&str>) -> Result<Option<RedisAddress>, String> {
        match (self.store, &self.redis, of_mesh) {
            (StoreKind::Database, ..) => Ok(None),
            (_, Some(own), _) => Ok(Some(own.clone())),
            (_, None, Some(url)) => {
                url.to_owned().try_into().map(Some).map_err(|cause| format!("redis: {cause}"))
            }
            (_, None, None) => Err("queue.store: name the server under `redis` or `queue.redis`".to_owned()),
        }
    }

    pub(crate) fn backoff(&self, topic: &str) -> &Backoff {
        self.topics.get(topic).map_or(&self.backoff, |topic| &topic.backoff)
    }
}
