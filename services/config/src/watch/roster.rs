//! The open watches, and the version that each holds.

use std::{
    collections::BTreeMap,
    net::IpAddr,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, SystemTime},
};

use futures_util::{Stream, stream};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prost::Message;
use sqlx::AnyConnection;
use tokio::{sync::watch, time};
use weft_proto::{
    Encoded, Error,
    config::{ListWatchersResponse, WatchRequest, Watcher},
};
use weft_store::{Database, StoreError};

use super::Topic;
use crate::reply::Reply;

const HEARTBEAT: Duration = Duration::from_secs(5);
/// How often a replica tells the others, if anything has changed.
const SHARE: Duration = Duration::from_secs(1);
const SHARE_ANYWAY: u32 = 10;
const FORGET_MS: i64 = 30_000;

pub(crate) struct Roster {
    replica: String,
    database: Database,
    opened: AtomicU64,
    watches: Mutex<BTreeMap<String, Arc<Watch>>>,
    pub(crate) pushes: Counter,
}

struct Watch {
    topic: Arc<Topic>,
    instance: String,
    address: IpAddr,
    /// The version, and why.
    refused: (String, String),
    /// The version, and since when.
    held: Mutex<(String, SystemTime)>,
}

/// One caller's side of a watch. It leaves the roster when it is dropped.
struct Session {
    roster: Arc<Roster>,
    id: String,
    watch: Arc<Watch>,
    latest: watch::Receiver<Option<Arc<Reply>>>,
    heartbeats: bool,
}

/// What a caller says of itself ends up in tables.
fn tidy(text: &str, limit: usize) -> String {
    text[..text.floor_char_boundary(limit)].replace(char::is_control, " ")
}

impl Roster {
    pub(crate) fn new(database: Database) -> Self {
        let replica = format!("{:.8}", uuid::Uuid::new_v4().to_string());
        Self {
            replica,
            database,
            opened: AtomicU64::new(0),
            watches: Mutex::default(),
            pushes: Counter::default(),
        }
    }

    pub(crate) fn count(&self) -> usize {
        self.watches.lock().len()
    }

    /// A caller that holds a version may wait for a good one. Any other gets the topic's problem.
    pub(crate) fn open(
        self: &Arc<Self>,
        topic: Arc<Topic>,
        request: &WatchRequest,
        address: IpAddr,
    ) -> Result<impl Stream<Item = Encoded> + use<>, Error> {
        let problem = topic.problem.lock().clone();
        if let Some(problem) =
            problem.filter(|problem| request.held_version.is_empty() || problem.kind.code().starts_with('A'))
        {
            return Err(problem);
        }
        let number = self.opened.fetch_add(1, Relaxed);
        let id = format!("{}/{}-{number:08x}", topic.read.asked.application.to_lowercase(), self.replica);
        let mut latest = topic.latest.subscribe();
        if topic.problem.lock().is_none() {
            latest.mark_changed();
        }
        let watch = Arc::new(Watch {
            instance: tidy(&request.instance, 200),
            refused: (tidy(&request.refused_version, 64), tidy(&request.refusal, 1000)),
            held: Mutex::new((tidy(&request.held_version, 64), SystemTime::now())),
            topic,
            address,
        });
        self.watches.lock().insert(id.clone(), watch.clone());
        let session = Session { roster: self.clone(), id, watch, latest, heartbeats: request.heartbeats };
        Ok(stream::unfold(session, async |mut session| Some((session.next().await, session))))
    }

    /// The watches of all replicas, by id.
    pub(crate) async fn list(&self) -> Result<Vec<Watcher>, Error> {
        let mut all = self.own();
        if self.database.is_postgres() {
            let read = async |connection: &mut AnyConnection| {
                let since = self.database.now(connection).await? - FORGET_MS;
                let sql = "SELECT watchers FROM config_watchers WHERE replica <> $1 AND reported > $2";
                Ok(sqlx::query_scalar::<_, Vec<u8>>(sql)
                    .bind(self.replica.clone())
                    .bind(since)
                    .fetch_all(connection)
                    .await?)
            };
            let others = self.database.transact(read).await?;
            all.extend(
                others
                    .iter()
                    .flat_map(|bytes| ListWatchersResponse::decode(&**bytes))
                    .flat_map(|list| list.watchers),
            );
            all.sort_by(|a, b| a.id.cmp(&b.id));
        }
        Ok(all)
    }

    pub(crate) async fn share(&self) {
        let (mut shared, mut turns) = (Vec::new(), 0);
        while self.database.is_postgres() {
            time::sleep(SHARE).await;
            let own = ListWatchersResponse { watchers: self.own(), ..Default::default() }.encode_to_vec();
            turns += 1;
            if (own != shared || turns >= SHARE_ANYWAY && !own.is_empty()) && self.write(&own).await.is_ok() {
                (shared, turns) = (own, 0);
            }
        }
    }

    async fn write(&self, watchers: &[u8]) -> Result<(), StoreError> {
        let write = async |connection: &mut AnyConnection| {
            let now = self.database.now(connection).await?;
            let forget = sqlx::query("DELETE FROM config_watchers WHERE replica = $1 OR reported < $2");
            forget.bind(self.replica.clone()).bind(now - FORGET_MS).execute(&mut *connection).await?;
            let insert =
                sqlx::query("INSERT INTO config_watchers VALUES ($1, $2, $3)").bind(self.replica.clone());
            insert.bind(now).bind(watchers.to_vec()).execute(connection).await?;
            Ok(())
        };
        self.database.transact(write).await
    }

    fn own(&self) -> Vec<Watcher> {
        let watches = self.watches.lock().clone();
        watches.into_iter().map(|(id, watch)| watch.describe(id)).collect()
    }
}

impl Watch {
    fn describe(&self, id: String) -> Watcher {
        let (asked, (version, since)) = (&self.topic.read.asked, self.held.lock().clone());
        let latest_version =
            self.topic.latest.borrow().as_ref().map(|reply| reply.version.clone()).unwrap_or_default();
        let is_refused = !latest_version.is_empty() && latest_version == self.refused.0;
        let refusal = is_refused.then(|| format!("it refused {latest_version}: {}", self.refused.1));
        Watcher {
            application: asked.application.to_lowercase(),
            profiles: asked
                .profiles
                .split(',')
                .filter(|profile| !profile.is_empty())
                .map(String::from)
                .collect(),
            label: asked.label.clone(),
            instance: self.instance.clone(),
            address: self.address.to_string(),
            problem: self.topic.problem.lock().as_ref().map(Error::to_string).or(refusal).unwrap_or_default(),
            update_time: Some(since.into()),
            id,
            version,
            latest_version,
        }
    }
}

impl Session {
    async fn next(&mut self) -> Encoded {
        loop {
            // The topic outlives this, so the wait cannot fail.
            if !self.heartbeats {
                let _ = self.latest.changed().await;
            } else if time::timeout(HEARTBEAT, self.latest.changed()).await.is_err() {
                return Encoded::default();
            }
            let Some(reply) = self.latest.borrow_and_update().clone() else { continue };
            let mut held = self.watch.held.lock();
            if reply.version != held.0 && reply.version != self.watch.refused.0 {
                held.0.clone_from(&reply.version);
                held.1 = SystemTime::now();
                self.roster.pushes.inc();
                return Encoded(reply.body.clone());
            }
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.roster.watches.lock().remove(&self.id);
    }
}
