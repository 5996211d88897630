//! Fetches on a timer, on a webhook, and when another replica has found something new.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::FutureExt;
use sha2::{Digest, Sha256};
use tokio::time;
use weft_store::Key;

use super::{Git, Refs};
use crate::records::{FETCHES, Record};

/// How long a start waits for the remote, so that its first callers are served what that has now.
const FIRST_FETCH: Duration = Duration::from_secs(2);
/// Webhooks and unknown labels cause no more fetches than this allows.
const PAUSE: Duration = Duration::from_millis(200);

/// Loads what an earlier run has fetched, and starts the first fetch.
pub(super) async fn start(git: Arc<Git>) -> impl Future<Output = ()> {
    if let Err(cause) = git.reload(false).await {
        git.report.checked(Err(cause));
    }
    let first = git.clone();
    let mut first = async move { first.fetch().await }.boxed().fuse();
    let is_done = time::timeout(FIRST_FETCH, &mut first).await.is_ok();
    if !is_done && git.refs.lock().is_none() {
        git.report.checked(Err("the first fetch has not finished".to_owned()));
    }
    async move {
        if !is_done {
            first.await;
        }
        let fetching = async {
            loop {
                time::sleep(PAUSE.min(git.settings.poll)).await;
                let _ = time::timeout(git.settings.poll.saturating_sub(PAUSE), git.wanted.notified()).await;
                git.fetch().await;
            }
        };
        tokio::join!(fetching, git.follow_replicas());
    }
}

impl Git {
    async fn fetch(&self) {
        let fetched = self.mirror.fetch(&self.settings).await;
        // A fetch that fails for one ref can have brought others.
        let reloaded = self.reload(fetched.is_ok()).await;
        if let (Ok(true), Some(content)) = (&reloaded, self.digest()) {
            let (records, key) = (self.records.clone(), Key::new(FETCHES, &self.id));
            let record = Record { content, ..Record::default() };
            // Without the database, the others find it at their next poll.
            tokio::spawn(
                async move { records.ledger.write(|transaction| transaction.put(key, record)).await },
            );
        }
        let default = self.refs.lock().as_ref().and_then(|refs| refs.default.as_ref().map(drop));
        self.report.checked(fetched.and(reloaded).and(default.ok_or_else(|| self.no_default())));
    }

    /// Says whether the refs have changed.
    async fn reload(&self, is_fetched: bool) -> Result<bool, String> {
        let commits = self.mirror.refs().await?;
        let old = self.refs.lock().clone();
        if old.as_ref().map_or(commits.is_empty() && !is_fetched, |old| old.commits == commits) {
            return Ok(false);
        }
        let labels =
            self.settings.default_label.as_deref().map_or(vec!["main", "master"], |label| vec![label.trim()]);
        let mut default = None;
        if let Some(revision) = labels.iter().find_map(|label| Refs::find(&commits, label)) {
            let snapshot = self.load(&revision.commit).await?;
            self.report.loaded(
                &snapshot.tree,
                &self.search,
                format!("{} {}", revision.label, revision.commit),
            );
            tracing::info!(label = revision.label, commit = revision.commit, "read the git repository");
            default = Some((revision, snapshot));
        }
        *self.refs.lock() = Some(Arc::new(Refs { commits, default }));
        self.changes.announce();
        Ok(true)
    }

    fn digest(&self) -> Option<Bytes> {
        let refs = self.refs.lock().clone()?;
        let hash = refs
            .commits
            .iter()
            .fold(Sha256::new(), |hash, (name, commit)| hash.chain_update(name).chain_update(commit));
        Some(hash.finalize().to_vec().into())
    }

    /// A webhook reaches one replica.
    async fn follow_replicas(&self) {
        let (mut feed, own) = (self.records.ledger.feed(), Key::new(FETCHES, &self.id));
        loop {
            let Some(update) = feed.next().await else { continue };
            let mut news = update
                .changes
                .iter()
                .filter(|(key, _)| *key == own)
                .filter_map(|(_, record)| record.as_ref());
            if news.any(|record| Some(&record.content) != self.digest().as_ref()) {
                self.wake();
            }
        }
    }
}
