//! Lets only so many callers with the same key in at one time.

use std::{collections::HashMap, hash::Hash, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(crate) struct Gates<K> {
    width: usize,
    /// For one key, with those who are in.
    max_callers: usize,
    open: Mutex<HashMap<K, (Arc<Semaphore>, usize)>>,
}

pub(crate) struct Pass<'a, K: Hash + Eq> {
    gates: &'a Gates<K>,
    key: K,
    _permit: Option<OwnedSemaphorePermit>,
}

impl<K: Hash + Eq + Clone> Gates<K> {
    pub(crate) fn new(width: usize, max_callers: usize) -> Self {
        Self { width, max_callers, open: Mutex::default() }
    }

    /// Nothing if too many wait.
    pub(crate) async fn enter(&self, key: K) -> Option<Pass<'_, K>> {
        let (gate, callers) = {
            let mut open = self.open.lock();
            let entry = open.entry(key.clone()).or_insert_with(|| (Arc::new(Semaphore::new(self.width)), 0));
            entry.1 += 1;
            entry.clone()
        };
        let mut pass = Pass { gates: self, key, _permit: None };
        if callers > self.max_callers {
            return None;
        }
        pass._permit = gate.acquire_owned().await.ok();
        Some(pass)
    }
}

impl<K: Hash + Eq> Drop for Pass<'_, K> {
    fn drop(&mut self) {
        let mut open = self.gates.open.lock();
        match open.get_mut(&self.key) {
            Some((_, callers @ 2..)) => *callers -= 1,
            _ => drop(open.remove(&self.key)),
        }
    }
}
