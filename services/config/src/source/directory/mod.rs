//! A directory of config files.

mod follower;
mod last_good;
mod scan;

use std::{io, path::PathBuf, sync::Arc};

use bytes::Bytes;
use parking_lot::Mutex;
use weft_proto::{Error, ErrorKind};
use weft_store::Database;

use self::{follower::Follower, scan::Root};
use super::{Layer, MAX_PLAIN_BYTES, PLAIN_TOO_LARGE, Report, Source};
use crate::{StartError, changes::Changes, search::SearchPaths, tree::Tree};

pub(crate) struct Directory {
    path: PathBuf,
    /// Weft's own files, which are never served.
    private: Vec<PathBuf>,
    search: Arc<SearchPaths>,
    tree: Mutex<Arc<Tree>>,
    pub(crate) report: Report,
}

impl Directory {
    /// Reads the directory, and gives the task that follows it.
    pub(crate) async fn open(
        path: PathBuf,
        private: Vec<PathBuf>,
        search: SearchPaths,
        database: Database,
        changes: Changes,
    ) -> Result<(Arc<Self>, impl Future<Output = ()>), StartError> {
        let report = Report::new(Source::Directory, path.display().to_string());
        let directory =
            Arc::new(Self { path, private, search: Arc::new(search), tree: Mutex::default(), report });
        let follower = Follower::start(directory.clone(), database, changes).await?;
        Ok((directory, follower.run()))
    }

    pub(crate) fn layer(&self, label: String) -> Layer {
        Layer {
            source: Source::Directory,
            tree: self.tree.lock().clone(),
            search: self.search.clone(),
            label,
        }
    }

    pub(crate) async fn read(self: &Arc<Self>, path: &str) -> Result<Bytes, Error> {
        let own = path.to_owned();
        match self.blocking(move |root| root.read(&own, MAX_PLAIN_BYTES)).await {
            Ok(bytes) => {
                bytes.ok_or_else(|| ErrorKind::ConfigBroken.because(format!("{path}: {PLAIN_TOO_LARGE}")))
            }
            Err(error) => Err(ErrorKind::SourceFailed.because(format!("cannot read {path}: {error}"))),
        }
    }

    async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Root) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let directory = self.clone();
        tokio::task::spawn_blocking(move || work(&Root::open(&directory.path, &directory.private)?)).await?
    }
}
