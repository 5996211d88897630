//! Where the data lives.

use std::{
    fs::{DirBuilder, File, TryLockError},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::{Database, Migration, StoreError, migrate};

const MIGRATIONS: &[Migration] = &[Migration::compatible(include_str!("../migrations/0001_ledgers.sql"))];

/// A data folder with a SQLite file for each service, or one PostgreSQL database for all of them.
pub struct Store(Place);

enum Place {
    Folder { path: PathBuf, _lock: File },
    Postgres(String),
}

/// One service's database.
pub enum Location<'a> {
    /// Its file.
    Sqlite(PathBuf),
    /// Its URL.
    Postgres(&'a str),
}

impl Store {
    /// Makes the folder, for its owner alone, and keeps other processes out of it.
    pub fn sqlite(folder: &Path) -> Result<Self, StoreError> {
        let failed = |error| StoreError::Folder(folder.to_owned(), Arc::new(error));
        DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(failed)?;
        let lock = File::create(folder.join("lock")).map_err(failed)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self(Place::Folder { path: folder.canonicalize().map_err(failed)?, _lock: lock })),
            Err(TryLockError::WouldBlock) => Err(StoreError::FolderInUse(folder.to_owned())),
            Err(TryLockError::Error(error)) => Err(failed(error)),
        }
    }

    /// The database at a `postgres://` URL.
    pub fn postgres(url: &str) -> Self {
        Self(Place::Postgres(crate::tls::verifying_as_libpq(url)))
    }

    /// Where a service's data is, for one that makes its own connections after [`Store::open`].
    pub fn location(&self, service: &str) -> Location<'_> {
        match &self.0 {
            Place::Folder { path, .. } => Location::Sqlite(path.join(format!("{service}.db"))),
            Place::Postgres(url) => Location::Postgres(url),
        }
    }

    /// Connects for one service, and brings its schema up to date.
    pub async fn open(
        &self,
        service: &'static str,
        migrations: &[Migration],
    ) -> Result<Database, StoreError> {
        let database = match self.location(service) {
            Location::Sqlite(file) => Database::sqlite(&file).await?,
            Location::Postgres(url) => Database::postgres(url).await?,
        };
        migrate::run(&database, "store", MIGRATIONS).await?;
        migrate::run(&database, service, migrations).await?;
        Ok(database)
    }
}
