//! When a call must end.

use std::time::Duration;

use tokio::time::{self, Instant};
use weft_proto::ErrorKind;
use weft_resilience::Outcome;

use super::Failure;

/// Longer timeouts would overflow the clock, and mean "never" anyway.
const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Deadline {
    pub(crate) at: Instant,
}

impl Deadline {
    pub(crate) fn of_caller(start: Instant, timeout: Duration) -> Self {
        Self { at: start + timeout.min(LONGEST) }
    }

    pub(crate) fn has_passed(self) -> bool {
        Instant::now() >= self.at
    }

    pub(crate) fn failure(self) -> Failure {
        Failure::new(ErrorKind::TimedOut.because("the call's deadline passed"), Outcome::Unknown)
    }

    /// Waits for `future`, but not past `deadline`.
    pub(crate) async fn limit<F: Future>(deadline: Option<Self>, future: F) -> Result<F::Output, Failure> {
        match deadline {
            None => Ok(future.await),
            // Boxed, so that calls without a deadline do not carry a timer around.
            Some(deadline) => {
                Box::pin(time::timeout_at(deadline.at, future)).await.map_err(|_| deadline.failure())
            }
        }
    }
}
