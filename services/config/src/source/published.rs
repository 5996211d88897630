//! Documents that were published into the database. The ledger has the current ones, a table their past.

use std::{sync::Arc, time::SystemTime};

use bytes::Bytes;
use parking_lot::Mutex;
use prost::Message;
use sqlx::AnyConnection;
use weft_proto::{Error, ErrorKind, config::DocumentVersion};
use weft_store::{Database, Feed, Key, StoreError, Transaction};

use super::{Layer, Source};
use crate::{
    format::{Fault, Format, MAX_FILE_BYTES},
    query,
    records::{DOCUMENTS, Record, Records},
    tree::{Content, File, MAX_CONFIG_BYTES, MAX_FILES, Parts, TOO_MANY, Tree},
};

const KEPT_VERSIONS: u32 = 1000;
const MAX_COMMENT_BYTES: usize = 1000;

pub(crate) struct Published {
    records: Arc<Records>,
    database: Database,
    shelf: Mutex<Shelf>,
}

struct Shelf {
    feed: Feed<Record>,
    tree: Arc<Tree>,
    bytes: u64,
}

/// A new version of a document.
pub(crate) struct Change {
    pub(crate) name: String,
    /// Nothing deletes it.
    pub(crate) content: Option<Bytes>,
    pub(crate) expected_version: Option<u32>,
    pub(crate) author: String,
    pub(crate) comment: String,
}

fn document_name(text: &str) -> Result<String, Error> {
    let name = query::name(text, "name")?;
    if Parts::of(&name).extension.len() < 2 {
        return Err(ErrorKind::BadRequest
            .because(format!("name: a document is named as a file is, such as {name}.yml")));
    }
    Ok(name)
}

fn unknown(name: &str) -> Error {
    ErrorKind::NotFound.because(format!("there is no published document {name}"))
}

fn file(name: &str, content: Bytes) -> File {
    match Format::of(name) {
        Some(format) => File::config(name, format, Ok(content)),
        None => File::plain(name, Content::Held(content)),
    }
}

impl Shelf {
    fn set(&mut self, name: &str, record: Option<&Record>) {
        let tree = Arc::make_mut(&mut self.tree);
        if let Some(Content::Held(old)) = tree.get(name).map(|file| &file.content) {
            self.bytes -= old.len() as u64;
        }
        tree.remove(name);
        if let Some(record) =
            record.filter(|record| record.document.as_ref().is_some_and(|document| !document.deleted))
        {
            self.bytes += record.content.len() as u64;
            tree.insert(Arc::new(file(name, record.content.clone())));
        }
    }

    fn load(records: &Records) -> Self {
        let (mut shelf, all) = {
            let view = records.ledger.read();
            let all: Vec<_> =
                view.group(DOCUMENTS, "").map(|(name, record)| (name.to_owned(), record.clone())).collect();
            (Self { feed: records.ledger.feed(), tree: Arc::default(), bytes: 0 }, all)
        };
        all.iter().for_each(|(name, record)| shelf.set(name, Some(record)));
        shelf
    }
}

impl Published {
    pub(crate) fn new(records: Arc<Records>, database: Database) -> Self {
        Self { shelf: Mutex::new(Shelf::load(&records)), records, database }
    }

    /// Catches up first, so that a publisher reads what it wrote.
    pub(crate) fn layer(&self) -> Layer {
        let mut shelf = self.shelf.lock();
        match shelf.feed.drain() {
            None => *shelf = Shelf::load(&self.records),
            Some(updates) => {
                let changes = updates
                    .iter()
                    .flat_map(|update| &update.changes)
                    .filter(|(key, _)| key.group == DOCUMENTS);
                changes.for_each(|(key, record)| shelf.set(&key.name, record.as_deref()));
            }
        }
        Layer {
            source: Source::Published,
            tree: shelf.tree.clone(),
            search: Arc::default(),
            label: String::new(),
        }
    }

    /// `vet` can refuse new content that parses.
    pub(crate) async fn change(
        &self,
        change: Change,
        vet: impl FnOnce(Arc<File>) -> Result<(), Error>,
    ) -> Result<DocumentVersion, Error> {
        let change = Change { name: document_name(&change.name)?, ..change };
        if change.comment.len() > MAX_COMMENT_BYTES || change.comment.contains(char::is_control) {
            return Err(ErrorKind::BadRequest.because("comment: one line of at most 1,000 bytes"));
        }
        if let Some(content) = &change.content {
            let file = file(&change.name, content.clone());
            let too_large = (content.len() > MAX_FILE_BYTES).then(Fault::too_large);
            if let Some(fault) = too_large.as_ref().or(file.fault.as_ref()) {
                return Err(ErrorKind::BadRequest.because(fault.describe(&change.name)));
            }
            vet(Arc::new(file))?;
        }
        let room = MAX_CONFIG_BYTES.saturating_sub(self.shelf.lock().bytes);
        let (document, is_new) =
            self.records.ledger.write(move |transaction| store(transaction, change, room)).await??;
        if is_new {
            let DocumentVersion { name, version, author, deleted, .. } = &document;
            tracing::info!(name, version, deleted, by = author, "published a document");
        }
        Ok(document)
    }

    /// Version 0 is the current one.
    pub(crate) async fn get(&self, name: &str, version: u32) -> Result<(DocumentVersion, Bytes), Error> {
        let name = document_name(name)?;
        let sql = "SELECT summary, content FROM config_versions WHERE name = $1 AND (version = $2 OR $2 = 0)
            ORDER BY version DESC LIMIT 1";
        let read = async |connection: &mut AnyConnection| {
            let row = sqlx::query_as(sql)
                .bind(name.clone())
                .bind(i64::from(version))
                .fetch_optional(connection)
                .await?;
            row.map(|(summary, content): (Vec<u8>, Vec<u8>)| Ok((decode(&name, &summary)?, content.into())))
                .transpose()
        };
        self.database.transact(read).await?.ok_or_else(|| match version {
            0 => unknown(&name),
            _ => ErrorKind::NotFound.because(format!("{name} has no version {version}")),
        })
    }

    /// The newest `count` versions that are older than `before`.
    pub(crate) async fn versions(
        &self,
        name: &str,
        before: u32,
        count: usize,
    ) -> Result<Vec<DocumentVersion>, Error> {
        let name = document_name(name)?;
        let sql = "SELECT summary FROM config_versions WHERE name = $1 AND version < $2 ORDER BY version DESC LIMIT $3";
        let read = async |connection: &mut AnyConnection| {
            let query = sqlx::query_scalar(sql).bind(name.clone()).bind(i64::from(before)).bind(count as i64);
            query
                .fetch_all(connection)
                .await?
                .iter()
                .map(|summary: &Vec<u8>| decode(&name, summary))
                .collect()
        };
        let versions: Vec<_> = self.database.transact(read).await?;
        if versions.is_empty() && before == u32::MAX { Err(unknown(&name)) } else { Ok(versions) }
    }
}

fn decode(name: &str, summary: &[u8]) -> Result<DocumentVersion, StoreError> {
    DocumentVersion::decode(summary).map_err(|_| StoreError::Damaged(name.to_owned()))
}

/// Also says whether the version is new.
fn store(
    transaction: &mut Transaction<'_, Record>,
    change: Change,
    room: u64,
) -> Result<(DocumentVersion, bool), Error> {
    let Change { name, content, expected_version, author, comment } = change;
    let key = Key::new(DOCUMENTS, &name);
    let old = transaction.get(&key).unwrap_or_default();
    let (last, live) =
        (old.document.clone().unwrap_or_default(), old.document.as_ref().filter(|last| !last.deleted));
    // Before the test for equal content: two writers who both made the same change must not both win.
    if let Some(expected) =
        expected_version.filter(|&expected| expected != last.version && (expected, live) != (0, None))
    {
        return Err(
            ErrorKind::Conflict.because(format!("{name} is at version {}, not {expected}", last.version))
        );
    }
    match (&content, live) {
        (None, None) => return Err(unknown(&name)),
        (Some(content), Some(_)) if *content == old.content => return Ok((last, false)),
        _ => {}
    }
    let (deleted, content) = (content.is_none(), content.unwrap_or_default());
    if content.len().saturating_sub(old.content.len()) as u64 > room
        || last.version == 0 && transaction.count(DOCUMENTS) >= MAX_FILES
    {
        return Err(ErrorKind::OutOfCapacity.because(TOO_MANY));
    }
    let (version, create_time) = (last.version + 1, Some(SystemTime::now().into()));
    let document = DocumentVersion { name: name.clone(), version, author, comment, create_time, deleted };
    let insert = sqlx::query("INSERT INTO config_versions VALUES ($1, $2, $3, $4)").bind(name.clone());
    transaction
        .execute(insert.bind(i64::from(version)).bind(document.encode_to_vec()).bind(content.to_vec()));
    if version > KEPT_VERSIONS {
        let trim = sqlx::query("DELETE FROM config_versions WHERE name = $1 AND version <= $2");
        transaction.execute(trim.bind(name).bind(i64::from(version - KEPT_VERSIONS)));
    }
    transaction.put(key, Record { document: Some(document.clone()), content, pin: None });
    Ok((document, true))
}
