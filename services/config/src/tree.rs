//! The files of one source at one moment, indexed so that a look-up does not depend on their number.

use std::{collections::BTreeMap, ops::Bound, sync::Arc};

use bytes::Bytes;

use crate::{
    format::{Document, Fault, Format},
    query::SHARED,
    search::Folder,
};

pub(crate) const MAX_FILES: usize = 100_000;
pub(crate) const MAX_CONFIG_BYTES: u64 = 256 << 20;
pub(crate) const TOO_MANY: &str = "a source has at most 100,000 files, and 256 MiB of config files";

#[derive(Clone, Debug)]
pub(crate) enum Content {
    Held(Bytes),
    /// Read from the directory when it is asked for.
    OnDisk,
    /// Read from git when it is asked for.
    Blob {
        id: Box<str>,
        size: u64,
    },
    Unreadable(Fault),
}

#[derive(Debug)]
pub(crate) struct File {
    /// With `/` between folders.
    pub(crate) path: Box<str>,
    pub(crate) content: Content,
    /// Nothing for a plain file.
    pub(crate) format: Option<Format>,
    /// If there is a fault, these and the content are the last good version's.
    pub(crate) documents: Option<Box<[Document]>>,
    pub(crate) fault: Option<Fault>,
}

impl File {
    pub(crate) fn plain(path: &str, content: Content) -> Self {
        Self { path: path.into(), content, format: None, documents: None, fault: None }
    }

    pub(crate) fn config(path: &str, format: Format, bytes: Result<Bytes, Fault>) -> Self {
        let parsed = bytes.clone().and_then(|bytes| format.parse(&bytes));
        let content = bytes.map_or_else(Content::Unreadable, Content::Held);
        let (fault, documents) = (parsed.as_ref().err().cloned(), parsed.ok().map(Into::into));
        Self { path: path.into(), content, format: Some(format), documents, fault }
    }

    /// This broken file, serving `bytes` in its place, if they parse.
    pub(crate) fn with_last_good(&self, bytes: Bytes) -> Option<Self> {
        let good = Self::config(&self.path, self.format?, Ok(bytes));
        good.fault.is_none().then(|| Self { fault: self.fault.clone(), ..good })
    }

    /// Whether it is broken, and its last good state is that it was not there.
    pub(crate) fn is_left_out(&self) -> bool {
        self.fault.is_some() && self.documents.as_ref().is_some_and(|documents| documents.is_empty())
    }

    /// Whether it may be one of the `older` config files under another extension or in another folder.
    /// Leaving it out would then serve a weaker file's values in place of that one's.
    pub(crate) fn replaces(&self, mut older: impl Iterator<Item: AsRef<str>>, now: &Tree) -> bool {
        let stem = |path: &str| Parts::of(path).stem.to_lowercase();
        let own = stem(&self.path);
        older.any(|path| {
            let path = path.as_ref();
            Format::of(path).is_some() && stem(path) == own && now.get(path).is_none()
        })
    }

    /// Whether applications were being served from the `older` files when this one was added. Their last
    /// good config is then the one without it. A new application has none, and gets the error.
    pub(crate) fn joins(&self, mut older: impl Iterator<Item: AsRef<str>>) -> bool {
        let stem = Parts::of(&self.path.to_lowercase()).stem.to_owned();
        older.any(|path| {
            let path = path.as_ref().to_lowercase();
            Format::of(&path).is_some() && (is_under(&stem, SHARED) || is_under(&stem, Parts::of(&path).stem))
        })
    }
}

/// Whether `name` is `base`, or `base-` and more.
pub(crate) fn is_under(name: &str, base: &str) -> bool {
    name.strip_prefix(base).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
}

/// `folder/stem.extension`.
pub(crate) struct Parts<'a> {
    pub(crate) folder: &'a str,
    pub(crate) stem: &'a str,
    /// With its dot.
    pub(crate) extension: &'a str,
}

impl<'a> Parts<'a> {
    pub(crate) fn of(path: &'a str) -> Self {
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        let (stem, extension) = name.split_at(name.rfind('.').unwrap_or(name.len()));
        Self { folder, stem, extension }
    }
}

/// The key is `stem`, `folder` (both in lower case) and the path, between NULs.
#[derive(Clone, Default)]
pub(crate) struct Tree(BTreeMap<Box<str>, Arc<File>>);

fn key(path: &str) -> Box<str> {
    let lower = path.to_lowercase();
    let Parts { folder, stem, .. } = Parts::of(&lower);
    format!("{stem}\0{folder}\0{path}").into()
}

impl Tree {
    pub(crate) fn insert(&mut self, file: Arc<File>) {
        self.0.insert(key(&file.path), file);
    }

    pub(crate) fn remove(&mut self, path: &str) {
        self.0.remove(&key(path));
    }

    pub(crate) fn get(&self, path: &str) -> Option<&Arc<File>> {
        self.0.get(&key(path))
    }

    pub(crate) fn files(&self) -> impl ExactSizeIterator<Item = &Arc<File>> + Clone {
        self.0.values()
    }

    /// The files with this stem in the folders that match, by folder and then by rising precedence.
    pub(crate) fn find(&self, folder: &Folder, stem: &str) -> Vec<(&str, &Arc<File>)> {
        let end = if folder.is_pattern() { "" } else { "\0" };
        let candidates = self.starting_with(format!("{stem}\0{}{end}", folder.fixed_start()));
        let mut found: Vec<_> = candidates
            .filter_map(|(key, file)| Some((key.split('\0').nth(1)?, file)))
            .filter(|(name, _)| folder.matches(name))
            .collect();
        found.sort_by_key(|(folder, file)| (*folder, file.format));
        found
    }

    /// Whether a config file is named `word`, or `word-`, `word_` or `word.` and more.
    pub(crate) fn has_config_under(&self, word: &str) -> bool {
        let mut files =
            ['\0', '-', '_', '.'].into_iter().flat_map(|end| self.starting_with(format!("{word}{end}")));
        files.any(|(_, file)| file.format.is_some())
    }

    fn starting_with(&self, prefix: String) -> impl Iterator<Item = (&Box<str>, &Arc<File>)> {
        let rest = self.0.range::<str, _>((Bound::Included(&*prefix), Bound::Unbounded));
        rest.take_while(move |(key, _)| key.starts_with(&prefix))
    }
}

impl FromIterator<Arc<File>> for Tree {
    fn from_iter<I: IntoIterator<Item = Arc<File>>>(files: I) -> Self {
        Self(files.into_iter().map(|file| (key(&file.path), file)).collect())
    }
}
