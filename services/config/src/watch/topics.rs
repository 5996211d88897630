//! One read that is kept current.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::watch;
use weft_keys::Cipher;
use weft_proto::{Error, ErrorKind};

use crate::{
    catalog::{Catalog, Stamp},
    reply::{self, Read, Reply},
    select::Chosen,
};

const MAX_TOPICS: usize = 50_000;

pub(crate) struct Topics {
    catalog: Arc<Catalog>,
    open: Mutex<HashMap<Read, Weak<Topic>>>,
}

/// What a reply was made from.
type Basis = (Vec<Chosen>, Option<Arc<Cipher>>);

pub(crate) struct Topic {
    pub(crate) read: Read,
    topics: Arc<Topics>,
    /// Changes only when the version does, or a problem ends.
    pub(crate) latest: watch::Sender<Option<Arc<Reply>>>,
    /// Why `latest` is not what the sources say now.
    pub(crate) problem: Mutex<Option<Error>>,
    /// What the last refresh saw. Refreshes take turns, so `latest` never goes back.
    basis: tokio::sync::Mutex<Option<(Stamp, Basis)>>,
    /// Its end stops the task.
    alive: watch::Sender<()>,
}

impl Topics {
    pub(crate) fn new(catalog: Arc<Catalog>) -> Self {
        Self { catalog, open: Mutex::default() }
    }

    /// The topic, as fresh as a read made now.
    pub(crate) async fn join(self: &Arc<Self>, read: Read) -> Result<Arc<Topic>, Error> {
        let topic = {
            let mut open = self.open.lock();
            match open.get(&read).and_then(Weak::upgrade) {
                Some(topic) => topic,
                None if open.len() >= MAX_TOPICS => {
                    return Err(
                        ErrorKind::OutOfCapacity.because("50,000 different configs are being watched")
                    );
                }
                None => {
                    let topic = self.start(read.clone());
                    open.insert(read, Arc::downgrade(&topic));
                    topic
                }
            }
        };
        topic.refresh().await;
        Ok(topic)
    }

    fn start(self: &Arc<Self>, read: Read) -> Arc<Topic> {
        let topic = Arc::new(Topic {
            read,
            topics: self.clone(),
            latest: watch::Sender::new(None),
            problem: Mutex::new(None),
            basis: tokio::sync::Mutex::new(None),
            alive: watch::Sender::new(()),
        });
        tokio::spawn(follow(
            Arc::downgrade(&topic),
            topic.alive.subscribe(),
            self.catalog.changes.subscribe(),
        ));
        topic
    }
}

async fn follow(topic: Weak<Topic>, mut alive: watch::Receiver<()>, mut changes: watch::Receiver<u64>) {
    loop {
        tokio::select! {
            Ok(()) = changes.changed() => {}
            _ = alive.changed() => return,
        }
        let Some(topic) = topic.upgrade() else { return };
        Box::pin(topic.refresh()).await;
    }
}

impl Topic {
    async fn refresh(&self) {
        let (catalog, mut basis) = (&self.topics.catalog, self.basis.lock().await);
        let stamp = catalog.stamp();
        if basis.as_ref().is_some_and(|(seen, _)| *seen == stamp) {
            return;
        }
        let result = catalog.choose(&self.read.asked).await.and_then(|choice| {
            let cipher = catalog.cipher(&self.read);
            if basis
                .as_ref()
                .is_none_or(|(_, (documents, keys))| *documents != choice.documents || *keys != cipher)
            {
                let reply = Arc::new(reply::make(&self.read, &choice, cipher.as_deref())?);
                self.latest.send_if_modified(|latest| {
                    // A watcher that came during a problem has not been offered the old version.
                    latest.replace(reply.clone()).is_none_or(|old| old.version != reply.version)
                        || basis.is_none()
                });
            }
            Ok((stamp, (choice.documents, cipher)))
        });
        let problem = result.as_ref().err().cloned();
        let is_news = std::mem::replace(&mut *self.problem.lock(), problem.clone()) != problem;
        if let Some(error) = problem.filter(|_| is_news && self.latest.borrow().is_some()) {
            tracing::error!(
                application = self.read.asked.application,
                cause = &*error.message,
                "a new config is held back"
            );
        }
        *basis = result.ok();
    }
}

impl Drop for Topic {
    fn drop(&mut self) {
        let mut open = self.topics.open.lock();
        if open.get(&self.read).is_some_and(|topic| topic.strong_count() == 0) {
            open.remove(&self.read);
        }
    }
}
