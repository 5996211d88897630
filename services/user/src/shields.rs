//! What keeps floods away from the hashing and the database: quotas by origin, and a lock for each name.
//! Replicas share both through Redis. Without it, or while it is away, each has its own.

use std::{
    hash::BuildHasher,
    net::IpAddr,
    sync::{Arc, LazyLock},
    time::Duration,
};

use redis::Script;
use tokio::time::{self, Instant};
use weft_proto::{Error, ErrorKind};
use weft_resilience::quota::{Counters, Quota, Sharing, Verdict};
use weft_store::RedisLink;

use crate::{
    gates::{Gates, Pass},
    settings::Rate,
    username::Username,
};

const MAX_ORIGINS: usize = 200_000;
const MAX_WAITING_FOR_A_NAME: usize = 1000;
/// A holder that dies or takes longer only costs a hash, since the unique index has the last word.
const LOCK_TIME: Duration = Duration::from_secs(3);
const LOCK_POLL: Duration = Duration::from_millis(25);

static COUNT: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "local count = redis.call('INCR', KEYS[1])
        if count == 1 then redis.call('PEXPIRE', KEYS[1], ARGV[1]) end
        return {count, redis.call('PTTL', KEYS[1])}",
    )
});
static LOCK: LazyLock<Script> =
    LazyLock::new(|| Script::new("return redis.call('SET', KEYS[1], 1, 'NX', 'PX', ARGV[1]) and 1 or 0"));
static UNLOCK: LazyLock<Script> = LazyLock::new(|| Script::new("redis.call('DEL', KEYS[1])"));

pub(crate) struct Shields {
    redis: Option<Arc<RedisLink>>,
    counters: Counters,
    hasher: foldhash::quality::RandomState,
    names: Gates<Username>,
}

pub(crate) struct NameLock<'a> {
    shared: Option<(Arc<RedisLink>, String)>,
    _local: Pass<'a, Username>,
}

impl Shields {
    pub(crate) fn new(redis: Option<Arc<RedisLink>>) -> Self {
        Self {
            redis,
            counters: Counters::new(MAX_ORIGINS),
            hasher: Default::default(),
            names: Gates::new(1, MAX_WAITING_FOR_A_NAME),
        }
    }

    /// `what` names the quota.
    pub(crate) async fn count(&self, what: &'static str, rate: Rate, origin: IpAddr) -> Result<(), Error> {
        let (limit, mut shared) = (u64::from(rate.limit.get()), None);
        if let Some(link) = &self.redis {
            let key = format!("weft:v1:user:{what}:{origin}");
            shared =
                link.run::<(u64, i64)>(COUNT.key(key).arg(rate.per.as_millis().max(1) as u64)).await.ok();
        }
        let wait = match shared {
            Some((count, left)) => (count > limit).then(|| Duration::from_millis(left.unsigned_abs())),
            None => {
                let (key, quota) = (
                    self.hasher.hash_one((what, origin)),
                    Quota { limit: Some(limit), busy: None, per: rate.per },
                );
                match self.counters.take(key, &quota, Sharing::Alone, Instant::now()) {
                    Verdict::Refused(standing) => Some(standing.reset),
                    _ => None,
                }
            }
        };
        wait.map_or(Ok(()), |wait| {
            Err(ErrorKind::OverQuota
                .because(format!("this origin is over its quota of {what}"))
                .retry_after(wait))
        })
    }

    /// Those who wait then find the name taken, and hash nothing.
    pub(crate) async fn lock(&self, name: &Username) -> Result<NameLock<'_>, Error> {
        let local = self.names.enter(name.clone()).await;
        let local = local
            .ok_or_else(|| ErrorKind::OutOfCapacity.because("too many callers want this username at once"))?;
        let (key, started) = (format!("weft:v1:user:lock:{name}"), Instant::now());
        while let Some(link) = self.redis.as_ref().filter(|_| started.elapsed() < LOCK_TIME) {
            match link.run(LOCK.key(&key).arg(LOCK_TIME.as_millis() as u64)).await {
                Ok(true) => return Ok(NameLock { shared: Some((link.clone(), key)), _local: local }),
                Ok(false) => time::sleep(LOCK_POLL).await,
                Err(_) => break,
            }
        }
        Ok(NameLock { shared: None, _local: local })
    }
}

impl Drop for NameLock<'_> {
    fn drop(&mut self) {
        if let Some((link, key)) = self.shared.take() {
            tokio::spawn(async move { link.run::<()>(&UNLOCK.key(key)).await });
        }
    }
}
