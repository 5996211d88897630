//! Tells connections to finish, and learns when they have.

use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

/// Starts the drain.
pub struct DrainTrigger {
    started: CancellationToken,
    watchers: TaskTracker,
}

/// Learns of the drain, which is not over until every clone is dropped.
#[derive(Clone)]
pub struct DrainWatcher {
    started: CancellationToken,
    _alive: TaskTrackerToken,
}

/// The two ends of a drain.
pub fn drain() -> (DrainTrigger, DrainWatcher) {
    let trigger = DrainTrigger { started: CancellationToken::new(), watchers: TaskTracker::new() };
    let watcher = DrainWatcher { started: trigger.started.clone(), _alive: trigger.watchers.token() };
    (trigger, watcher)
}

impl DrainTrigger {
    /// Starts the drain and waits for its end. The caller sets the deadline.
    pub async fn drain(self) {
        self.started.cancel();
        self.watchers.close();
        self.watchers.wait().await;
    }
}

impl DrainWatcher {
    /// Completes when the drain starts. The future does not hold the drain up.
    pub fn started(&self) -> impl Future<Output = ()> + Send + use<> {
        self.started.clone().cancelled_owned()
    }
}
