//! The harness. A test starts with `use crate::support::*`.

mod caller;
mod place;
mod servers;

pub use std::time::{Duration, SystemTime};

pub use tokio::time::{Instant, sleep, timeout};
pub use tonic::Status;
pub use weft_client::queue::NewJob;
pub use weft_proto::{
    ErrorKind,
    queue::{NewJob as WireJob, job::Content, *},
};

pub use self::{caller::*, place::*, servers::*};

/// Far longer than anything should take. Only a test that fails waits this long.
pub const PATIENCE: Duration = Duration::from_secs(30);
pub const HOUR: Duration = secs(3600);
pub const MIB: usize = 1 << 20;
/// Long enough for a call to be waiting, or for something that must not happen to show.
pub const MOMENT: Duration = ms(100);

pub const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub const fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub fn span(time: Duration) -> Option<prost_types::Duration> {
    Some(time.try_into().unwrap())
}

pub fn time(stamp: Option<prost_types::Timestamp>) -> SystemTime {
    stamp.unwrap().try_into().unwrap()
}

/// A whole second, so that the store does not round it.
pub fn long_ago(second: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + secs(1_000_000_000 + second)
}

/// Ids whose order as text is that of their numbers.
pub fn numbered(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("{number:05}")).collect()
}

pub fn ids(jobs: &[Job]) -> Vec<&str> {
    jobs.iter().map(|job| &*job.id).collect()
}

pub fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}

pub fn text(body: &str) -> Option<Content> {
    Some(Content::Body(body.to_owned()))
}

pub async fn in_time(test: impl Future<Output = ()>) {
    timeout(2 * PATIENCE, test).await.expect("the test hangs");
}

pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let asking = async {
        while !holds().await {
            sleep(ms(10)).await;
        }
    };
    assert!(timeout(PATIENCE, asking).await.is_ok(), "not in time: {what}");
}

#[track_caller]
pub fn error_kind<T>(result: Result<T, Status>) -> ErrorKind {
    let status = result.err().expect("the call succeeded");
    ErrorKind::of(&status).unwrap_or_else(|| panic!("not Weft's own: {status:?}"))
}

/// The cause of a bad request.
#[track_caller]
pub fn refusal<T>(result: Result<T, Status>) -> String {
    let status = result.err().expect("the call succeeded");
    assert_eq!(ErrorKind::of(&status), Some(ErrorKind::BadRequest), "{status:?}");
    status.message().to_owned()
}

/// Gives what `work` does, and the range that a time `ahead` of its own moment lies in.
pub async fn timed<T>(
    ahead: Duration,
    work: impl Future<Output = T>,
) -> (T, std::ops::RangeInclusive<SystemTime>) {
    // The store's clock counts whole microseconds.
    let before = SystemTime::now() - Duration::from_micros(1);
    let result = work.await;
    (result, before + ahead..=SystemTime::now() + ahead)
}
