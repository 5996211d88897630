//! Turns the ledger's updates into watches: a snapshot, then changes, and never a gap.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use prost::Message;
use tokio::{
    sync::{broadcast, mpsc},
    time,
};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;
use weft_proto::{
    ServiceName,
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

/// What one commit changed for one watch.
struct Commit {
    revision: u64,
    rows: Vec<Row>,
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
                    [None, Some(service)]
                        .into_iter()
                        .for_each(|watch| by_watch.entry(watch).or_default().push(row.clone()));
                }
            }
            let channels = self.channels.lock();
            for (watch, rows) in by_watch {
                if let Some(channel) = channels.get(&watch.map(str::to_owned)) {
                    let _ = channel.send(Arc::new(Commit { revision: update.revision, rows }));
                }
            }
        }
    }

    pub(crate) fn open(
        self: Arc<Self>,
        service: Option<ServiceName>,
    ) -> ReceiverStream<Result<WatchResponse, Status>> {
        let (sender, receiver) = mpsc::channel(1);
        let service = service.map(|service| service.to_string());
        tokio::spawn(async move {
            tokio::select! {
                () = sender.closed() => {}
                _ = self.serve(&service, &sender) => {}
            }
            let mut channels = self.channels.lock();
            if channels.get(&service).is_some_and(|channel| channel.receiver_count() == 0) {
                channels.remove(&service);
            }
        });
        ReceiverStream::new(receiver)
    }

    async fn serve(
        &self,
        service: &Option<String>,
        sender: &mpsc::Sender<Result<WatchResponse, Status>>,
    ) -> Option<()> {
        loop {
            let backlog = if service.is_some() { BACKLOG_OF_ONE } else { BACKLOG_OF_ALL };
            let mut commits = self
                .channels
                .lock()
                .entry(service.clone())
                .or_insert_with(|| broadcast::Sender::new(backlog))
                .subscribe();
            let (mut position, rows) = {
                let view = self.ledger.read();
                let position = WatchResponse {
                    epoch: view.epoch.clone(),
                    revision: view.revision,
                    stale: self.ledger.is_stale(),
                    ..Default::default()
                };
                (position, snapshot(&view, service.as_deref()))
            };
            send(sender, WatchResponse { snapshot: true, ..position.clone() }, &rows).await?;
            drop(rows);
            loop {
                let next = time::timeout(HEARTBEAT, commits.recv()).await;
                position.stale = self.ledger.is_stale();
                match next {
                    Ok(Ok(commit)) if commit.revision <= position.revision => {}
                    Ok(Ok(commit)) => {
                        position.revision = commit.revision;
                        send(sender, position.clone(), &commit.rows).await?;
                    }
                    Ok(Err(_)) => break,
                    Err(_) => send(sender, position.clone(), &[]).await?,
                }
            }
        }
    }
}

/// Sends the rows in as many messages as they need.
async fn send(
    sender: &mpsc::Sender<Result<WatchResponse, Status>>,
    mut message: WatchResponse,
    rows: &[Row],
) -> Option<()> {
    let mut bytes = 0;
    for change in rows.iter().map(to_change) {
        if bytes > MESSAGE_BYTES {
            let next = WatchResponse {
                epoch: message.epoch.clone(),
                revision: message.revision,
                stale: message.stale,
                ..Default::default()
            };
            sender
                .send(Ok(WatchResponse { more: true, ..std::mem::replace(&mut message, next) }))
                .await
                .ok()?;
            bytes = 0;
        }
        bytes += change.encoded_len();
        message.changes.push(change);
    }
    sender.send(Ok(message)).await.ok()
}
