//! Tells watchers and caches that some source has changed.

use tokio::sync::watch;

/// Counts the changes. Clones share the count.
#[derive(Clone, Default)]
pub(crate) struct Changes(watch::Sender<u64>);

impl Changes {
    /// Call this after the change can be read.
    pub(crate) fn announce(&self) {
        self.0.send_modify(|count| *count += 1);
    }

    pub(crate) fn count(&self) -> u64 {
        *self.0.borrow()
    }

    pub(crate) fn subscribe(&self) -> watch::Receiver<u64> {
        self.0.subscribe()
    }
}
