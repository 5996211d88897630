//! A map that every replica holds in memory, and whose writes the database puts in order.
//!
//! One task per replica does the writing. It locks the ledger's row, catches up with the log, runs
//! all waiting writes against the map, and commits their changes together. Reads never wait for SQL.

mod sql;
mod transaction;
mod view;
mod writer;

use std::{sync::Arc, time::Duration};

use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use prost::Message;
use tokio::{
    sync::{broadcast, mpsc, oneshot},
    time::Instant,
};
use tokio_util::task::AbortOnDropHandle;

use self::writer::{Write, Writer};
pub use self::{
    transaction::{Statement, Transaction},
    view::{Key, View},
};
use crate::{Database, StoreError};

const MAX_WAITING_WRITES: usize = 16_384;
const FEED_LENGTH: usize = 1024;
/// How long a replica may go without hearing from the database: three of the writer's polls.
pub const STALE_AFTER: Duration = Duration::from_secs(3);

type Change<V> = (Key, Option<Arc<V>>);

/// What one commit changed.
#[derive(Debug)]
pub struct Update<V> {
    /// The revision after it.
    pub revision: u64,
    /// Each key with its new value, or with none if it was deleted.
    pub changes: Vec<Change<V>>,
}

/// Nothing means that the view was loaded anew.
type Announcement<V> = Option<Arc<Update<V>>>;

/// The updates of a ledger, in commit order.
pub struct Feed<V>(broadcast::Receiver<Announcement<V>>);

impl<V> Feed<V> {
    /// The next update, or nothing if some were missed: then read the whole view again.
    pub async fn next(&mut self) -> Option<Arc<Update<V>>> {
        match self.0.recv().await {
            Ok(announcement) => announcement,
            Err(broadcast::error::RecvError::Lagged(_)) => {
                self.0 = self.0.resubscribe();
                None
            }
            Err(broadcast::error::RecvError::Closed) => std::future::pending().await,
        }
    }

    /// Every update that has come, or nothing if some were missed: then read the whole view again.
    pub fn drain(&mut self) -> Option<Vec<Arc<Update<V>>>> {
        let (mut updates, mut is_whole) = (Vec::new(), true);
        loop {
            match self.0.try_recv() {
                Ok(Some(update)) => updates.push(update),
                Ok(None) | Err(broadcast::error::TryRecvError::Lagged(_)) => is_whole = false,
                Err(_) => return is_whole.then_some(updates),
            }
        }
    }
}

/// The map. Its values are stored as protobuf, so fields can be added.
pub struct Ledger<V> {
    view: Arc<RwLock<View<V>>>,
    writes: mpsc::Sender<Write<V>>,
    feed: broadcast::Sender<Announcement<V>>,
    is_shared: bool,
    /// When the view was last seen to match the database. Nothing after a failure.
    confirmed: Arc<Mutex<Option<Instant>>>,
    _writer: AbortOnDropHandle<()>,
}

impl<V: Message + Default + 'static> Ledger<V> {
    /// Loads the ledger `name`, and follows it from then on.
    pub async fn open(database: Database, name: &'static str) -> Result<Self, StoreError> {
        let view = Arc::new(RwLock::new(sql::create_and_load(&database, name).await?));
        let (writes, waiting) = mpsc::channel(MAX_WAITING_WRITES);
        let feed = broadcast::Sender::new(FEED_LENGTH);
        let (is_shared, confirmed) = (database.is_postgres(), Arc::new(Mutex::new(Some(Instant::now()))));
        let writer =
            Writer { database, name, view: view.clone(), feed: feed.clone(), confirmed: confirmed.clone() };
        Ok(Self {
            view,
            writes,
            feed,
            is_shared,
            confirmed,
            _writer: AbortOnDropHandle::new(tokio::spawn(writer.run(waiting))),
        })
    }

    /// The map as this replica knows it. Do not hold it across an await.
    pub fn read(&self) -> RwLockReadGuard<'_, View<V>> {
        self.view.read()
    }

    /// Whether the view may lack other replicas' writes, because the database fails or is silent.
    pub fn is_stale(&self) -> bool {
        self.is_shared && self.confirmed.lock().is_none_or(|time| time.elapsed() > STALE_AFTER)
    }

    /// Waits until every replica that reaches the database has what was written before.
    pub async fn spread(&self) {
        if self.is_shared {
            tokio::time::sleep(writer::POLL + writer::POLL / 4).await;
        }
    }

    /// The updates from now on.
    pub fn feed(&self) -> Feed<V> {
        Feed(self.feed.subscribe())
    }

    /// Runs `decide` on the latest state of all replicas, with no other write in between.
    /// It returns once the changes are durable and in [`Ledger::read`].
    pub async fn write<T: Send + 'static>(
        &self,
        decide: impl FnOnce(&mut Transaction<'_, V>) -> T + Send + 'static,
    ) -> Result<T, StoreError> {
        let (reply, result) = oneshot::channel();
        self.writes.try_send(Write::new(decide, reply)).map_err(|_| StoreError::Busy)?;
        result.await.unwrap_or(Err(StoreError::TimedOut))
    }

    /// Returns once [`Ledger::read`] has all that was committed before.
    pub async fn catch_up(&self) -> Result<(), StoreError> {
        self.write(|_| ()).await
    }
}
