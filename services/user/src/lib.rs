//! Weft's user service: accounts, passwords and logins.

mod accounts;
mod backup;
mod bulk;
mod changes;
mod contact;
mod filter;
#[cfg(test)]
mod fuzz;
mod gates;
mod grpc;
mod guesses;
mod logins;
mod metrics;
mod passwords;
mod row;
mod settings;
mod setup;
mod shields;
mod username;
mod vault;

use std::{io, path::PathBuf, sync::Arc};

use prometheus_client::registry::Registry;
use tokio::task::JoinSet;
use weft_keys::KeyError;
use weft_proto::{Error, ErrorKind};
use weft_server::control::Services;
use weft_store::{Database, RedisLink, Store, StoreError};

pub use crate::settings::Settings;
use crate::{
    backup::Backup, changes::Changes, filter::Filter, metrics::Metrics, passwords::Hasher, shields::Shields,
    vault::Vault,
};

/// Why the service cannot start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// The database failed.
    #[error("database: cannot open the users: {0}")]
    Store(StoreError),
    /// The key file does not open what is stored.
    #[error(
        "keys: users' mails and phones are encrypted, and this is not their key file: {0}. Name the right one under `keys`, or activate the key again"
    )]
    Keys(KeyError),
    /// The system gives no threads.
    #[error("cannot start the threads that hash passwords: {0}")]
    Threads(io::Error),
}

/// The running service. Dropping it stops its background work.
pub struct UserService {
    users: Arc<Users>,
    backup: Backup,
    _tasks: JoinSet<()>,
}

struct Users {
    settings: Settings,
    database: Database,
    salt: String,
    vault: Vault,
    hasher: Hasher,
    changes: Changes,
    filter: Filter,
    shields: Shields,
    metrics: Metrics,
}

fn random<const N: usize>() -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| ErrorKind::Internal.because(error.to_string()))?;
    Ok(bytes)
}

impl UserService {
    /// Opens the accounts. `keys` is the key ring's file.
    pub async fn start(
        store: &Store,
        settings: &Settings,
        keys: Option<PathBuf>,
        redis: Option<RedisLink>,
        metrics: &mut Registry,
    ) -> Result<Self, StartError> {
        let (database, salt) = setup::open(store, settings.partitions).await.map_err(StartError::Store)?;
        let redis = redis.map(Arc::new);
        let users = Arc::new(Users {
            vault: Vault::open(database.clone(), keys)
                .await
                .map_err(StartError::Store)?
                .map_err(StartError::Keys)?,
            hasher: Hasher::start().map_err(StartError::Threads)?,
            changes: Changes::new(database.clone()),
            filter: Filter::new(settings, &salt, redis.clone()),
            shields: Shields::new(redis),
            metrics: Metrics::new(metrics),
            settings: settings.clone(),
            database,
            salt,
        });
        users.changes.catch_up().await;
        let (mut tasks, own) = (JoinSet::new(), users.clone());
        tasks.spawn(async move {
            tokio::join!(own.changes.follow(), own.filter.maintain(&own.database, &own.changes), own.sweep());
        });
        Ok(Self { backup: Backup::new(store, users.clone()), users, _tasks: tasks })
    }

    /// Adds `UserService`, `UserAdminService`, `LoginService` and `UsersBackupService` to a port's services.
    pub fn serve(&self, services: Services) -> Services {
        grpc::serve(services, self.users.clone()).backup(self.backup.clone())
    }
}
