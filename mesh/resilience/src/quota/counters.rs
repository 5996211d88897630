//! The windows of all keys, in bounded memory.

use std::time::Duration;

use indexmap::IndexMap;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Grant, Quota, Sharing, Standing, Verdict, Wanted, window::Window};

const SHARDS: usize = 64;
/// How many windows are looked at to find one to forget.
const SAMPLES: usize = 16;

type Shard = IndexMap<u64, Window, foldhash::fast::FixedState>;

/// Windows by key. A key is a well-mixed hash of whatever tells callers apart.
///
/// When it is full, it forgets a window that has ended or is little used, and never one that is used up.
/// If it finds only such windows, the new key is refused.
pub struct Counters {
    shards: Box<[Mutex<Shard>]>,
    shard_capacity: usize,
}

impl Counters {
    /// Counters for up to `capacity` keys. Memory is taken as they come.
    pub fn new(capacity: usize) -> Self {
        Self {
            shards: (0..SHARDS).map(|_| Mutex::default()).collect(),
            shard_capacity: capacity.div_ceil(SHARDS),
        }
    }

    /// The keys that it holds.
    pub fn keys(&self) -> usize {
        self.shards.iter().map(|shard| shard.lock().len()).sum()
    }

    /// Judges a call without counting it.
    pub fn peek(&self, key: u64, quota: &Quota, sharing: Sharing, now: Instant) -> Verdict {
        let known = self.with_live(key, now, |window| window.judge(quota, sharing, false, now));
        known.unwrap_or_else(|| Window::new(now + quota.per).judge(quota, sharing, false, now))
    }

    /// Judges a call, and counts it if it is allowed.
    pub fn take(&self, key: u64, quota: &Quota, sharing: Sharing, now: Instant) -> Verdict {
        let verdict = self.with_window(key, quota, now, |window| window.judge(quota, sharing, true, now));
        verdict.unwrap_or(Verdict::Refused(Standing { calls: 0, busy: Duration::ZERO, reset: quota.per }))
    }

    /// Takes back the count of a call that was not made after all.
    pub fn refund(&self, key: u64, now: Instant) {
        self.with_live(key, now, |window| {
            window.refund();
            if window.is_unused() {
                window.ends = now;
            }
        });
    }

    /// Counts a finished call's time, in the window in which it ends. Gives what the store is owed, if anything.
    pub fn charge(
        &self,
        key: u64,
        quota: &Quota,
        sharing: Sharing,
        time: Duration,
        now: Instant,
    ) -> Option<Wanted> {
        let charge = |window: &mut Window| {
            if sharing != Sharing::Alone {
                window.open_account();
            }
            (window.charge(quota, time) && matches!(sharing, Sharing::Through(_))).then(|| window.debts())
        };
        self.with_window(key, quota, now, charge).flatten()
    }

    /// What to ask the store for after a [`Verdict::Ask`]. Nothing if there is no room for the key.
    pub fn wanted(&self, key: u64, quota: &Quota, replicas: u32, now: Instant) -> Option<Wanted> {
        self.with_window(key, quota, now, |window| window.wanted(quota, replicas))
    }

    /// Takes the store's answer to a request that left at `asked`.
    pub fn accept(&self, key: u64, quota: &Quota, grant: Grant, asked: Instant) {
        self.with_window(key, quota, asked, |window| window.accept(grant, asked));
    }

    /// Forgets that the store refused, because quotas have changed.
    pub fn reopen(&self) {
        self.shards.iter().for_each(|shard| shard.lock().values_mut().for_each(Window::reopen));
    }

    fn with_live<T>(&self, key: u64, now: Instant, work: impl FnOnce(&mut Window) -> T) -> Option<T> {
        self.shards[key as usize % SHARDS].lock().get_mut(&key).filter(|window| now < window.ends).map(work)
    }

    fn with_window<T>(
        &self,
        key: u64,
        quota: &Quota,
        now: Instant,
        work: impl FnOnce(&mut Window) -> T,
    ) -> Option<T> {
        let mut shard = self.shards[key as usize % SHARDS].lock();
        if let Some(window) = shard.get_mut(&key) {
            if now >= window.ends {
                *window = Window::new(now + quota.per);
            }
            return Some(work(window));
        }
        make_room(&mut shard, self.shard_capacity, now)
            .then(|| work(shard.entry(key).or_insert(Window::new(now + quota.per))))
    }
}

/// Each new key also clears out a few windows that have ended, so the size follows the keys in use.
fn make_room(shard: &mut Shard, capacity: usize, now: Instant) -> bool {
    let mut emptiest: Option<(usize, f32)> = None;
    for sample in 0..SAMPLES {
        if shard.is_empty() || sample >= 2 && shard.len() < capacity {
            return true;
        }
        let index = fastrand::usize(..shard.len());
        match &shard[index] {
            window if now >= window.ends => drop(shard.swap_remove_index(index)),
            window if window.fullness < emptiest.map_or(1.0, |(_, fullness)| fullness) => {
                emptiest = Some((index, window.fullness))
            }
            _ => {}
        }
    }
    shard.len() < capacity || emptiest.and_then(|(index, _)| shard.swap_remove_index(index)).is_some()
}
