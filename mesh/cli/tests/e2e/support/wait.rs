//! Waiting for a condition.

use std::{panic::Location, time::Duration};

use tokio::time::{self, Instant};

/// Far longer than anything should take. Only a test that fails waits this long.
pub const PATIENCE: Duration = Duration::from_secs(20);

pub const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub const fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Asks until `holds` says yes.
pub async fn eventually(what: &str, holds: impl AsyncFnMut() -> bool) {
    within(PATIENCE, what, holds).await;
}

/// Like [`eventually`], where the time is promised.
pub async fn within(limit: Duration, what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let asking = async {
        while !holds().await {
            time::sleep(ms(10)).await;
        }
    };
    assert!(time::timeout(limit, asking).await.is_ok(), "not within {limit:?}: {what}");
}

/// Fails the test where `future` would hang it.
#[track_caller]
pub fn soon<F: Future>(future: F) -> impl Future<Output = F::Output> {
    let place = Location::caller();
    async move { time::timeout(PATIENCE, future).await.unwrap_or_else(|_| panic!("hangs at {place}")) }
}

/// Waits until a count has risen and then stands still, and gives it.
pub async fn standstill(count: impl Fn() -> usize) -> usize {
    let (mut last, mut since) = (0, Instant::now());
    eventually("the count stands still", async || {
        if std::mem::replace(&mut last, count()) != last {
            since = Instant::now();
        }
        last > 0 && since.elapsed() > ms(400)
    })
    .await;
    last
}
