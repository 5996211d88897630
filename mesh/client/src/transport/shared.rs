//! State that outlives the snapshots that use it.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;

/// Hands out one value for each key, for as long as anybody holds it.
pub(crate) struct SharedBy<K, V>(Mutex<HashMap<K, Weak<V>>>);

impl<K: Hash + Eq, V> SharedBy<K, V> {
    pub(crate) fn get(&self, key: K, make: impl FnOnce() -> V) -> Arc<V> {
        let mut values = self.0.lock();
        if let Some(value) = values.get(&key).and_then(Weak::upgrade) {
            return value;
        }
        if values.len() == values.capacity() {
            values.retain(|_, value| value.strong_count() > 0);
            let live = values.len();
            values.reserve(live);
        }
        let value = Arc::new(make());
        values.insert(key, Arc::downgrade(&value));
        value
    }

    /// Visits the values that anybody holds.
    pub(crate) fn for_each(&self, mut visit: impl FnMut(&K, &Arc<V>)) {
        for (key, value) in &*self.0.lock() {
            value.upgrade().iter().for_each(|value| visit(key, value));
        }
    }
}

impl<K, V> Default for SharedBy<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}
