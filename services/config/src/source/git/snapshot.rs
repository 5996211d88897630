//! The files of one commit. A broken one's last good version comes from the history, so every replica
//! finds the same, also after a restart.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;

use super::mirror::{Blob, Entry, Mirror};
use crate::{
    format::{Fault, Format, MAX_FILE_BYTES},
    search::SearchPaths,
    tree::{Content, File, MAX_CONFIG_BYTES, MAX_FILES, Parts, TOO_MANY, Tree},
};

/// How many versions of a broken file are tried.
const LOOK_BACK: usize = 100;
/// Bounds what is in memory twice while it is read.
const FILES_PER_READ: usize = 1000;
const BAD_LINK: &str = "this link leads to no file of the repository";

pub(super) struct Snapshot {
    pub(super) tree: Arc<Tree>,
    /// The blob behind each config file that parsed, so that the next commit need not read it again.
    good: HashMap<Box<str>, Box<str>>,
}

impl Snapshot {
    pub(super) async fn load(
        mirror: &Mirror,
        search: &Arc<SearchPaths>,
        commit: &str,
        like: Option<&Self>,
    ) -> Result<Self, String> {
        let entries = mirror.entries(commit).await?;
        let (mut files, mut unread, mut total) = (Vec::new(), Vec::new(), 0);
        for Entry { path, blob, .. } in &entries {
            let format = search.format_of(path);
            total += format.and(blob.as_ref()).map_or(0, |blob| blob.size.min(MAX_FILE_BYTES as u64));
            match (format, blob) {
                (None, None) => {}
                (None, Some(Blob { id, size })) => {
                    files.push(Arc::new(File::plain(path, Content::Blob { id: (**id).into(), size: *size })));
                }
                (Some(format), None) => {
                    files.push(Arc::new(File::config(path, format, Err(Fault::of_file(BAD_LINK)))))
                }
                (Some(format), Some(blob)) if blob.size > MAX_FILE_BYTES as u64 => {
                    files.push(Arc::new(File::config(path, format, Err(Fault::too_large()))));
                }
                (Some(format), Some(blob)) => match like.and_then(|like| like.same(path, blob)) {
                    Some(file) => files.push(file),
                    None => unread.push((path.clone(), format, blob.id.clone())),
                },
            }
        }
        if entries.len() > MAX_FILES || total > MAX_CONFIG_BYTES {
            return Err(TOO_MANY.to_owned());
        }
        for chunk in unread.chunks(FILES_PER_READ) {
            files.extend(parse(mirror, chunk.to_vec()).await?);
        }
        let mut tree = Tree::from_iter(files);
        for broken in search.broken_in_use(&tree) {
            let is_link = entries.iter().any(|entry| entry.is_link && entry.path == *broken.path);
            let Some(file) = last_good(mirror, commit, &broken, is_link).await? else { continue };
            if !file.is_left_out() || !file.replaces(namesakes(mirror, commit, &file).await?.iter(), &tree) {
                tree.insert(Arc::new(file));
            }
        }
        let is_good = |entry: &Entry| {
            tree.get(&entry.path).is_some_and(|file| file.format.is_some() && file.fault.is_none())
        };
        let good = entries
            .into_iter()
            .filter(is_good)
            .filter_map(|entry| Some((entry.path.into(), entry.blob?.id.into())));
        Ok(Self { good: good.collect(), tree: Arc::new(tree) })
    }

    fn same(&self, path: &str, blob: &Blob) -> Option<Arc<File>> {
        self.tree.get(path).filter(|_| self.good.get(path).is_some_and(|id| **id == blob.id)).cloned()
    }
}

async fn parse(mirror: &Mirror, files: Vec<(String, Format, String)>) -> Result<Vec<Arc<File>>, String> {
    let contents = mirror.read(files.iter().map(|(.., id)| id.clone()).collect()).await?;
    let parse =
        |((path, format, _), bytes): ((String, _, _), _)| Arc::new(File::config(&path, format, Ok(bytes)));
    let parsing = tokio::task::spawn_blocking(move || files.into_iter().zip(contents).map(parse).collect());
    parsing.await.map_err(|error| error.to_string())
}

/// The paths that files of this stem have had. A rename can be spread over several commits.
async fn namesakes(mirror: &Mirror, commit: &str, file: &File) -> Result<Vec<String>, String> {
    let pathspec = format!(":(glob,icase)**/{}.*", glob::Pattern::escape(Parts::of(&file.path).stem));
    let paths =
        mirror.log(commit, &[pathspec], 0, LOOK_BACK).await?.into_iter().flat_map(|logged| logged.paths);
    Ok(paths.filter(|path| !path.split('/').any(|name| name.starts_with('.'))).collect())
}

async fn last_good(
    mirror: &Mirror,
    commit: &str,
    broken: &File,
    is_link: bool,
) -> Result<Option<File>, String> {
    // What a link leads to changes in commits that do not touch the link.
    let pathspecs = Vec::from_iter((!is_link).then(|| format!(":(literal){}", broken.path)));
    let history = mirror.log(commit, &pathspecs, 0, LOOK_BACK).await?;
    let blobs = mirror
        .find(history.iter().map(|logged| format!("{}:{}", logged.commit.id, broken.path)).collect())
        .await?;
    let mut before_it_came = None;
    for (index, (logged, blob)) in history.iter().zip(blobs).enumerate() {
        match blob {
            // It was deleted there, and has been broken since it came back.
            None if index > 0 => break,
            Some(blob) if index > 0 && blob.size <= MAX_FILE_BYTES as u64 => {
                if let Some(file) =
                    mirror.read(vec![blob.id]).await?.pop().and_then(|bytes| broken.with_last_good(bytes))
                {
                    return Ok(Some(file));
                }
            }
            _ => {}
        }
        before_it_came = logged.parent.as_ref().filter(|_| index + 1 < LOOK_BACK);
    }
    let Some(parent) = before_it_came else { return Ok(None) };
    let older = mirror.entries(parent).await?;
    let joins = older.iter().all(|entry| entry.path != *broken.path)
        && broken.joins(older.iter().map(|entry| &entry.path));
    Ok(joins.then(Bytes::new).and_then(|nothing| broken.with_last_good(nothing)))
}
