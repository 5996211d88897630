//! Retries that the caller makes itself, as after a rolled-back transaction or a redelivered message.

use std::hash::Hash;

use hashlink::LruCache;
use parking_lot::Mutex;
use tokio::time::{self, Instant};

use super::RetryConfig;
use crate::{Refusal, Timeout};

/// Counts failures by key across separate calls. When it is full, it forgets the key seen longest ago.
#[derive(Debug)]
pub struct KeyedRetry<K: Hash + Eq> {
    config: RetryConfig,
    failures: Mutex<LruCache<K, Failures>>,
}

#[derive(Clone, Copy, Debug)]
struct Failures {
    count: u32,
    first: Instant,
    is_exhausted: bool,
}

impl<K: Hash + Eq> KeyedRetry<K> {
    /// Remembers up to `capacity` keys.
    pub fn new(config: RetryConfig, capacity: usize) -> Self {
        Self { config, failures: Mutex::new(LruCache::new(capacity)) }
    }

    /// Makes one attempt, and gives its error after the configured wait.
    ///
    /// Once the key's attempts are used up, the next call runs `recover` in place of `operation`, with
    /// the number of failures. A success of either forgets the key.
    pub async fn run<T, E: From<Refusal>>(
        &self,
        key: K,
        operation: impl AsyncFnOnce() -> Result<T, E>,
        recover: impl AsyncFnOnce(u32) -> Result<T, E>,
    ) -> Result<T, E> {
        let (started, known) = (Instant::now(), self.failures.lock().get(&key).copied());
        let result = match (known.filter(|failures| failures.is_exhausted), self.config.attempt_timeout) {
            (Some(failures), _) => {
                return recover(failures.count).await.inspect(|_| _ = self.failures.lock().remove(&key));
            }
            (None, Some(limit)) => Timeout(limit).run(operation()).await,
            (None, None) => operation().await,
        };
        if result.is_ok() {
            self.failures.lock().remove(&key);
        } else if let Some(wait) = self.count_failure(key, started) {
            time::sleep(wait).await;
        }
        result
    }

    fn count_failure(&self, key: K, started: Instant) -> Option<std::time::Duration> {
        let mut failures = self.failures.lock();
        let (count, first) =
            failures.get(&key).map_or((1, started), |before| (before.count + 1, before.first));
        let wait = self.config.next_wait(count, first.elapsed(), None);
        failures.insert(key, Failures { count, first, is_exhausted: wait.is_none() });
        wait
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn deliver(retry: &KeyedRetry<&'static str>, key: &'static str, works: bool) -> Option<String> {
        let operation =
            async || if works { Ok("ran".to_owned()) } else { Err(tower::BoxError::from("failed")) };
        retry.run(key, operation, async |failures| Ok(format!("recovered after {failures}"))).await.ok()
    }

    #[tokio::test(start_paused = true)]
    async fn the_call_after_the_last_attempt_recovers_and_clears_the_key() {
        let retry = KeyedRetry::new(RetryConfig::default(), 10);
        for _ in 0..3 {
            assert_eq!(deliver(&retry, "a", false).await, None);
            assert_eq!(deliver(&retry, "b", true).await.unwrap(), "ran");
        }
        assert_eq!(deliver(&retry, "a", true).await.unwrap(), "recovered after 3");
        assert_eq!(deliver(&retry, "a", true).await.unwrap(), "ran");
    }

    #[tokio::test(start_paused = true)]
    async fn a_full_store_forgets_the_oldest_key() {
        let retry = KeyedRetry::new(RetryConfig { attempts: 1, ..RetryConfig::default() }, 2);
        for key in ["a", "b", "c"] {
            deliver(&retry, key, false).await;
        }
        assert_eq!(deliver(&retry, "a", true).await.unwrap(), "ran");
        assert_eq!(deliver(&retry, "b", true).await.unwrap(), "recovered after 1");
    }
}
