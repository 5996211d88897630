//! Where files come from. Each source gives a [`Tree`], and keeps it current in the background.

mod directory;
mod git;
mod published;

use std::{sync::Arc, time::SystemTime};

use parking_lot::Mutex;
use weft_proto::config::{BrokenFile, SourceStatus};

pub(crate) use self::{
    directory::Directory,
    git::{Git, Remote},
    published::{Change, Published},
};
use crate::{search::SearchPaths, tree::Tree};

const MAX_REPORTED: usize = 500;
/// The largest file that is served as it is.
pub(crate) const MAX_PLAIN_BYTES: u64 = 16 << 20;
pub(crate) const PLAIN_TOO_LARGE: &str = "a file has at most 16 MiB";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Source {
    Directory,
    Git,
    Published,
}

/// A source as one read sees it.
pub(crate) struct Layer {
    pub(crate) source: Source,
    pub(crate) tree: Arc<Tree>,
    pub(crate) search: Arc<SearchPaths>,
    /// For `{label}` in a search path.
    pub(crate) label: String,
}

/// How a source is doing. It logs each change for the worse or the better, once.
pub(crate) struct Report {
    source: Source,
    state: Mutex<(SourceStatus, Vec<BrokenFile>)>,
}

impl Source {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Directory => "directory",
            Self::Git => "git",
            Self::Published => "published",
        }
    }
}

impl Report {
    fn new(source: Source, location: String) -> Self {
        let status = SourceStatus { name: source.name().into(), location, ..SourceStatus::default() };
        Self { source, state: Mutex::new((status, Vec::new())) }
    }

    pub(crate) fn get(&self) -> (SourceStatus, Vec<BrokenFile>) {
        self.state.lock().clone()
    }

    fn checked(&self, result: Result<(), String>) {
        let (status, source) = (&mut self.state.lock().0, self.source.name());
        match (&result, status.problem.is_empty()) {
            (Err(cause), true) => {
                tracing::error!(source, cause, "cannot read a source of config; serving its last state")
            }
            (Ok(()), false) => tracing::info!(source, "a source of config is back"),
            _ => {}
        }
        status.check_time = result.is_ok().then(|| SystemTime::now().into()).or(status.check_time);
        status.problem = result.err().unwrap_or_default();
    }

    fn loaded(&self, tree: &Tree, search: &SearchPaths, revision: String) {
        let source = self.source.name();
        let (status, known) = &mut *self.state.lock();
        let mut broken = Vec::new();
        for file in search.broken_in_use(tree).iter().take(MAX_REPORTED) {
            let Some(fault) = &file.fault else { continue };
            let serves_last_good = file.documents.is_some();
            let (line, cause) = (fault.line, fault.cause.clone());
            let entry = BrokenFile {
                source: source.into(),
                file: file.path.to_string(),
                line,
                cause,
                serves_last_good,
            };
            if !known.contains(&entry) {
                tracing::error!(
                    source,
                    fault = fault.describe(&file.path),
                    serves_last_good,
                    "a config file is broken"
                );
            }
            broken.push(entry);
        }
        (status.revision, status.file_count, *known) = (revision, tree.files().len() as u32, broken);
    }
}
