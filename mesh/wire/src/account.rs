//! Bounds the memory that slow readers and slow backends tie up, at the cost of whoever holds most.

use std::sync::{
    Arc, Weak,
    atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed},
};

use parking_lot::Mutex;

/// The bytes that wait in one listener's connections, and their limit.
pub struct Accounts {
    limit: usize,
    total: AtomicUsize,
    next_id: AtomicU64,
    open: Mutex<Vec<Weak<Account>>>,
}

/// The bytes that wait on behalf of one connection.
pub struct Account {
    id: u64,
    held: AtomicUsize,
    evicted: AtomicBool,
    evict: Box<dyn Fn() + Send + Sync>,
    all: Arc<Accounts>,
}

/// Bytes that count against an account until this is dropped.
pub struct Charge {
    account: Arc<Account>,
    bytes: usize,
}

impl Accounts {
    /// Accounts that may hold `limit` bytes together.
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, total: 0.into(), next_id: 1.into(), open: Mutex::default() })
    }

    /// Opens an account. `evict` must make its connection close.
    pub fn open(self: &Arc<Self>, evict: impl Fn() + Send + Sync + 'static) -> Arc<Account> {
        let account = Arc::new(Account {
            id: self.next_id.fetch_add(1, Relaxed),
            held: 0.into(),
            evicted: false.into(),
            evict: Box::new(evict),
            all: self.clone(),
        });
        let mut open = self.open.lock();
        if open.len() == open.capacity() {
            open.retain(|account| account.strong_count() > 0);
            let live = open.len();
            open.reserve(live);
        }
        open.push(Arc::downgrade(&account));
        account
    }

    /// The bytes that wait now.
    pub fn total(&self) -> usize {
        self.total.load(Relaxed)
    }

    #[cold]
    fn evict_largest(&self) {
        let open = self.open.lock();
        // Connections that are already closing are about to give theirs back.
        let staying: Vec<_> =
            open.iter().filter_map(Weak::upgrade).filter(|account| !account.evicted.load(Relaxed)).collect();
        if staying.iter().map(|account| account.held.load(Relaxed)).sum::<usize>() > self.limit
            && let Some(largest) = staying.iter().max_by_key(|account| account.held.load(Relaxed))
        {
            largest.evicted.store(true, Relaxed);
            (largest.evict)();
        }
    }
}

impl Account {
    /// Tells connections apart. Never zero.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Counts `bytes` against this account.
    pub fn charge(self: &Arc<Self>, bytes: usize) -> Charge {
        self.held.fetch_add(bytes, Relaxed);
        if self.all.total.fetch_add(bytes, Relaxed) + bytes > self.all.limit && !self.evicted.load(Relaxed) {
            self.all.evict_largest();
        }
        Charge { account: self.clone(), bytes }
    }
}

impl Charge {
    /// Makes `slot` charge `bytes` to `account`, in place of what it charged before.
    pub fn set(slot: &mut Option<Self>, account: Option<&Arc<Account>>, bytes: usize) {
        *slot = None;
        *slot = account.map(|account| account.charge(bytes));
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.account.held.fetch_sub(self.bytes, Relaxed);
        self.account.all.total.fetch_sub(self.bytes, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_holder_is_evicted_once_and_not_the_last_to_charge() {
        let accounts = Accounts::new(100);
        let evicted = Arc::new(Mutex::new(Vec::new()));
        let [greedy, modest] = ["greedy", "modest"].map(|name| {
            let evicted = evicted.clone();
            accounts.open(move || evicted.lock().push(name))
        });
        let charges = [greedy.charge(95), modest.charge(10), modest.charge(10)];
        assert_eq!(*evicted.lock(), ["greedy"]);
        drop(charges);
        assert_eq!(accounts.total(), 0);
    }
}
