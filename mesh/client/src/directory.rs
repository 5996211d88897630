//! A local copy of the registry, kept current by its watch.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use tokio::{sync::mpsc, time};
use tonic::Status;
use weft_proto::{
    ErrorKind, ServiceName,
    discovery::{
        Change, ForcedBreaker, Instance, InstanceStatus, ServicePolicy, WatchRequest, WatchResponse,
        change::Kind,
    },
};

use crate::{Mesh, backoff::Backoff, error::silence};

/// Three of the watch's heartbeats.
const SILENCE: Duration = Duration::from_secs(15);
const FIRST_REPLY: Duration = Duration::from_secs(5);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
/// By then a replica has either caught up, or knows that it is stale.
const CATCH_UP: Duration = Duration::from_secs(5);
const QUEUED_UPDATES: usize = 256;

/// Changes that belong together.
#[derive(Debug, Default)]
pub struct Update {
    is_snapshot: bool,
    changes: Vec<Change>,
}

impl Update {
    /// For a follower that only sends calls. Metadata can be most of an instance's memory.
    pub fn without_metadata(mut self) -> Self {
        for change in &mut self.changes {
            if let Some(Kind::Instance(instance)) = &mut change.kind {
                instance.metadata = BTreeMap::new();
            }
        }
        self
    }
}

struct Position {
    epoch: String,
    revision: u64,
    reached: Instant,
}

impl Position {
    /// A replica that stays behind and is not stale has a database that was itself rolled back.
    fn is_ahead_of(&self, message: &WatchResponse) -> bool {
        message.epoch == self.epoch
            && message.revision < self.revision
            && (message.stale || self.reached.elapsed() < CATCH_UP)
    }
}

/// What the registry holds for one service.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Listing {
    /// Its instances by id, whatever their status. Boxed, since a map has room for eleven even when it holds one.
    pub instances: BTreeMap<String, Box<Instance>>,
    /// The gRPC services that it holds at the gateway.
    pub grpc_services: Vec<String>,
    /// How it is to be called.
    pub policy: ServicePolicy,
    /// The ids of fixed addresses whose scheme asks for TLS.
    pub always_tls: Vec<String>,
    /// Its forced breakers, some of which may have lapsed.
    pub forced: Vec<ForcedBreaker>,
}

impl Listing {
    /// Its instances, whatever their status.
    pub fn all(&self) -> impl Iterator<Item = &Instance> + Clone {
        self.instances.values().map(AsRef::as_ref)
    }

    /// The instances that take calls.
    pub fn serving(&self) -> impl Iterator<Item = &Instance> + Clone {
        self.all().filter(|instance| instance.status() == InstanceStatus::Serving)
    }
}

/// The copy.
#[derive(Debug, Default)]
pub struct Directory {
    /// The services that the registry knows anything about.
    pub services: BTreeMap<ServiceName, Listing>,
}

impl Directory {
    /// Applies an update, and gives the services that it touched.
    pub fn apply(&mut self, update: Update) -> BTreeSet<ServiceName> {
        let mut touched = BTreeSet::new();
        if update.is_snapshot {
            touched.extend(std::mem::take(&mut self.services).into_keys());
        }
        for change in update.changes {
            let Ok(service) = change.service.parse::<ServiceName>() else { continue };
            let listing = self.services.entry(service.clone()).or_default();
            match change.kind {
                Some(Kind::Instance(instance)) => {
                    drop(listing.instances.insert(instance.id.clone(), instance.into()))
                }
                Some(Kind::RemovedId(id)) => drop(listing.instances.remove(&id)),
                Some(Kind::GrpcServices(held)) => listing.grpc_services = held.names,
                Some(Kind::Policy(policy)) => listing.policy = policy,
                Some(Kind::ForcedBreakers(forced)) => listing.forced = forced.breakers,
                None => {}
            }
            if *listing == Listing::default() {
                self.services.remove(&service);
            }
            touched.insert(service);
        }
        touched
    }
}

impl Mesh {
    /// Watches one service or all, until the receiver is dropped. After an error it starts again.
    pub fn watch(&self, service: Option<&ServiceName>) -> mpsc::Receiver<Result<Update, Status>> {
        let request = WatchRequest { service: service.map(ToString::to_string).unwrap_or_default() };
        let (mesh, (updates, receiver)) = (self.clone(), mpsc::channel(QUEUED_UPDATES));
        tokio::spawn(async move {
            tokio::select! {
                () = updates.closed() => {}
                () = keep_watching(&mesh, &request, &updates) => {}
            }
        });
        receiver
    }
}

async fn keep_watching(mesh: &Mesh, request: &WatchRequest, updates: &mpsc::Sender<Result<Update, Status>>) {
    let (mut backoff, mut held) = (Backoff::new(FIRST_PAUSE), None);
    loop {
        let Err(status) = watch_once(mesh, request, updates, &mut held, &mut backoff).await;
        if backoff.is_second_failure() {
            tracing::warn!(
                cause = status.message(),
                "cannot watch the registry; going on with its last state"
            );
        }
        let _ = updates.send(Err(status)).await;
        backoff.wait().await;
    }
}

async fn watch_once(
    mesh: &Mesh,
    request: &WatchRequest,
    updates: &mpsc::Sender<Result<Update, Status>>,
    held: &mut Option<Position>,
    backoff: &mut Backoff,
) -> Result<std::convert::Infallible, Status> {
    let silent = |_| Status::from(silence());
    let mut discovery = mesh.discovery();
    let mut stream =
        time::timeout(FIRST_REPLY, discovery.watch(request.clone())).await.map_err(silent)??.into_inner();
    let mut update = Update::default();
    loop {
        let message = time::timeout(SILENCE, stream.message()).await.map_err(silent)??;
        let message = message.ok_or_else(|| ErrorKind::NotReady.because("the mesh ended the watch"))?;
        if held.as_ref().is_some_and(|held| held.is_ahead_of(&message)) {
            return Err(ErrorKind::NotReady.because("the replica is behind").into());
        }
        if message.snapshot {
            update = Update { is_snapshot: true, changes: Vec::new() };
        }
        update.changes.extend(message.changes);
        if !message.more && (update.is_snapshot || !update.changes.is_empty()) {
            *held =
                Some(Position { epoch: message.epoch, revision: message.revision, reached: Instant::now() });
            backoff.reset();
            let _ = updates.send(Ok(std::mem::take(&mut update))).await;
        }
    }
}
