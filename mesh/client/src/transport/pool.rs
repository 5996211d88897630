//! Chooses the HTTP/2 connection for a call, so that no caller can block another's.
//!
//! A backend that leaves one request unread can let it fill the whole connection's window, and some
//! close the connection over one call's large headers. So callers share a connection only while all
//! their requests together are known to fit. An open-ended upload shares only with its own caller.

use std::{sync::Arc, time::Duration};

use super::{
    connection::{Connection, Seat},
    dial::Dialer,
};

/// The window that every HTTP/2 connection starts with.
pub(super) const SHARED_BYTES: usize = 65_535;
/// Past this many to one instance from one worker, callers share whatever they send.
const MAX_CONNECTIONS: usize = 4096;
/// Beyond those, for requests that are known to fit.
const RESERVED_CONNECTIONS: usize = 64;

#[derive(Default)]
pub(super) struct Pool {
    entries: Vec<Entry>,
    /// Where the last request that fits went. The next one nearly always can too.
    shared: usize,
}

struct Entry {
    connection: Arc<Connection>,
    /// The caller whose calls alone are on it.
    owner: Option<u64>,
}

impl Pool {
    /// `claim` is how much of the backend's window the call may take.
    pub(super) fn seat(&mut self, caller: u64, claim: usize, dialer: &Arc<Dialer>, time: Duration) -> Seat {
        let fits = |entry: &Entry| {
            let (calls, claimed) = entry.connection.load();
            entry.connection.has_room(calls)
                && (calls == 0 || entry.owner == Some(caller) || claimed + claim <= SHARED_BYTES)
        };
        let is_small = claim <= SHARED_BYTES;
        let index = if is_small && self.entries.get(self.shared).is_some_and(fits) {
            self.shared
        } else {
            let most = MAX_CONNECTIONS + if is_small { RESERVED_CONNECTIONS } else { 0 };
            self.entries.iter().position(fits).unwrap_or_else(|| self.make_room(most, dialer, time))
        };
        if is_small {
            self.shared = index;
        }
        let entry = &mut self.entries[index];
        if entry.owner != Some(caller) {
            entry.owner = (entry.connection.load().0 == 0).then_some(caller);
        }
        Seat::new(entry.connection.clone(), claim)
    }

    fn make_room(&mut self, most: usize, dialer: &Arc<Dialer>, time: Duration) -> usize {
        self.entries.retain(|entry| !entry.connection.is_retired());
        if self.entries.len() < most {
            self.entries.push(Entry { connection: Connection::open(dialer.clone(), time), owner: None });
            return self.entries.len() - 1;
        }
        let burden = |index: &usize| {
            let connection = &self.entries[*index].connection;
            let (calls, claimed) = connection.load();
            (!connection.has_room(calls), claimed, calls)
        };
        (0..most).min_by_key(burden).unwrap_or_default()
    }
}
