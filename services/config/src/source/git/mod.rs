//! A git repository. A task fetches it into a bare copy, and reads see only that copy, by commit.

mod fetcher;
mod mirror;
mod pins;
mod remote;
mod snapshot;

use std::{collections::BTreeMap, path::Path, sync::Arc};

use bytes::Bytes;
use hashlink::LruCache;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::sync::{Notify, Semaphore};
use weft_proto::{Error, ErrorKind, config::Pin};

pub(crate) use self::remote::Remote;
use self::{mirror::Mirror, snapshot::Snapshot};
use super::{Layer, MAX_PLAIN_BYTES, PLAIN_TOO_LARGE, Report, Source};
use crate::{StartError, changes::Changes, records::Records, search::SearchPaths, settings::GitSettings};

/// Besides the default branch's. They share the files that they have in common with it.
const KEPT_SNAPSHOTS: usize = 32;
/// Git commands that run for callers at one time.
const MAX_COMMANDS: usize = 4;

pub(crate) struct Git {
    settings: GitSettings,
    /// Names the repository in the data folder and in the ledger.
    id: String,
    search: Arc<SearchPaths>,
    mirror: Mirror,
    records: Arc<Records>,
    changes: Changes,
    /// Nothing until the repository has been fetched once.
    refs: Mutex<Option<Arc<Refs>>>,
    snapshots: Mutex<LruCache<String, Arc<Snapshot>>>,
    loading: Arc<tokio::sync::Mutex<()>>,
    commands: Semaphore,
    wanted: Notify,
    pub(crate) report: Report,
}

struct Refs {
    commits: BTreeMap<String, String>,
    /// Loaded before the refs are swapped in, so that no read of it waits.
    default: Option<(Revision, Arc<Snapshot>)>,
}

#[derive(Clone)]
struct Revision {
    label: String,
    commit: String,
    is_branch: bool,
}

fn failed(cause: String) -> Error {
    tracing::error!(cause, "cannot read the copy of the git repository");
    ErrorKind::SourceFailed.because(format!("cannot read the git repository: {cause}"))
}

impl Refs {
    fn find(commits: &BTreeMap<String, String>, label: &str) -> Option<Revision> {
        [("heads", true), ("tags", false)].into_iter().find_map(|(kind, is_branch)| {
            let commit = commits.get(&format!("{kind}/{label}"))?.clone();
            Some(Revision { label: label.to_owned(), commit, is_branch })
        })
    }
}

impl Git {
    /// Opens the copy, and gives the task that fetches into it.
    pub(crate) async fn open(
        settings: GitSettings,
        data: &Path,
        records: Arc<Records>,
        changes: Changes,
    ) -> Result<(Arc<Self>, impl Future<Output = ()> + use<>), StartError> {
        let id = hex::encode(&Sha256::digest(&settings.uri.uri)[..8]);
        let git = Arc::new(Self {
            mirror: Mirror::open(data.join(format!("config-{id}.git"))).await.map_err(StartError::Git)?,
            search: Arc::new(settings.search_paths.clone()),
            report: Report::new(Source::Git, settings.uri.uri.clone()),
            refs: Mutex::default(),
            snapshots: Mutex::new(LruCache::new(KEPT_SNAPSHOTS)),
            loading: Arc::default(),
            commands: Semaphore::new(MAX_COMMANDS),
            wanted: Notify::new(),
            id,
            settings,
            records,
            changes,
        });
        Ok((git.clone(), fetcher::start(git).await))
    }

    pub(crate) fn has_copy(&self) -> bool {
        self.refs.lock().is_some()
    }

    /// Has the repository fetched now.
    pub(crate) fn wake(&self) {
        self.wanted.notify_one();
    }

    /// What these applications are served for a label, and its commit.
    pub(crate) async fn layer(
        self: &Arc<Self>,
        applications: &[String],
        label: &str,
        proposed: Option<&Pin>,
    ) -> Result<(Layer, String), Error> {
        let Revision { label, commit, .. } = self.served(applications, label, proposed).await?;
        let tree = self.snapshot(&commit).await?.tree.clone();
        Ok((Layer { source: Source::Git, tree, search: self.search.clone(), label }, commit))
    }

    pub(crate) async fn read(&self, path: &str, id: &str, size: u64) -> Result<Bytes, Error> {
        if size > MAX_PLAIN_BYTES {
            return Err(ErrorKind::ConfigBroken.because(format!("{path}: {PLAIN_TOO_LARGE}")));
        }
        let _permit = self.commands.acquire().await;
        Ok(self.mirror.read(vec![id.to_owned()]).await.map_err(failed)?.pop().unwrap_or_default())
    }

    async fn resolve(&self, label: &str) -> Result<Revision, Error> {
        let Some(refs) = self.refs.lock().clone() else {
            return Err(ErrorKind::SourceFailed
                .because("the git repository has not been fetched yet: see `weft config status`"));
        };
        let found = match label {
            "" | "HEAD" => refs.default.as_ref().map(|(revision, _)| revision.clone()),
            _ => match Refs::find(&refs.commits, label) {
                Some(revision) => Some(revision),
                None => self.commit(label).await?.map(|commit| Revision {
                    label: label.into(),
                    commit,
                    is_branch: false,
                }),
            },
        };
        found.ok_or_else(|| {
            // It may have been pushed a moment ago.
            self.wake();
            match label {
                "" => ErrorKind::SourceFailed.because(self.no_default()),
                _ => ErrorKind::NotFound
                    .because(format!("the git repository has no branch, tag or commit {label}")),
            }
        })
    }

    fn no_default(&self) -> String {
        match &self.settings.default_label {
            None => "the git repository has no branch main or master: set default_label".to_owned(),
            Some(label) => format!("the git repository has no branch or tag {label}"),
        }
    }

    async fn commit(&self, digits: &str) -> Result<Option<String>, Error> {
        if !(4..=40).contains(&digits.len()) || !digits.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(None);
        }
        if self.loaded(digits).is_some() {
            return Ok(Some(digits.to_owned()));
        }
        let _permit = self.commands.acquire().await;
        self.mirror.commit(digits).await.map_err(failed)
    }

    fn loaded(&self, commit: &str) -> Option<Arc<Snapshot>> {
        let default =
            self.refs.lock().as_ref()?.default.clone().filter(|(revision, _)| revision.commit == commit);
        default.map(|(_, snapshot)| snapshot).or_else(|| self.snapshots.lock().get(commit).cloned())
    }

    async fn snapshot(self: &Arc<Self>, commit: &str) -> Result<Arc<Snapshot>, Error> {
        if let Some(snapshot) = self.loaded(commit) {
            return Ok(snapshot);
        }
        let (git, commit) = (self.clone(), commit.to_owned());
        let turn = self.loading.clone().lock_owned().await;
        // In a task, so that a caller who gives up leaves the work to the next.
        let loading = tokio::spawn(async move {
            let (snapshot, _turn) = (git.load(&commit).await?, turn);
            git.snapshots.lock().insert(commit, snapshot.clone());
            Ok(snapshot)
        });
        loading.await.map_err(|error| error.to_string()).flatten().map_err(failed)
    }

    async fn load(&self, commit: &str) -> Result<Arc<Snapshot>, String> {
        if let Some(snapshot) = self.loaded(commit) {
            return Ok(snapshot);
        }
        let like =
            self.refs.lock().as_ref().and_then(|refs| refs.default.clone()).map(|(_, snapshot)| snapshot);
        Snapshot::load(&self.mirror, &self.search, commit, like.as_deref()).await.map(Arc::new)
    }
}
