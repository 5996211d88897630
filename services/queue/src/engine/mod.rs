//! The queue's policy, the same over every store.

mod backup;
mod combiner;
mod dead;
mod deliveries;
mod jobs;
mod push;
mod topics;

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use futures_util::future::join_all;
use parking_lot::RwLock;
use tokio::sync::Semaphore;
use weft_proto::{Error, ErrorKind};

use self::combiner::Combiner;
pub(crate) use self::{
    backup::Backup,
    dead::Choice,
    deliveries::{Claim, Failed},
};
use crate::{
    Settings,
    dispatch::Dispatchers,
    metrics::Metrics,
    name::TopicName,
    storage::{Bucket, Edit, Inserted, Insertion, Micros, Outcome, State, Storage},
};

/// The bodies of pushes that wait for the store.
const MAX_PUSHING_BYTES: usize = 256 << 20;

pub(crate) struct Engine {
    pub(crate) storage: Arc<dyn Storage>,
    /// For a shared store. SQLite's writer shares commits by itself.
    inserts: Combiner<(Bucket, bool), Insertion, Option<Inserted>>,
    edits: Combiner<Bucket, Edit, Option<Micros>>,
    settings: Settings,
    /// A topic is never removed, and keeps its buckets.
    buckets: RwLock<HashMap<TopicName, u32>>,
    pushing: Semaphore,
    pub(crate) dispatchers: Dispatchers,
    pub(crate) metrics: Metrics,
}

/// A topic that exists.
#[derive(Clone)]
pub(crate) struct Topic {
    pub(crate) name: TopicName,
    buckets: u32,
}

impl Topic {
    /// The hash is a stored format.
    fn bucket_of(&self, id: &[u8]) -> Bucket {
        let number = if self.buckets == 1 { 0 } else { crc32fast::hash(id) % self.buckets };
        Bucket { topic: self.name.clone(), number }
    }

    pub(crate) fn buckets(&self) -> impl Iterator<Item = Bucket> {
        (0..self.buckets).map(|number| Bucket { topic: self.name.clone(), number })
    }
}

/// Splits a batch into calls for one key each, with distinct ids, and gives the results in its order.
/// An id that comes again waits for the call before.
async fn by_bucket<K: PartialEq + Clone, T, R, F: Future<Output = Result<Vec<R>, Error>>>(
    items: Vec<(K, T)>,
    id: impl Fn(&T) -> &[u8],
    call: impl Fn(K, Vec<T>) -> F,
) -> Result<Vec<R>, Error> {
    let (mut results, mut left) =
        (Vec::with_capacity(items.len()), Vec::from_iter(items.into_iter().enumerate()));
    while !left.is_empty() {
        let mut seen = HashSet::with_capacity_and_hasher(left.len(), Default::default());
        let is_first = Vec::from_iter(left.iter().map(|(_, (_, item))| seen.insert(id(item))));
        let mut calls: Vec<(K, Vec<usize>, Vec<T>)> = Vec::new();
        for ((index, (key, item)), is_first) in std::mem::take(&mut left).into_iter().zip(is_first) {
            match calls.iter_mut().rfind(|call| call.0 == key) {
                _ if !is_first => left.push((index, (key, item))),
                Some((_, indexes, items)) => {
                    indexes.push(index);
                    items.push(item);
                }
                None => calls.push((key, vec![index], vec![item])),
            }
        }
        let (indexes, calls): (Vec<_>, Vec<_>) =
            calls.into_iter().map(|(key, indexes, items)| (indexes, call(key, items))).unzip();
        for (indexes, replies) in indexes.into_iter().zip(join_all(calls).await) {
            results.extend(indexes.into_iter().zip(replies?));
        }
    }
    results.sort_by_key(|(index, _)| *index);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}

impl Engine {
    pub(crate) fn new(storage: Box<dyn Storage>, settings: Settings, metrics: Metrics) -> Arc<Self> {
        let (dispatchers, pushing) =
            (Dispatchers::new(storage.is_shared()), Semaphore::new(MAX_PUSHING_BYTES));
        let (storage, inserts, edits) = (storage.into(), Combiner::new(), Combiner::new());
        Arc::new(Self {
            storage,
            inserts,
            edits,
            settings,
            buckets: RwLock::default(),
            pushing,
            dispatchers,
            metrics,
        })
    }

    pub(crate) async fn find_topic(&self, name: &TopicName) -> Result<Option<Topic>, Error> {
        self.topic(name, false).await
    }

    async fn make_topic(&self, name: &TopicName) -> Result<Topic, Error> {
        self.topic(name, true)
            .await?
            .ok_or_else(|| ErrorKind::OutOfCapacity.because("there are 100,000 topics"))
    }

    async fn topic(&self, name: &TopicName, create: bool) -> Result<Option<Topic>, Error> {
        let mut buckets = self.buckets.read().get(name).copied();
        if buckets.is_none() {
            buckets = self.storage.topic(name, create).await?;
            self.buckets.write().extend(buckets.map(|buckets| (name.clone(), buckets)));
        }
        Ok(buckets.map(|buckets| Topic { name: name.clone(), buckets: buckets.max(1) }))
    }

    async fn store_jobs(
        &self,
        bucket: &Bucket,
        jobs: Vec<Insertion>,
        replace: bool,
    ) -> Outcome<Vec<Option<Inserted>>> {
        let storage = self.storage.clone();
        let run = move |(bucket, replace), jobs| {
            let storage = storage.clone();
            async move { storage.insert(&bucket, jobs, replace).await }
        };
        let key = (bucket.clone(), replace);
        if self.storage.is_shared() { self.inserts.call(key, jobs, run).await } else { run(key, jobs).await }
    }

    async fn store_edits(&self, bucket: &Bucket, edits: Vec<Edit>) -> Outcome<Vec<Option<Micros>>> {
        let storage = self.storage.clone();
        let run = move |bucket, edits| {
            let storage = storage.clone();
            async move { storage.edit(&bucket, edits).await }
        };
        let key = bucket.clone();
        if self.storage.is_shared() { self.edits.call(key, edits, run).await } else { run(key, edits).await }
    }

    /// Applies edits, and wakes whoever waits for a time that they have set.
    async fn edit(&self, edits: Vec<(Bucket, Edit)>) -> Result<Vec<Option<Micros>>, Error> {
        let call = async |bucket: Bucket, edits: Vec<Edit>| {
            let states = Vec::from_iter(edits.iter().map(|edit| edit.to.as_ref().map(|to| to.state)));
            let times = self.store_edits(&bucket, edits).await?;
            let live =
                times.iter().zip(states).filter(|(_, state)| state.is_some_and(|state| state != State::Dead));
            if let Some(earliest) = live.filter_map(|(time, _)| *time).min() {
                self.dispatchers.expect(&bucket, earliest);
            }
            Ok(times)
        };
        by_bucket(edits, |edit| &edit.id, call).await
    }
}
