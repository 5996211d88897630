//! Turns the ledger's updates into watches: a snapshot, then changes, and never a gap.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use futures_util::{Stream, stream};
use parking_lot::Mutex;
use prost::Message;
use tokio::{
    sync::broadcast,
    time::{self, Instant, Interval, MissedTickBehavior},
};
use weft_proto::{
    Encoded, ServiceName,
    discovery::{Change, WatchResponse, change::Kind},
};
use weft_store::{Feed, Key, Ledger, View};

use crate::record::{CLAIMS, FORCED, INSTANCES, POLICIES, Record, instance_group};

const HEARTBEAT: Duration = Duration::from_secs(5);
const MESSAGE_BYTES: usize = 256 * 1024;
/// How many commits a watcher may fall behind before it gets a new snapshot.
const BACKLOG_OF_ALL: usize = 1024;
const BACKLOG_OF_ONE: usize = 32;

/// The groups with one record for each service that watchers see.
const BY_SERVICE: [&str; 3] = [CLAIMS, POLICIES, FORCED];

type Row = (Key, Option<Arc<Record>>);

/// What one commit changed for one watch, encoded once for all its watchers.
struct Commit {
    revision: u64,
    messages: Vec<Encoded>,
}

/// One caller's side of a watch.
struct Watcher {
    watches: Arc<Watches>,
    service: Option<String>,
    /// Nothing means that a snapshot is due.
    commits: Option<broadcast::Receiver<Arc<Commit>>>,
    position: WatchResponse,
    unsent: Box<dyn Iterator<Item = Encoded> + Send>,
    /// Setting a timer for each message would cost more than the message.
    heartbeats: Interval,
}

pub(crate) struct Watches {
    ledger: Arc<Ledger<Record>>,
    /// By the service watched, so that a change wakes only those whom it concerns.
    /// Dropping a sender makes its watchers start over.
    channels: Mutex<HashMap<Option<String>, broadcast::Sender<Arc<Commit>>>>,
}

/// The service that a record is about, if watchers see it.
pub(crate) fn service_of(key: &Key) -> Option<&str> {
    key.group.strip_prefix(INSTANCES).or(BY_SERVICE.contains(&&*key.group).then_some(&key.name))
}

fn to_change((key, record): &Row) -> Change {
    let deleted = Record::default();
    let record = record.as_deref().unwrap_or(&deleted);
    let kind = match (&*key.group, record.entry()) {
        (CLAIMS, _) => Kind::GrpcServices(record.claims.clone().unwrap_or_default()),
        (POLICIES, _) => Kind::Policy(record.policy.as_deref().cloned().unwrap_or_default()),
        (FORCED, _) => Kind::ForcedBreakers(record.forced.clone().unwrap_or_default()),
        (_, Some(entry)) => Kind::Instance(entry.instance.clone()),
        (_, None) => Kind::RemovedId(key.name.clone()),
    };
    Change { service: service_of(key).unwrap_or_default().to_owned(), kind: Some(kind) }
}

fn snapshot(view: &View<Record>, service: Option<&str>) -> Vec<Row> {
    let group = |group: String| {
        view.group(&group, "").map(move |(name, value)| (Key::new(&group, name), Some(value.clone())))
    };
    match service {
        Some(service) => {
            let keys = BY_SERVICE.into_iter().map(|group| Key::new(group, service));
            let others = keys.filter_map(|key| view.get(&key).map(|value| (key, Some(value.clone()))));
            group(instance_group(service)).chain(others).collect()
        }
        None => view
            .groups(INSTANCES, "")
            .map(instance_group)
            .chain(BY_SERVICE.map(str::to_owned))
            .flat_map(group)
            .collect(),
    }
}

impl Watches {
    pub(crate) fn new(ledger: Arc<Ledger<Record>>) -> Self {
        Self { ledger, channels: Mutex::default() }
    }

    pub(crate) async fn run(self: Arc<Self>, mut feed: Feed<Record>) {
        loop {
            let Some(update) = feed.next().await else {
                self.channels.lock().clear();
                continue;
            };
            let mut by_watch: BTreeMap<Option<&str>, Vec<Row>> = BTreeMap::new();
            for row in &update.changes {
                if let Some(service) = service_of(&row.0) {
                    for watch in [None, Some(service)] {
                        by_watch.entry(watch).or_default().push(row.clone());
                    }
                }
            }
            let epoch = self.ledger.read().epoch.clone();
            let position = WatchResponse { epoch, revision: update.revision, ..Default::default() };
            for (watch, rows) in by_watch {
                let channel = self.channels.lock().get(&watch.map(str::to_owned)).cloned();
                if let Some(channel) = channel {
                    let messages = encode(position.clone(), rows).collect();
                    let _ = channel.send(Arc::new(Commit { revision: update.revision, messages }));
                }
            }
        }
    }

    pub(crate) fn open(self: Arc<Self>, service: Option<ServiceName>) -> impl Stream<Item = Encoded> + use<> {
        let mut heartbeats = time::interval_at(Instant::now() + HEARTBEAT, HEARTBEAT);
        heartbeats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let watcher = Watcher {
            watches: self,
            service: service.map(|service| service.to_string()),
            commits: None,
            position: WatchResponse::default(),
            unsent: Box::new(std::iter::empty()),
            heartbeats,
        };
        stream::unfold(Box::new(watcher), async |mut watcher| Some((watcher.next().await, watcher)))
    }
}

impl Watcher {
    async fn next(&mut self) -> Encoded {
        loop {
            if let Some(message) = self.unsent.next() {
                return message;
            }
            let Some(commits) = &mut self.commits else {
                self.start_over();
                continue;
            };
            let commit = tokio::select! {
                biased;
                commit = commits.recv() => commit,
                _ = self.heartbeats.tick() => {
                    self.position.stale = self.watches.ledger.is_stale();
                    return Encoded(self.position.encode_to_vec().into());
                }
            };
            match commit {
                Ok(commit) if commit.revision <= self.position.revision => {}
                Ok(commit) => {
                    self.position.revision = commit.revision;
                    self.unsent =
                        Box::new((0..commit.messages.len()).map(move |index| commit.messages[index].clone()));
                }
                Err(_) => self.commits = None,
            }
        }
    }

    fn start_over(&mut self) {
        let Watches { ledger, channels } = &*self.watches;
        let backlog = if self.service.is_some() { BACKLOG_OF_ONE } else { BACKLOG_OF_ALL };
        self.commits = Some(
            channels
                .lock()
                .entry(self.service.clone())
                .or_insert_with(|| broadcast::Sender::new(backlog))
                .subscribe(),
        );
        let view = ledger.read();
        self.position =
            WatchResponse { epoch: view.epoch.clone(), revision: view.revision, ..Default::default() };
        let first = WatchResponse { snapshot: true, stale: ledger.is_stale(), ..self.position.clone() };
        self.unsent = Box::new(encode(first, snapshot(&view, self.service.as_deref())));
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.commits = None;
        let mut channels = self.watches.channels.lock();
        if channels.get(&self.service).is_some_and(|channel| channel.receiver_count() == 0) {
            channels.remove(&self.service);
        }
    }
}

/// The rows in as many messages as they need, of which the first starts as `first`.
fn encode(first: WatchResponse, rows: Vec<Row>) -> impl Iterator<Item = Encoded> {
    let (mut rows, mut next) = (rows.into_iter(), Some(first));
    std::iter::from_fn(move || {
        let (mut message, mut bytes) = (next.take()?, 0);
        let following = WatchResponse { snapshot: false, ..message.clone() };
        while bytes <= MESSAGE_BYTES
            && let Some(change) = rows.next().as_ref().map(to_change)
        {
            bytes += change.encoded_len();
            message.changes.push(change);
        }
        message.more = rows.len() > 0;
        next = message.more.then_some(following);
        Some(Encoded(message.encode_to_vec().into()))
    })
}
