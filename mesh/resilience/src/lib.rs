//! How Weft copes with load and faults. Nothing here does I/O, and every state machine is handed `now`.
//!
//! [`Breaker`], [`Bulkhead`], [`Timeout`], [`Retry`] and [`Fallback`] each wrap any async operation with
//! `run`, and each is a tower layer. They report a [`Refusal`] through the operation's own error type.
//!
//! ```
//! use std::time::Duration;
//! use weft_resilience::{Breaker, Fallback, Retry, Timeout};
//!
//! # async fn read_price() -> Result<u32, tower::BoxError> { Err("down".into()) }
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let (breaker, retry, timeout) = (Breaker::default(), Retry::default(), Timeout(Duration::from_secs(1)));
//! let guarded = breaker.run(timeout.run(retry.run(read_price)));
//! let price = Fallback(async |_| Ok(100)).run(guarded).await;
//! assert_eq!(price.ok(), Some(100));
//! # }
//! ```

mod balancer;
mod breaker;
mod bulkhead;
mod fallback;
mod layer;
pub mod quota;
mod retry;
mod split;
mod timeout;
mod vitals;

use std::time::Duration;

pub use balancer::{Balancer, Member};
pub use breaker::{Breaker, BreakerChange, BreakerConfig, BreakerPermit, BreakerSet, BreakerState};
pub use bulkhead::{Bulkhead, BulkheadConfig, BulkheadPermit};
pub use fallback::Fallback;
pub use layer::{Guard, Guarded};
pub use retry::{Attempt, Budget, BudgetConfig, KeyedRetry, Retry, RetryConfig, Wait};
pub use split::Split;
pub use timeout::Timeout;
pub use vitals::Vitals;

/// What a finished call says about its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The target works. That includes its refusing a caller's bad request.
    Success,
    /// The target failed, or took longer than it is allowed.
    Failure,
    /// Nothing is known: the caller gave up, or the call was never made.
    Unknown,
}

/// Why a guard did not run an operation, or did not let it end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// The breaker is open for this much longer.
    #[error("the breaker is open")]
    BreakerOpen(Duration),
    /// The bulkhead and its queue are full.
    #[error("the bulkhead is full")]
    BulkheadFull,
    /// The time ran out.
    #[error("timed out")]
    TimedOut,
}

impl From<Refusal> for tonic::Status {
    fn from(refusal: Refusal) -> Self {
        let code = match refusal {
            Refusal::BreakerOpen(_) => tonic::Code::Unavailable,
            Refusal::BulkheadFull => tonic::Code::ResourceExhausted,
            Refusal::TimedOut => tonic::Code::DeadlineExceeded,
        };
        Self::new(code, refusal.to_string())
    }
}

/// Property tests run the same cases every time.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() }
}
