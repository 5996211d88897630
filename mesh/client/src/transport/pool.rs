//! Chooses the HTTP/2 connection for a call, so that no caller can block another's.
//!
//! A backend that leaves one request unread can let it fill the whole connection's window, and some
//! close the connection over one call's large headers. So callers share a connection only while all
//! their requests together are known to fit. An open-ended upload shares only with its own caller.

use std::sync::Arc;

use super::{
    connection::{Connection, Seat},
    dial::Dialer,
};

/// The window that every HTTP/2 connection starts with.
pub(super) const SHARED_BYTES: usize = 65_535;
/// Past this many to one instance from one worker, callers share whatever they send.
const MAX_CONNECTIONS: usize = 64;

#[derive(Default)]
pub(super) struct Pool(Vec<Entry>);

struct Entry {
    connection: Arc<Connection>,
    /// The caller whose calls alone are on it.
    owner: Option<u64>,
}

impl Pool {
    /// `claim` is how much of the backend's window the call may take.
    pub(super) fn seat(&mut self, caller: u64, claim: usize, dialer: &Arc<Dialer>) -> Seat {
        let fits = |entry: &Entry| {
            let (calls, claimed) = entry.connection.load();
            entry.connection.has_room(calls)
                && (calls == 0 || entry.owner == Some(caller) || claimed + claim <= SHARED_BYTES)
        };
        let index = self.0.iter().position(fits).unwrap_or_else(|| self.make_room(dialer));
        let entry = &mut self.0[index];
        if entry.owner != Some(caller) {
            entry.owner = (entry.connection.load().0 == 0).then_some(caller);
        }
        Seat::new(entry.connection.clone(), claim)
    }

    fn make_room(&mut self, dialer: &Arc<Dialer>) -> usize {
        self.0.retain(|entry| !entry.connection.is_retired());
        if self.0.len() < MAX_CONNECTIONS {
            self.0.push(Entry { connection: Connection::open(dialer.clone()), owner: None });
            return self.0.len() - 1;
        }
        // Claims keep the calls of small, whole requests away from open-ended uploads even now.
        let burden = |index: &usize| {
            let connection = &self.0[*index].connection;
            let (calls, claimed) = connection.load();
            (!connection.has_room(calls), claimed, calls)
        };
        (0..self.0.len()).min_by_key(burden).unwrap_or_default()
    }
}
