//! Pauses between tries at a mesh that is away.

use std::time::Duration;

const LONGEST: Duration = Duration::from_secs(1);

/// Each pause is twice the one before, up to a second.
pub(crate) struct Backoff {
    first: Duration,
    next: Duration,
}

impl Backoff {
    pub(crate) fn new(first: Duration) -> Self {
        Self { first, next: first }
    }

    /// After a success.
    pub(crate) fn reset(&mut self) {
        self.next = self.first;
    }

    /// This is when to warn: a single failure is only a restart, and later ones are no news.
    pub(crate) fn is_second_failure(&self) -> bool {
        self.next == 2 * self.first
    }

    pub(crate) async fn wait(&mut self) {
        tokio::time::sleep(jittered(self.next)).await;
        self.next = (2 * self.next).min(LONGEST);
    }
}

/// From half of it to all, so that clients do not come back at the same moment.
pub(crate) fn jittered(pause: Duration) -> Duration {
    pause.mul_f32(0.5 + fastrand::f32() / 2.0)
}
