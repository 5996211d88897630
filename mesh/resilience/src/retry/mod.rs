//! Tries an operation again.

mod budget;
mod keyed;
mod wait;

use std::{sync::Arc, time::Duration};

use tokio::time::{self, Instant};

pub use self::{
    budget::{Budget, BudgetConfig},
    keyed::KeyedRetry,
    wait::Wait,
};
use crate::{Refusal, Timeout};

/// When to try again, and when to stop.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RetryConfig {
    /// The most attempts, the first included.
    pub attempts: u32,
    /// No attempt starts later than this after the first.
    pub within: Option<Duration>,
    /// The time that one attempt may take.
    pub attempt_timeout: Option<Duration>,
    /// The wait between attempts.
    pub wait: Wait,
    /// No wait is longer.
    pub max_wait: Duration,
    /// Each wait is changed at random by up to this percentage, so that callers do not retry in step.
    pub jitter_percent: u32,
    /// The limit on retries in all.
    pub budget: BudgetConfig,
}

impl Default for RetryConfig {
    fn default() -> Self {
        Self {
            attempts: 3,
            within: None,
            attempt_timeout: None,
            wait: Wait::Exponential(Duration::from_millis(25), 2.0),
            max_wait: Duration::from_secs(30),
            jitter_percent: 20,
            budget: BudgetConfig::default(),
        }
    }
}

impl RetryConfig {
    /// The wait before the next attempt, or nothing if there is to be none.
    /// `pushback` is a wait that the target asked for. It is obeyed exactly, or not at all.
    pub fn next_wait(
        &self,
        failures: u32,
        elapsed: Duration,
        pushback: Option<Duration>,
    ) -> Option<Duration> {
        let wait = pushback.unwrap_or_else(|| {
            let jitter = (2.0 * fastrand::f64() - 1.0) * f64::from(self.jitter_percent) / 100.0;
            wait::scale(self.wait.after(failures).min(self.max_wait), 1.0 + jitter).min(self.max_wait)
        });
        let is_in_time =
            wait <= self.max_wait && self.within.is_none_or(|within| elapsed.saturating_add(wait) <= within);
        (failures < self.attempts && is_in_time).then_some(wait)
    }
}

/// What a listener hears after each attempt.
#[derive(Debug)]
pub struct Attempt<'a, T, E> {
    /// Counts from 1.
    pub number: u32,
    /// Since the first attempt began.
    pub elapsed: Duration,
    /// What it gave.
    pub result: &'a Result<T, E>,
    /// The wait before the next one. Nothing if this was the last.
    pub next_in: Option<Duration>,
}

type Predicate<T, E> = dyn Fn(&Result<T, E>) -> bool + Send + Sync;
type Listener<T, E> = dyn Fn(&Attempt<'_, T, E>) + Send + Sync;
type Recovery<T, E> = dyn Fn(Result<T, E>) -> Result<T, E> + Send + Sync;

/// Retries operations that give a `Result<T, E>`. Clones share one budget.
pub struct Retry<T, E> {
    config: RetryConfig,
    budget: Arc<Budget>,
    is_retryable: Arc<Predicate<T, E>>,
    listeners: Vec<Arc<Listener<T, E>>>,
    recovery: Option<Arc<Recovery<T, E>>>,
}

impl<T, E> Retry<T, E> {
    /// Retries every error.
    pub fn new(config: RetryConfig) -> Self {
        Self {
            config,
            budget: Arc::default(),
            is_retryable: Arc::new(|result| result.is_err()),
            listeners: Vec::new(),
            recovery: None,
        }
    }

    /// Retries these results only. They need not be errors.
    pub fn when(self, is_retryable: impl Fn(&Result<T, E>) -> bool + Send + Sync + 'static) -> Self {
        Self { is_retryable: Arc::new(is_retryable), ..self }
    }

    /// Adds a listener.
    pub fn on_attempt(mut self, listener: impl Fn(&Attempt<'_, T, E>) + Send + Sync + 'static) -> Self {
        self.listeners.push(Arc::new(listener));
        self
    }

    /// Gives the last result to `recovery` when it could be retried but the attempts are used up.
    pub fn recover(self, recovery: impl Fn(Result<T, E>) -> Result<T, E> + Send + Sync + 'static) -> Self {
        Self { recovery: Some(Arc::new(recovery)), ..self }
    }

    /// Runs `operation` until its result is final.
    pub async fn run<F: Future<Output = Result<T, E>>>(
        &self,
        mut operation: impl FnMut() -> F,
    ) -> Result<T, E>
    where
        E: From<Refusal>,
    {
        let (started, config) = (Instant::now(), &self.config);
        self.budget.earn(config.budget);
        let mut number = 0;
        loop {
            number += 1;
            let result = match config.attempt_timeout {
                Some(limit) => Timeout(limit).run(operation()).await,
                None => operation().await,
            };
            let (is_retryable, now) = ((self.is_retryable)(&result), Instant::now());
            let next_in = config
                .next_wait(number, now - started, None)
                .filter(|_| is_retryable && self.budget.spend(config.budget, now));
            for listener in &self.listeners {
                listener(&Attempt { number, elapsed: now - started, result: &result, next_in });
            }
            match (next_in, &self.recovery) {
                (Some(Duration::ZERO), _) => tokio::task::yield_now().await,
                (Some(wait), _) => time::sleep(wait).await,
                (None, Some(recovery)) if is_retryable => return recovery(result),
                (None, _) => return result,
            }
        }
    }
}

impl<T, E> Default for Retry<T, E> {
    fn default() -> Self {
        Self::new(RetryConfig::default())
    }
}

impl<T, E> Clone for Retry<T, E> {
    fn clone(&self) -> Self {
        let Self { config, budget, is_retryable, listeners, recovery } = self;
        Self {
            config: *config,
            budget: budget.clone(),
            is_retryable: is_retryable.clone(),
            listeners: listeners.clone(),
            recovery: recovery.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;
    use proptest::prelude::*;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn steady() -> RetryConfig {
        RetryConfig { attempts: 10, wait: Wait::Fixed(SECOND), jitter_percent: 0, ..RetryConfig::default() }
    }

    #[tokio::test(start_paused = true)]
    async fn a_result_can_be_retried_and_listeners_hear_every_attempt() {
        let heard = Arc::new(Mutex::new(Vec::new()));
        let log = heard.clone();
        let retry = Retry::<u32, Refusal>::new(steady())
            .when(|result| result.is_ok_and(|count| count < 3))
            .on_attempt(move |attempt| {
                log.lock().push((attempt.number, attempt.elapsed.as_secs(), attempt.next_in))
            });
        let mut counts = 1..;
        assert_eq!(retry.run(|| std::future::ready(Ok(counts.next().unwrap()))).await, Ok(3));
        assert_eq!(*heard.lock(), [(1, 0, Some(SECOND)), (2, 1, Some(SECOND)), (3, 2, None)]);
    }

    #[tokio::test(start_paused = true)]
    async fn attempts_time_out_until_the_time_is_up_and_recovery_runs() {
        let config = RetryConfig { attempt_timeout: Some(SECOND), within: Some(5 * SECOND), ..steady() };
        let (retry, started) =
            (Retry::new(config).recover(|last: Result<_, Refusal>| Ok(format!("{last:?}"))), Instant::now());
        assert_eq!(retry.run(std::future::pending).await.unwrap(), "Err(TimedOut)");
        assert_eq!(started.elapsed(), 5 * SECOND);
    }

    #[tokio::test(start_paused = true)]
    async fn an_error_that_is_not_retryable_is_not_recovered() {
        let retry = Retry::new(steady()).when(|_| false).recover(|_| Ok(()));
        assert_eq!(retry.run(async || Err(Refusal::BulkheadFull)).await, Err(Refusal::BulkheadFull));
    }

    #[test]
    fn pushback_is_obeyed_exactly_or_ends_the_retries() {
        assert_eq!(RetryConfig::default().next_wait(1, SECOND, Some(7 * SECOND)), Some(7 * SECOND));
        assert_eq!(RetryConfig::default().next_wait(1, SECOND, Some(31 * SECOND)), None);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_wait_stays_within_its_jitter_and_its_cap(kind in 0..4usize, millis in 0..100_000u64, failures in 1..u32::MAX, shift in 0..32u32, jitter_percent in 0..=100u32) {
            let (time, failures) = (Duration::from_millis(millis), u32::max(failures >> shift, 1));
            let wait = [Wait::Fixed(time), Wait::Incrementing(time, time), Wait::Exponential(time, 2.0), Wait::Fibonacci(time)][kind];
            let config = RetryConfig { attempts: u32::MAX, wait, jitter_percent, ..RetryConfig::default() };
            let (plain, actual) = (wait.after(failures).min(config.max_wait), config.next_wait(failures, SECOND, None).unwrap());
            prop_assert!(actual <= config.max_wait);
            prop_assert!(actual.abs_diff(plain) <= plain * jitter_percent / 100 + Duration::from_micros(1));
        }
    }
}
