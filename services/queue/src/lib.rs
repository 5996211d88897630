//! Weft's delay queue. `engine` has the policy, `storage` the three stores below it, and `dispatch`
//! wakes the consumers.
//!
//! It also runs inside an application, with the producer and the worker of `weft-client`:
//!
//! ```
//! use weft_client::queue::NewJob;
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! let queue = weft_queue::DelayQueue::embedded(&folder).await?.into_client();
//! queue.push(NewJob::json("orders.cancel", &42)?).await?;
//! # Ok(()) }
//! ```

mod backoff;
mod census;
mod consume;
mod dispatch;
mod engine;
mod grpc;
mod job;
mod metrics;
mod name;
mod settings;
mod storage;
mod trouble;

use std::{path::Path, sync::Arc};

use prometheus_client::registry::Registry;
use sqlx::AnyConnection;
use tokio_util::task::AbortOnDropHandle;
use tower::ServiceExt;
use weft_client::{Mesh, queue::Queue};
use weft_proto::{admin::TokenKind, queue::delay_queue_service_server::DelayQueueServiceServer};
use weft_server::control::{Identity, Services};
pub use weft_store::Store;
use weft_store::{Location, Migration, StoreError};
use weft_tls::{ClientFiles, Connector};

pub use crate::settings::Settings;
use crate::{
    engine::{Backup, Engine},
    metrics::Metrics,
    settings::Durability,
    storage::{Failure, Postgres, Redis, Sqlite, Storage},
};

const SERVICE: &str = "queue";
const MIGRATIONS: &[Migration] = &[Migration::compatible(include_str!("../migrations/0001_jobs.sql"))];

/// Why the queue cannot start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// The data folder or the database cannot be used.
    #[error("queue: {0}")]
    Store(StoreError),
    /// The settings or the Redis do not allow it.
    #[error("{0}")]
    Refused(String),
}

impl From<StoreError> for StartError {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

/// The running queue. Dropping it turns the waiting consumers away.
pub struct DelayQueue {
    engine: Arc<Engine>,
    _tasks: [AbortOnDropHandle<()>; 2],
    /// Holds the data folder, for a queue inside an application.
    _store: Option<Store>,
}

impl DelayQueue {
    /// A queue on SQLite in this folder, with the default settings.
    pub async fn embedded(folder: impl AsRef<Path>) -> Result<Self, StartError> {
        Self::embedded_in(Store::sqlite(folder.as_ref())?, &Settings::default()).await
    }

    /// A queue on any store. The settings deserialize from what `queue` holds in a settings file.
    pub async fn embedded_in(store: Store, settings: &Settings) -> Result<Self, StartError> {
        let tls = Connector::new(&ClientFiles::from_env()).map_err(StartError::Refused)?;
        let mut queue = Self::start(&store, settings, None, tls, &mut Registry::default()).await?;
        queue._store = Some(store);
        Ok(queue)
    }

    /// For the mesh, whose own Redis is `redis`.
    pub async fn start(
        store: &Store,
        settings: &Settings,
        redis: Option<&str>,
        tls: Connector,
        metrics: &mut Registry,
    ) -> Result<Self, StartError> {
        settings.check(redis).map_err(StartError::Refused)?;
        let database = store.open(SERVICE, MIGRATIONS).await?;
        let any_job = async |connection: &mut AnyConnection| {
            Ok(sqlx::query_scalar::<_, String>("SELECT topic FROM queue_jobs LIMIT 1")
                .fetch_optional(connection)
                .await?)
        };
        let topic_with_jobs = database.transact(any_job).await?;
        database.close().await;
        let storage: Result<Box<dyn Storage>, Failure> =
            match (settings.redis(redis).map_err(StartError::Refused)?, store.location(SERVICE)) {
                (Some(_), _) if let Some(topic) = topic_with_jobs => {
                    let advice = "let them finish or remove them under `store: database` first";
                    return Err(StartError::Refused(format!(
                        "queue.store: the database still has jobs, as in {topic}: {advice}"
                    )));
                }
                // Boxed, or an application that embeds the queue runs into the compiler's limit on nesting.
                (Some(address), _) => Box::pin(Redis::open(
                    &address,
                    tls,
                    settings.buckets,
                    settings.durability == Durability::Strict,
                ))
                .await
                .map(|redis| Box::new(redis) as _),
                (None, Location::Sqlite(file)) => Sqlite::open(&file).map(|sqlite| Box::new(sqlite) as _),
                (None, Location::Postgres(url)) => Ok(Box::new(Postgres::open(url))),
            };
        let storage = storage.map_err(|failure| StartError::Refused(format!("queue.store: {failure}")))?;
        let engine = Engine::new(storage, settings.clone(), Metrics::new(metrics));
        let census = Arc::new(census::Census::default());
        metrics.sub_registry_with_prefix("queue").register_collector(Box::new(census.clone()));
        let tasks = [
            tokio::spawn(dispatch::exchange(engine.clone())),
            tokio::spawn(census.run(Arc::downgrade(&engine))),
        ];
        Ok(Self { engine, _tasks: tasks.map(AbortOnDropHandle::new), _store: None })
    }

    /// Adds `DelayQueueService` and `QueueBackupService` to a port's services.
    pub fn serve(&self, services: Services) -> Services {
        services
            .grpc(DelayQueueServiceServer::new(grpc::Face(self.engine.clone())), &grpc::rules())
            .backup(Backup(self.engine.clone()))
    }

    /// A client that needs no socket and no token. The queue runs until its last clone is dropped.
    pub fn into_client(self) -> Queue {
        let identity = Identity {
            name: "(application)".into(),
            kind: TokenKind::Admin,
            service: None,
            topics: Vec::new(),
        };
        let (services, queue) = (self.serve(Services::default()).in_process(identity), Arc::new(self));
        Mesh::in_process(services.map_request(move |request| (&queue, request).1)).queue()
    }

    /// Turns the waiting consumers away, so that they move to another replica.
    pub fn stop_delivering(&self) {
        self.engine.dispatchers.stopping.cancel();
    }
}

impl Drop for DelayQueue {
    fn drop(&mut self) {
        self.stop_delivering();
    }
}
