//! Weft's config service. `catalog.rs` has the way of a read.

mod access;
mod applications;
mod backup;
mod cache;
mod catalog;
mod changes;
mod format;
#[cfg(test)]
mod fuzz;
mod grpc;
mod hidden;
mod merge;
mod metrics;
mod plain;
mod query;
mod records;
mod registry;
mod reply;
mod search;
mod secrets;
mod select;
mod settings;
mod source;
mod spring;
mod tree;
mod vetting;
mod watch;

use std::{io, path::PathBuf, sync::Arc};

use prometheus_client::registry::Registry;
use tokio::task::JoinSet;
use weft_client::{Mesh, transport::Transport};
use weft_keys::KeyError;
use weft_proto::config::encoded::config_service_server::ConfigServiceServer;
use weft_server::control::{Access, KnownServices, Services};
use weft_store::{Ledger, Migration, Store, StoreError};
use weft_tls::Connector;
use weft_wire::AddressGuard;

use crate::{
    access::Owners,
    backup::Backup,
    cache::Cache,
    catalog::Catalog,
    changes::Changes,
    records::Records,
    secrets::Secrets,
    source::{Directory, Git, Published},
    spring::Refresher,
    watch::{Roster, Topics},
};
pub use crate::{query::application as application_name, settings::Settings};

/// The application whose config a gateway's token reads.
pub const GATEWAY_APPLICATION: &str = "weft-gateway";

const MIGRATIONS: &[Migration] = &[Migration::compatible(include_str!("../migrations/0001_config.sql"))];

/// What the config service needs from the process around it.
pub struct Surroundings {
    /// Where it keeps its copy of the git repository.
    pub data: PathBuf,
    /// The key ring's file.
    pub keys: Option<PathBuf>,
    /// The settings file, which is not served even if it lies in the config directory.
    pub settings_file: PathBuf,
    /// The keys of certificates, which are not served either.
    pub tls_keys: Vec<PathBuf>,
    /// What it refreshes applications over TLS with.
    pub tls: Connector,
    /// Tells applications apart from profiles.
    pub services: Arc<dyn KnownServices>,
    /// The registry, for the same purpose and for refreshing.
    pub mesh: Option<Mesh>,
    /// The addresses that it must not call.
    pub guard: AddressGuard,
}

impl Surroundings {
    /// What is not served, even if it lies in the config directory.
    fn private_files(&self, settings: &Settings) -> Vec<PathBuf> {
        let ssh_key = settings.git.as_ref().and_then(|git| git.ssh_key.as_ref());
        let always = [&self.data, &self.settings_file].into_iter();
        always.chain(&self.keys).chain(ssh_key).chain(&self.tls_keys).cloned().collect()
    }
}

/// Why the service cannot start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// The database failed.
    #[error("database: cannot open the config service's data: {0}")]
    Store(StoreError),
    /// The directory cannot be read.
    #[error("config.directory: cannot read {0}: {1}")]
    Directory(PathBuf, io::Error),
    /// The copy of the repository cannot be made.
    #[error("config.git: {0}")]
    Git(String),
    /// The key file cannot be read.
    #[error("keys: {0}")]
    Keys(KeyError),
}

impl From<StoreError> for StartError {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

/// The running service. Dropping it stops its background work.
pub struct Config {
    catalog: Arc<Catalog>,
    topics: Arc<Topics>,
    roster: Arc<Roster>,
    backup: Backup,
    _tasks: JoinSet<()>,
}

impl Config {
    /// Reads the sources, and follows them from then on.
    pub async fn start(
        store: &Store,
        settings: &Settings,
        around: Surroundings,
        metrics: &mut Registry,
    ) -> Result<Self, StartError> {
        let database = store.open("config", MIGRATIONS).await?;
        let records = Arc::new(Records { ledger: Ledger::open(database.clone(), "config").await? });
        let backup = Backup::new(store, records.clone());
        let (changes, mut tasks) = (Changes::default(), JoinSet::new());
        let secrets = Secrets::open(around.keys.clone(), settings.spring_key(), changes.clone())
            .map_err(StartError::Keys)?;
        let (mut directory, mut git) = (None, None);
        if let Some(path) = settings.directory.clone() {
            let (private, search) = (around.private_files(settings), settings.search_paths.clone());
            let (source, task) =
                Directory::open(path, private, search, database.clone(), changes.clone()).await?;
            tasks.spawn(task);
            directory = Some(source);
        }
        if let Some(settings) = settings.git.clone() {
            let (source, task) = Git::open(settings, &around.data, records.clone(), changes.clone()).await?;
            tasks.spawn(task);
            git = Some(source);
        }
        let mut feed = records.ledger.feed();
        let published = Published::new(records.clone(), database.clone());
        let owners = Owners {
            settings: Arc::new(settings.clone()),
            with_tokens: around.services,
            records: records.clone(),
        };
        let catalog =
            Arc::new(Catalog { directory, git, published, owners, secrets, changes, cache: Cache::new() });
        let (topics, roster) = (Arc::new(Topics::new(catalog.clone())), Arc::new(Roster::new(database)));

        let metrics = metrics.sub_registry_with_prefix("config");
        metrics.register("pushes", "Versions sent to watchers", roster.pushes.clone());
        metrics.register_collector(Box::new(metrics::Gauges {
            catalog: catalog.clone(),
            roster: roster.clone(),
        }));
        if let Some(mesh) = around.mesh {
            let refresher = settings
                .refresh_spring
                .then(|| Refresher::new(catalog.clone(), Transport::for_checks(around.guard, around.tls)));
            if let Some(refresher) = &refresher {
                metrics.register(
                    "spring_refreshes",
                    "Calls to /actuator/refresh, by result",
                    refresher.results.clone(),
                );
            }
            tasks.spawn(registry::follow(mesh, records, refresher));
        }
        let (own, watchers) = (catalog.clone(), roster.clone());
        tasks.spawn(async move {
            let announce_writes = async {
                loop {
                    feed.next().await;
                    // Frees the updates that its feed holds, even if nobody reads.
                    own.published.layer();
                    own.changes.announce();
                }
            };
            tokio::join!(
                announce_writes,
                own.secrets.follow(),
                own.owners.follow_tokens(&own.changes),
                watchers.share()
            );
        });
        Ok(Self { catalog, topics, roster, backup, _tasks: tasks })
    }

    /// Whether it has lost touch with the database.
    pub fn is_stale(&self) -> bool {
        self.catalog.is_stale()
    }

    /// Waits until every source has been read once.
    pub fn complete(&self) -> impl Future<Output = ()> + use<> {
        let (git, mut changes) = (self.catalog.git.clone(), self.catalog.changes.subscribe());
        async move { while git.as_ref().is_some_and(|git| !git.has_copy()) && changes.changed().await.is_ok() {} }
    }

    /// Adds `ConfigService`, `ConfigBackupService`, and Spring's protocol under `/config`, to a port's services.
    pub fn serve(&self, services: Services) -> Services {
        let face = grpc::Face {
            catalog: self.catalog.clone(),
            topics: self.topics.clone(),
            roster: self.roster.clone(),
        };
        let spring = spring::handler(self.catalog.clone());
        let services = services.backup(self.backup.clone());
        services.grpc(ConfigServiceServer::new(face), grpc::RULES).http_tree(
            spring::PREFIX,
            Access::ANY_TOKEN,
            spring,
        )
    }
}
