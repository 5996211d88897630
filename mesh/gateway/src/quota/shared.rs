//! Shares the counts of quotas between gateways, through Redis.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use redis::Script;
use tokio::{sync::SetOnce, time};
use weft_resilience::quota::{Grant, Quota, Sharing, Standing, Wanted};
use weft_store::RedisLink;

const GATEWAYS_KEY: &str = "weft:v1:gateways";
const CENSUS_PAUSE: Duration = Duration::from_secs(1);
const RECONNECT_PAUSE: Duration = Duration::from_millis(250);
/// After an outage, gateways come back one by one, so the largest of the last few counts is used.
const CENSUS_MEMORY: usize = 3;
/// How many keys one quota may add to Redis in a window. Further ones are limited by each gateway alone.
const MAX_NEW_KEYS: u32 = 500_000;

/// Where a key's window is in Redis, and the count of its quota's windows.
#[derive(Clone)]
pub(super) struct Place(pub(super) String, pub(super) String);

pub(super) struct Shared {
    link: RedisLink,
    claim: Script,
    is_up: AtomicBool,
    gateways: AtomicU32,
    pub(super) has_tried: SetOnce<()>,
}

impl Shared {
    pub(super) fn new(link: RedisLink) -> Self {
        Self {
            link,
            claim: Script::new(include_str!("claim.lua")),
            is_up: false.into(),
            gateways: 1.into(),
            has_tried: SetOnce::new(),
        }
    }

    pub(super) fn sharing(&self) -> Sharing {
        let sharing = if self.is_up.load(Relaxed) { Sharing::Through } else { Sharing::CutOff };
        sharing(self.gateways())
    }

    pub(super) fn gateways(&self) -> u32 {
        self.gateways.load(Relaxed)
    }

    /// Keeps the connection, and counts the gateways.
    pub(super) async fn run(self: Arc<Self>) {
        let (census, id) = (Script::new(include_str!("census.lua")), uuid::Uuid::new_v4().to_string());
        let (mut counts, mut was_up) = (VecDeque::new(), true);
        loop {
            let counted = async {
                self.link.connect().await?;
                self.link.run::<u32>(census.key(GATEWAYS_KEY).arg(&id)).await
            };
            let counted = counted.await;
            match &counted {
                Ok(count) => {
                    counts.push_front(*count);
                    counts.truncate(CENSUS_MEMORY);
                    self.gateways.store(counts.iter().copied().max().unwrap_or(1), Relaxed);
                }
                Err(error) if was_up => {
                    tracing::warn!(%error, "Redis is out of reach; keeping to this gateway's share of each quota")
                }
                Err(_) => {}
            }
            was_up = counted.is_ok();
            self.is_up.store(was_up, Relaxed);
            let _ = self.has_tried.set(());
            time::sleep(if was_up { CENSUS_PAUSE } else { RECONNECT_PAUSE }).await;
        }
    }

    /// Gives a grant for each request, or nothing if Redis failed. A grant for window 0 is none.
    pub(super) async fn claim(&self, requests: &[(&Place, Quota, Wanted)]) -> Option<Vec<Grant>> {
        let micros = |time: Duration| time.as_micros() as i64;
        let mut script = self.claim.prepare_invoke();
        script.arg(MAX_NEW_KEYS);
        for (Place(window, births), quota, wanted) in requests {
            let needs_time = !wanted.busy.is_zero() || quota.is_exact() && wanted.calls > 0;
            script.key(window).key(births).arg(quota.per.as_millis() as i64);
            script.arg(quota.limit.map_or(-1, |limit| limit as i64)).arg(quota.busy.map_or(-1, micros));
            script
                .arg(wanted.calls)
                .arg(micros(wanted.busy))
                .arg(wanted.owed_calls)
                .arg(micros(wanted.owed_busy))
                .arg(u8::from(needs_time));
        }
        let rows = self.link.run::<Vec<[u64; 7]>>(&script).await.inspect_err(|error| {
            if self.is_up.swap(false, Relaxed) {
                tracing::warn!(%error, "Redis failed; keeping to this gateway's share of each quota");
            }
        });
        let grants = rows.ok()?.into_iter().zip(requests).map(
            |([window, calls, calls_left, busy, busy_left, reset, is_spent], (_, quota, _))| {
                let left = Standing {
                    calls: quota.limit.map_or(u64::MAX, |_| calls_left),
                    busy: quota.busy.map_or(Duration::MAX, |_| Duration::from_micros(busy_left)),
                    reset: Duration::from_millis(reset),
                };
                Grant { window, calls, busy: Duration::from_micros(busy), left, is_exhausted: is_spent == 1 }
            },
        );
        Some(grants.collect())
    }
}
