//! Keeps in the database what the directory's config files held when they last parsed.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use sqlx::AnyConnection;
use weft_store::{Database, StoreError, for_rows};

use crate::tree::{Content, File, MAX_FILES, Tree};

/// Stands for a file that could never be read. It is no UTF-8, so it does not parse.
const NEVER_GOOD: &[u8] = &[0xff];
const FILES_PER_COMMIT: usize = 64;

pub(super) struct LastGood {
    database: Database,
    directory: String,
    /// What the table has, by path.
    saved: HashMap<String, Row>,
}

enum Row {
    FromBeforeStart,
    /// A file that is gone keeps an empty row, so that a broken successor is known as one.
    Empty,
    Of(Arc<File>),
}

impl LastGood {
    pub(super) async fn open(database: Database, directory: String) -> Result<Self, StoreError> {
        let read = async |connection: &mut AnyConnection| {
            let sql =
                "SELECT path, CAST(length(content) AS BIGINT) FROM config_last_good WHERE directory = $1";
            Ok(sqlx::query_as::<_, (String, i64)>(sql).bind(directory.clone()).fetch_all(connection).await?)
        };
        let row = |(path, length)| (path, if length == 0 { Row::Empty } else { Row::FromBeforeStart });
        let saved = database.transact(read).await?.into_iter().map(row).collect();
        Ok(Self { database, directory, saved })
    }

    /// Puts the last good version in the place of each of these broken files that has one.
    pub(super) async fn recover(
        &self,
        broken: Vec<Arc<File>>,
        tree: &mut Tree,
        before: Option<&Tree>,
    ) -> Result<(), StoreError> {
        for mut file in broken {
            if file.documents.is_none() {
                file = self.last_version(&file, before).await?.map_or(file, Arc::new);
            }
            // Also for a file that was left out earlier, since the one that it replaces can go later.
            let replaces = || {
                let unsaved = before.into_iter().flat_map(Tree::files).map(|file| &*file.path);
                file.replaces(self.saved.keys().map(String::as_str).chain(unsaved), tree)
            };
            if let (Some(format), Some(fault)) = (file.format, &file.fault)
                && file.is_left_out()
                && replaces()
            {
                file = Arc::new(File::config(&file.path, format, Err(fault.clone())));
            }
            tree.insert(file);
        }
        Ok(())
    }

    async fn last_version(&self, broken: &File, before: Option<&Tree>) -> Result<Option<File>, StoreError> {
        let last = match before {
            Some(tree) => match tree.get(&broken.path) {
                Some(file) => Some(content(file)),
                None => broken.joins(tree.files().map(|file| &file.path)).then(Bytes::new),
            },
            None if self.saved.contains_key(&*broken.path) => self.read(&broken.path).await?,
            None => broken.joins(self.saved.keys()).then(Bytes::new),
        };
        Ok(last.and_then(|bytes| broken.with_last_good(bytes)))
    }

    /// Writes what has changed since the last call that succeeded.
    pub(super) async fn save(&mut self, tree: &Tree) -> Result<(), StoreError> {
        let is_saved = |file: &Arc<File>| matches!(self.saved.get(&*file.path), Some(Row::Of(saved)) if Arc::ptr_eq(saved, file));
        let changed: Vec<_> = tree.files().filter(|file| file.format.is_some() && !is_saved(file)).collect();
        let put = "INSERT INTO config_last_good VALUES {rows} ON CONFLICT (directory, path)
            DO UPDATE SET content = excluded.content WHERE config_last_good.content <> excluded.content";
        for files in changed.chunks(FILES_PER_COMMIT) {
            let rows: Vec<_> = files
                .iter()
                .map(|file| (self.directory.clone(), file.path.to_string(), content(file)))
                .collect();
            let write = async |connection: &mut AnyConnection| {
                for_rows(connection, put, 3, &rows, |query, (directory, path, content)| {
                    query.bind(directory.clone()).bind(path.clone()).bind(content.to_vec())
                })
                .await
            };
            self.database.transact(write).await?;
            self.saved.extend(files.iter().map(|&file| (file.path.to_string(), Row::Of(file.clone()))));
        }
        let gone =
            self.saved.iter().filter(|(path, row)| !matches!(row, Row::Empty) && tree.get(path).is_none());
        for path in Vec::from_iter(gone.map(|(path, _)| path.clone())) {
            let has_room = self.saved.len() <= MAX_FILES;
            let clear = async |connection: &mut AnyConnection| {
                let query = match has_room {
                    true => sqlx::query(
                        "UPDATE config_last_good SET content = $1 WHERE directory = $2 AND path = $3",
                    )
                    .bind(Vec::<u8>::new()),
                    false => sqlx::query("DELETE FROM config_last_good WHERE directory = $1 AND path = $2"),
                };
                Ok(query.bind(self.directory.clone()).bind(path.clone()).execute(connection).await?)
            };
            self.database.transact(clear).await?;
            if has_room {
                self.saved.insert(path, Row::Empty);
            } else {
                self.saved.remove(&path);
            }
        }
        Ok(())
    }

    async fn read(&self, path: &str) -> Result<Option<Bytes>, StoreError> {
        let read = async |connection: &mut AnyConnection| {
            let sql = "SELECT content FROM config_last_good WHERE directory = $1 AND path = $2";
            let query =
                sqlx::query_scalar::<_, Vec<u8>>(sql).bind(self.directory.clone()).bind(path.to_owned());
            Ok(query.fetch_optional(connection).await?.map(Bytes::from))
        };
        self.database.transact(read).await
    }
}

fn content(file: &File) -> Bytes {
    match (&file.content, &file.documents) {
        (Content::Held(bytes), Some(_)) => bytes.clone(),
        _ => Bytes::from_static(NEVER_GOOD),
    }
}
