//! Keeps in the database what the directory's config files held when they last parsed.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use sqlx::AnyConnection;
use weft_store::{Database, StoreError, for_rows};

use crate::tree::{Content, File, Tree};

/// Stands for a file that could never be read. It is no UTF-8, so it does not parse.
const NEVER_GOOD: &[u8] = &[0xff];
const FILES_PER_COMMIT: usize = 64;

pub(super) struct LastGood {
    database: Database,
    directory: String,
    /// What the table has. A row from before this start is known only by its path.
    saved: HashMap<String, Option<Arc<File>>>,
}

impl LastGood {
    pub(super) async fn open(database: Database, directory: String) -> Result<Self, StoreError> {
        let read = async |connection: &mut AnyConnection| {
            let sql = "SELECT path FROM config_last_good WHERE directory = $1";
            Ok(sqlx::query_scalar::<_, String>(sql).bind(directory.clone()).fetch_all(connection).await?)
        };
        let saved = database.transact(read).await?.into_iter().map(|path| (path, None)).collect();
        Ok(Self { database, directory, saved })
    }

    /// The broken file with the last good version in its place, if there is one.
    pub(super) async fn recover(
        &self,
        broken: &File,
        before: Option<&Tree>,
    ) -> Result<Option<File>, StoreError> {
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
        let is_saved = |file: &Arc<File>| matches!(self.saved.get(&*file.path), Some(Some(saved)) if Arc::ptr_eq(saved, file));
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
            self.saved.extend(files.iter().map(|&file| (file.path.to_string(), Some(file.clone()))));
        }
        for path in self.saved.keys().filter(|path| tree.get(path).is_none()).cloned().collect::<Vec<_>>() {
            let delete = async |connection: &mut AnyConnection| {
                let sql = "DELETE FROM config_last_good WHERE directory = $1 AND path = $2";
                Ok(sqlx::query(sql)
                    .bind(self.directory.clone())
                    .bind(path.clone())
                    .execute(connection)
                    .await?)
            };
            self.database.transact(delete).await?;
            self.saved.remove(&path);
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
