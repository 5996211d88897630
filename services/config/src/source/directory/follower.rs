//! Keeps a directory's tree current: woken by the kernel, and by a poll where that says nothing.

use std::{io, sync::Arc, time::Duration};

use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use tokio::{sync::Notify, time};
use weft_store::Database;

use super::{
    Directory,
    last_good::LastGood,
    scan::{Listing, Root},
};
use crate::{
    StartError,
    changes::Changes,
    format::{Fault, Format, MAX_FILE_BYTES},
    search::SearchPaths,
    tree::{Content, File, MAX_CONFIG_BYTES, TOO_MANY, Tree},
};

/// For network file systems, and a root that is a link.
const POLL: Duration = Duration::from_secs(3);
/// One save is several events.
const QUIET: Duration = Duration::from_millis(10);
const LONGEST_BURST: Duration = Duration::from_millis(500);
/// Editors empty or remove a file before they write it, and that must not reach an application.
const SECOND_LOOK: Duration = Duration::from_millis(300);
/// So that a file that is emptied without end cannot hold back the others.
const MAX_LOOKS: usize = 10;

pub(super) struct Follower {
    directory: Arc<Directory>,
    changes: Changes,
    last_good: LastGood,
    /// Nothing before the first scan.
    listing: Option<Arc<Listing>>,
    woken: Arc<Notify>,
    watcher: Option<RecommendedWatcher>,
}

impl Follower {
    pub(super) async fn start(
        directory: Arc<Directory>,
        database: Database,
        changes: Changes,
    ) -> Result<Self, StartError> {
        let failed = |error| StartError::Directory(directory.path.clone(), error);
        let name = std::path::absolute(&directory.path).map_err(failed)?.display().to_string();
        let last_good = LastGood::open(database, name).await?;
        let (listing, woken, watcher) = Default::default();
        let mut follower = Self { directory: directory.clone(), changes, last_good, listing, woken, watcher };
        follower.refresh().await.map_err(failed)?;
        directory.report.checked(Ok(()));
        follower.save().await;
        Ok(follower)
    }

    pub(super) async fn run(mut self) {
        loop {
            if time::timeout(POLL, self.woken.notified()).await.is_ok() {
                let quiet = async { while time::timeout(QUIET, self.woken.notified()).await.is_ok() {} };
                let _ = time::timeout(LONGEST_BURST, quiet).await;
            }
            let result = self.refresh().await;
            self.directory.report.checked(result.map_err(|error| error.to_string()));
            self.save().await;
        }
    }

    /// While the database is down, which the ledger logs, each turn tries again.
    async fn save(&mut self) {
        let tree = self.directory.tree.lock().clone();
        let _ = self.last_good.save(&tree).await;
    }

    async fn refresh(&mut self) -> io::Result<()> {
        let (old, before) = (self.listing.clone(), self.directory.tree.lock().clone());
        let mut listing = self.directory.blocking(Root::list).await?;
        for _ in 0..MAX_LOOKS {
            let Some(old) = old.as_ref().filter(|old| lost_files(old, &listing).next().is_some()) else {
                break;
            };
            time::sleep(SECOND_LOOK).await;
            let earlier = std::mem::replace(&mut listing, self.directory.blocking(Root::list).await?);
            // This look can have met another write, of the same file or of the next.
            if lost_files(old, &listing).all(|path| listing.files.get(path) == earlier.files.get(path)) {
                break;
            }
        }
        let listing = Arc::new(listing);
        if old.as_ref().is_none_or(|old| old.folders != listing.folders) {
            self.watch(&listing);
        }
        if old.as_ref().is_none_or(|old| old.files != listing.files) {
            let (search, new) = (self.directory.search.clone(), listing.clone());
            let (old_listing, old_tree) = (old.clone().unwrap_or_default(), before.clone());
            let loading = move |root: &Root| load(root, &search, &new, &old_listing, &old_tree);
            let Some(mut tree) = self.directory.blocking(loading).await? else {
                self.woken.notify_one();
                return Ok(());
            };
            let broken = self.directory.search.broken_in_use(&tree);
            let recovered = self.last_good.recover(broken, &mut tree, old.as_ref().map(|_| &*before)).await;
            recovered.map_err(io::Error::other)?;
            self.directory.report.loaded(&tree, &self.directory.search, String::new());
            *self.directory.tree.lock() = Arc::new(tree);
            self.changes.announce();
        }
        self.listing = Some(listing);
        Ok(())
    }

    fn watch(&mut self, listing: &Listing) {
        let woken = self.woken.clone();
        let watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            if !event.is_ok_and(|event| event.kind.is_access()) {
                woken.notify_one();
            }
        });
        let watching = watcher.and_then(|watcher| {
            let watcher = self.watcher.insert(watcher);
            listing
                .folders
                .iter()
                .try_for_each(|(folder, _)| watcher.watch(folder, RecursiveMode::NonRecursive))
        });
        if let Err(error) = watching {
            tracing::warn!(%error, "cannot watch the config directory; looking at it every {POLL:?}");
        }
        // For what changed between the scan and now.
        self.woken.notify_one();
    }
}

/// The config files that have been emptied or removed.
fn lost_files<'a>(old: &'a Listing, new: &'a Listing) -> impl Iterator<Item = &'a String> {
    let has_content =
        |listing: &Listing, path: &str| matches!(listing.files.get(path), Some(Ok(stamp)) if stamp.size > 0);
    old.files
        .keys()
        .filter(move |path| Format::of(path).is_some() && has_content(old, path) && !has_content(new, path))
}

/// Reads the files that have changed. Nothing if one that was known is being written again right now.
fn load(
    root: &Root,
    search: &SearchPaths,
    listing: &Listing,
    old: &Listing,
    before: &Tree,
) -> io::Result<Option<Tree>> {
    let (mut tree, mut total) = (Tree::default(), 0);
    for (path, stamp) in &listing.files {
        let format = search.format_of(path);
        total += format.and(stamp.as_ref().ok()).map_or(0, |stamp| stamp.size.min(MAX_FILE_BYTES as u64));
        if total > MAX_CONFIG_BYTES {
            return Err(io::Error::other(TOO_MANY));
        }
        if let Some(file) = before.get(path).filter(|_| old.files.get(path) == Some(stamp)) {
            tree.insert(file.clone());
            continue;
        }
        let file = match (format, stamp) {
            (None, Err(_)) => continue,
            (None, Ok(_)) => File::plain(path, Content::OnDisk),
            (Some(format), Err(cause)) => File::config(path, format, Err(Fault::of_file(cause))),
            (Some(format), Ok(stamp)) => match root.read(path, MAX_FILE_BYTES as u64) {
                Ok(Some(bytes)) if bytes.len() as u64 != stamp.size && old.files.contains_key(path) => {
                    return Ok(None);
                }
                read => File::config(
                    path,
                    format,
                    read.map_err(Fault::of_file).and_then(|read| read.ok_or_else(Fault::too_large)),
                ),
            },
        };
        tree.insert(Arc::new(file));
    }
    Ok(Some(tree))
}
