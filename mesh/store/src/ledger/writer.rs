//! The one task that changes a replica's view: by its own writes, and by following the log.

use std::{sync::Arc, time::Duration};

use parking_lot::{Mutex, RwLock};
use prost::Message;
use sqlx::AnyConnection;
use tokio::{
    sync::{Notify, broadcast, mpsc, oneshot},
    time::{self, Instant},
};

use super::{Announcement, Change, Transaction, Update, View, sql};
use crate::{Database, StoreError};

const MAX_WRITES_PER_COMMIT: usize = 1024;
/// Backs up notifications, which can be lost.
pub(super) const POLL: Duration = Duration::from_secs(1);

type Acknowledge = Box<dyn FnOnce(Result<(), StoreError>) + Send>;
type Decide<V> = Box<dyn FnOnce(Result<&mut Transaction<'_, V>, StoreError>) -> Option<Acknowledge> + Send>;

pub(super) struct Write<V>(Decide<V>);

impl<V> Write<V> {
    pub(super) fn new<T: Send + 'static>(
        decide: impl FnOnce(&mut Transaction<'_, V>) -> T + Send + 'static,
        reply: oneshot::Sender<Result<T, StoreError>>,
    ) -> Self {
        Self(Box::new(move |transaction| match transaction {
            // Its caller has given up, and may have done something newer since.
            Ok(_) if reply.is_closed() => None,
            Ok(transaction) => {
                let result = decide(transaction);
                Some(Box::new(move |commit| drop(reply.send(commit.map(|()| result)))))
            }
            Err(error) => {
                let _ = reply.send(Err(error));
                None
            }
        }))
    }
}

pub(super) struct Writer<V> {
    pub(super) database: Database,
    pub(super) name: &'static str,
    pub(super) view: Arc<RwLock<View<V>>>,
    pub(super) feed: broadcast::Sender<Announcement<V>>,
    pub(super) confirmed: Arc<Mutex<Option<Instant>>>,
}

impl<V: Message + Default + 'static> Writer<V> {
    pub(super) async fn run(self, mut waiting: mpsc::Receiver<Write<V>>) {
        let notified = Notify::new();
        let turns = async {
            let (mut writes, mut was_failing) = (Vec::new(), false);
            loop {
                tokio::select! {
                    1.. = waiting.recv_many(&mut writes, MAX_WRITES_PER_COMMIT) => {}
                    () = notified.notified() => {}
                    () = time::sleep(POLL) => {}
                }
                let result = self.turn(std::mem::take(&mut writes)).await;
                match (&result, was_failing) {
                    (Err(error), false) => tracing::error!(ledger = self.name, %error, "the database failed"),
                    (Ok(()), true) => tracing::info!(ledger = self.name, "the database is back"),
                    _ => {}
                }
                was_failing = result.is_err();
                *self.confirmed.lock() = result.is_ok().then(Instant::now);
            }
        };
        tokio::join!(turns, self.database.listen(self.name, &notified));
    }

    async fn turn(&self, mut writes: Vec<Write<V>>) -> Result<(), StoreError> {
        let mut decided = Vec::new();
        let work = async |connection: &mut AnyConnection| {
            self.catch_up(connection, !writes.is_empty()).await?;
            let (revision, (changes, statements)) = {
                let view = self.view.read();
                let mut transaction = Transaction::new(&view);
                decided.extend(writes.drain(..).filter_map(|write| (write.0)(Ok(&mut transaction))));
                (view.revision, transaction.into_parts())
            };
            for statement in statements {
                statement.execute(&mut *connection).await?;
            }
            if !changes.is_empty() {
                sql::append(connection, self.name, revision, &changes).await?;
                self.database.notify(connection, self.name).await?;
            }
            Ok(changes)
        };
        // If a commit that seemed to fail went through, the next turn finds it in the log.
        let result = self.database.transact(work).await.map(|changes| self.publish(changes));
        decided.into_iter().for_each(|acknowledge| acknowledge(result.clone()));
        if let Err(error) = &result {
            writes.into_iter().for_each(|write| drop((write.0)(Err(error.clone()))));
        }
        result
    }

    async fn catch_up(&self, connection: &mut AnyConnection, lock: bool) -> Result<(), StoreError> {
        let head = sql::head(&self.database, connection, self.name, lock).await?;
        let known = Some(self.view.read()).filter(|view| view.epoch == head.epoch).map(|view| view.revision);
        if known == Some(head.revision) {
            return Ok(());
        }
        if let Some(known) = known
            && let Some(changes) = sql::read_log(connection, self.name, known, head.revision).await?
        {
            self.publish(changes);
            return Ok(());
        }
        let head = sql::head(&self.database, connection, self.name, true).await?;
        let view = sql::load(connection, self.name, head).await?;
        *self.view.write() = view;
        let _ = self.feed.send(None);
        Ok(())
    }

    fn publish(&self, changes: Vec<Change<V>>) {
        if changes.is_empty() {
            return;
        }
        let mut view = self.view.write();
        view.revision += changes.len() as u64;
        changes.iter().cloned().for_each(|(key, value)| view.set(key, value));
        let _ = self.feed.send(Some(Arc::new(Update { revision: view.revision, changes })));
    }
}
