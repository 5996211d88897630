//! Keeps retries to a fraction of the calls, so that they cannot multiply the load on a failing target.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::time::Instant;

/// The balance is in hundredths of a retry.
const RETRY: u32 = 100;
/// What quiet times save up for a burst.
const MAX_BALANCE: u32 = 100 * RETRY;

/// How many retries are earned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BudgetConfig {
    /// By every hundred calls.
    pub percent: u32,
    /// By every second, so that a quiet target can be retried too.
    pub per_second: u32,
}

impl Default for BudgetConfig {
    fn default() -> Self {
        Self { percent: 20, per_second: 10 }
    }
}

/// The retries that may still be made. It starts with, and saves up to, a hundred.
#[derive(Debug)]
pub struct Budget {
    balance: AtomicU32,
    paid_until: Mutex<Option<Instant>>,
}

impl Default for Budget {
    fn default() -> Self {
        Self { balance: MAX_BALANCE.into(), paid_until: Mutex::default() }
    }
}

impl Budget {
    /// Counts a first attempt.
    pub fn earn(&self, config: BudgetConfig) {
        self.add(config.percent);
    }

    /// Takes one retry, if there is one.
    pub fn spend(&self, config: BudgetConfig, now: Instant) -> bool {
        let mut paid_until = self.paid_until.lock();
        let elapsed = now.saturating_duration_since(*paid_until.get_or_insert(now));
        if let earned @ RETRY.. =
            (elapsed.as_secs_f64() * f64::from(config.per_second) * f64::from(RETRY)) as u32
        {
            self.add(earned);
            *paid_until = Some(now);
        }
        self.balance.fetch_update(Relaxed, Relaxed, |balance| balance.checked_sub(RETRY)).is_ok()
    }

    /// Only reads while the budget is full, so that healthy calls on many threads do not contend.
    fn add(&self, amount: u32) {
        let add =
            |balance: u32| (balance < MAX_BALANCE).then(|| balance.saturating_add(amount).min(MAX_BALANCE));
        let _ = self.balance.fetch_update(Relaxed, Relaxed, add);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_storm_gets_what_was_earned_and_little_less(percent in 0..=100u32, per_second in 0..50u32, calls in 200..2000u32) {
            let (budget, config, start) = (Budget::default(), BudgetConfig { percent, per_second }, Instant::now());
            let mut retries = 0;
            for call in 0..calls {
                budget.earn(config);
                while budget.spend(config, start + Duration::from_millis(call.into())) {
                    retries += 1;
                }
            }
            let earned = 100.0 + f64::from(calls) * (f64::from(percent) / 100.0 + f64::from(per_second) / 1000.0);
            prop_assert!((earned - 5.0..=earned).contains(&f64::from(retries)), "{retries} of {earned}");
        }
    }
}
