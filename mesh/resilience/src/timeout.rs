//! Gives up on an operation that takes too long.

use std::time::Duration;

use crate::Refusal;

/// The time that an operation may take.
#[derive(Clone, Copy, Debug)]
pub struct Timeout(pub Duration);

impl Timeout {
    /// Runs `operation`, and drops it when the time is up.
    pub async fn run<T, E: From<Refusal>>(
        self,
        operation: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        tokio::time::timeout(self.0, operation).await.unwrap_or_else(|_| Err(Refusal::TimedOut.into()))
    }
}
