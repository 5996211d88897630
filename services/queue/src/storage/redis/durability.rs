//! Whether a Redis could lose a job that it has acknowledged.

use std::collections::HashMap;

use redis::{FromRedisValue, RedisResult};

use super::{address::Topology, link::Link};

/// How many replicas must acknowledge a write, or else which settings to change.
pub(super) type Verdict = Result<u32, String>;

const WAY_OUT: &str = "or accept the risk with `durability: relaxed` under `queue`";

pub(super) async fn judge(link: &Link) -> RedisResult<Verdict> {
    let mut masters = Vec::new();
    for pattern in ["*append*", "maxmemory-policy", "min-replicas-to-write"] {
        let replies = match link.ask_masters(redis::cmd("CONFIG").arg("GET").arg(pattern).clone()).await {
            Err(error) if matches!(error.code(), Some("ERR" | "NOPERM")) => {
                return Ok(Err(format!(
                    "cannot tell whether this Redis could lose a job: allow CONFIG GET, {WAY_OUT}"
                )));
            }
            replies => replies?,
        };
        for reply in replies {
            masters.extend(HashMap::<String, String>::from_redis_value(reply)?);
        }
    }
    let can_fail_over = match link.topology {
        Topology::Single(_) => false,
        Topology::Sentinel { .. } => true,
        Topology::Cluster(_) => {
            let lists = link.ask_masters(redis::cmd("CLUSTER").arg("NODES").clone()).await?;
            lists.into_iter().flat_map(String::from_redis_value).any(|nodes| nodes.contains("slave"))
        }
    };
    Ok(verdict(&masters, can_fail_over))
}

/// `settings` has each name once for each master.
fn verdict(settings: &[(String, String)], can_fail_over: bool) -> Verdict {
    let values = |name| settings.iter().filter(move |(own, _)| own == name).map(|(_, value)| &**value);
    let is = |name, is_safe: fn(&str) -> bool| values(name).next().is_some() && values(name).all(is_safe);
    let replicas = values("min-replicas-to-write").flat_map(str::parse).min().unwrap_or(0);
    let changes = [
        // Jobs have no expiry, so the volatile policies leave them alone.
        (is("maxmemory-policy", |policy| !policy.starts_with("allkeys")), "`maxmemory-policy noeviction`"),
        (is("appendonly", |value| value == "yes"), "`appendonly yes`"),
        (is("appendfsync", |value| value == "always"), "`appendfsync always`"),
        (is("no-appendfsync-on-rewrite", |value| value == "no"), "`no-appendfsync-on-rewrite no`"),
        (replicas > 0 || !can_fail_over, "`min-replicas-to-write 1`"),
    ];
    match Vec::from_iter(changes.into_iter().filter(|(is_safe, _)| !is_safe).map(|(_, change)| change))
        .join(", ")
    {
        changes if changes.is_empty() => Ok(replicas),
        changes => Err(format!(
            "this Redis could lose a job that it has acknowledged: set {changes} on each server, {WAY_OUT}"
        )),
    }
}
