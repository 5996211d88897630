//! Jobs in SQLite. It uses rusqlite on one thread, since sqlx passes each row between threads.

mod writer;

use std::{path::Path, sync::Arc};

use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, Row, params};

use self::writer::{Writer, check_room};
use super::*;
use crate::job::wall_clock;

const COLUMNS: &str = "id, state, at, token, attempt, ttr, reason, header";
/// What a row and its index entries take besides the id and the body.
const ROW_BYTES: usize = 256;

pub(crate) struct Sqlite {
    file: Arc<Path>,
    writer: Writer,
    /// Counting millions of jobs must not hold up the writer.
    reader: Arc<Mutex<Connection>>,
}

/// What a job takes of the disk. Its id is in two indexes too.
fn disk_bytes(id: &[u8], body: &[u8]) -> usize {
    ROW_BYTES + 3 * id.len() + body.len()
}

fn stored(row: &Row<'_>) -> rusqlite::Result<Stored> {
    Ok(Stored {
        id: row.get(0)?,
        state: State::from_number(row.get(1)?),
        at: row.get(2)?,
        token: row.get(3)?,
        attempt: row.get(4)?,
        ttr: row.get(5)?,
        reason: row.get(6)?,
        header: row.get(7)?,
        body: row.get(8)?,
    })
}

fn is_paused(connection: &Connection, topic: &str) -> Outcome<bool> {
    let mut select = connection.prepare_cached("SELECT paused FROM queue_topics WHERE name = ?1")?;
    Ok(select.query_row([topic], |row| row.get(0)).optional()?.unwrap_or(false))
}

fn first(connection: &Connection, topic: &str, state: State) -> Outcome<Option<Micros>> {
    let sql =
        format!("SELECT at FROM queue_jobs WHERE topic = ?1 AND state = {} ORDER BY at LIMIT 1", state as u8);
    Ok(connection.prepare_cached(&sql)?.query_row([topic], |row| row.get(0)).optional()?)
}

impl Sqlite {
    /// The file has its schema already.
    pub(crate) fn open(file: &Path) -> Outcome<Self> {
        let reader = Arc::new(Mutex::new(Connection::open(file)?));
        Ok(Self { file: file.into(), writer: Writer::start(file)?, reader })
    }

    async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Outcome<T> + Send + 'static,
    ) -> Outcome<T> {
        let reader = self.reader.clone();
        tokio::task::spawn_blocking(move || work(&reader.lock())).await.map_err(Failure::other)?
    }
}

#[tonic::async_trait]
impl Storage for Sqlite {
    async fn topic(&self, name: &TopicName, create: bool) -> Outcome<Option<u32>> {
        let name = name.clone();
        let work = move |connection: &Connection| {
            let exists =
                connection.prepare_cached("SELECT 1 FROM queue_topics WHERE name = ?1")?.exists([&*name])?;
            let sql = "INSERT INTO queue_topics SELECT ?1, 0 WHERE (SELECT count(*) FROM queue_topics) < ?2";
            Ok((exists || create && connection.execute(sql, params![&*name, MAX_TOPICS])? > 0).then_some(1))
        };
        self.writer.run(work).await
    }

    async fn topics(&self) -> Outcome<Vec<String>> {
        let work = |connection: &Connection| {
            let mut select = connection.prepare("SELECT name FROM queue_topics")?;
            Ok(select.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
        };
        self.read(work).await
    }

    async fn set_paused(&self, bucket: &Bucket, is_paused: bool) -> Outcome<()> {
        let (topic, sql) = (bucket.topic.clone(), "UPDATE queue_topics SET paused = ?2 WHERE name = ?1");
        self.writer
            .run(move |connection| Ok(connection.execute(sql, params![&*topic, is_paused]).map(drop)?))
            .await
    }

    async fn insert(
        &self,
        bucket: &Bucket,
        jobs: Vec<Insertion>,
        replace: bool,
    ) -> Outcome<Vec<Option<Inserted>>> {
        let (topic, file) = (bucket.topic.clone(), self.file.clone());
        let work = move |connection: &Connection| {
            check_room(connection, &file, jobs.iter().map(|job| disk_bytes(&job.id, &job.body)).sum())?;
            let mut delete =
                connection.prepare_cached("DELETE FROM queue_jobs WHERE topic = ?1 AND id = ?2")?;
            let sql = "INSERT OR IGNORE INTO queue_jobs VALUES (?1, ?2, 0, ?3, 0, 0, ?4, '', ?5, ?6)";
            let (mut insert, now) = (connection.prepare_cached(sql)?, wall_clock());
            let each = jobs.iter().map(|Insertion { id, due, ttr, header, body }| {
                let has_replaced = replace && delete.execute(params![&*topic, &id[..]])? > 0;
                let due = due.seen_from(now);
                let is_stored = insert.execute(params![&*topic, &id[..], due, ttr, header, &body[..]])? > 0;
                Ok(is_stored.then_some(Inserted { due, has_replaced }))
            });
            each.collect()
        };
        self.writer.run(work).await
    }

    async fn reserve(&self, bucket: &Bucket, demand: Demand) -> Outcome<Reservation> {
        let topic = bucket.topic.clone();
        let work = move |connection: &Connection| {
            let (now, mut jobs, mut rows, mut bytes, mut next_due) =
                (wall_clock(), Vec::new(), Vec::new(), 0, None);
            if !is_paused(connection, &topic)? {
                let sql = format!(
                    "SELECT {COLUMNS}, body, rowid FROM queue_jobs WHERE topic = ?1 AND state = 0 AND at <= ?2 ORDER BY at, id"
                );
                let mut select = connection.prepare_cached(&sql)?;
                let mut due = select.query(params![&*topic, now])?;
                while jobs.len() < demand.jobs
                    && bytes < demand.bytes
                    && let Some(row) = due.next()?
                {
                    let job = jobs.push_mut(stored(row)?);
                    bytes += weight(&job.id, &job.reason, job.body.len());
                    rows.push(row.get::<_, i64>(9)?);
                }
                drop(due);
                let sql = "UPDATE OR IGNORE queue_jobs SET state = 1, at = ?2 + ttr, token = ?3, attempt = attempt + 1 WHERE rowid = ?1";
                let mut update = connection.prepare_cached(sql)?;
                rows.iter().try_for_each(|row| update.execute(params![row, now, demand.token]).map(drop))?;
                next_due = first(connection, &topic, State::Waiting)?;
            }
            Ok(Reservation { jobs, now, next_due, next_lapse: first(connection, &topic, State::Reserved)? })
        };
        self.writer.run(work).await
    }

    async fn edit(&self, bucket: &Bucket, edits: Vec<Edit>) -> Outcome<Vec<Option<Micros>>> {
        const GUARD: &str = "WHERE topic = ?1 AND id = ?2 AND (1 << state) & ?3 AND ?4 IN (0, token) AND ?5 IN (0, iif(at > ?6, 1, -1))";
        let topic = bucket.topic.clone();
        let work = move |connection: &Connection| {
            let mut delete = connection.prepare_cached(&format!("DELETE FROM queue_jobs {GUARD}"))?;
            let set = "state = ?7, at = ?8 + ?9 * ?6 + ?10 * ttr, attempt = max(0, attempt - ?11), reason = coalesce(?12, reason)";
            let (mut update, now) = (
                connection.prepare_cached(&format!("UPDATE queue_jobs SET {set} {GUARD} RETURNING at"))?,
                wall_clock(),
            );
            let each = edits.iter().map(|edit| {
                let ([states, token, side, state, time, nows, ttrs, forgiven], id) =
                    (edit.numbers(), &edit.id[..]);
                if edit.to.is_none() {
                    return Ok(
                        (delete.execute(params![&*topic, id, states, token, side, now])? > 0).then_some(0)
                    );
                }
                let values = params![
                    &*topic,
                    id,
                    states,
                    token,
                    side,
                    now,
                    state,
                    time,
                    nows,
                    ttrs,
                    forgiven,
                    edit.reason()
                ];
                Ok(update.query_row(values, |row| row.get(0)).optional()?)
            });
            each.collect()
        };
        self.writer.run(work).await
    }

    async fn get(
        &self,
        bucket: &Bucket,
        ids: Vec<Vec<u8>>,
        with_bodies: bool,
    ) -> Outcome<(Micros, Vec<Stored>)> {
        let (topic, body) = (bucket.topic.clone(), if with_bodies { "body" } else { "x''" });
        let work = move |connection: &Connection| {
            let mut select = connection.prepare_cached(&format!(
                "SELECT {COLUMNS}, {body} FROM queue_jobs WHERE topic = ?1 AND id = ?2"
            ))?;
            let found = ids
                .iter()
                .filter_map(|id| select.query_row(params![&*topic, id], stored).optional().transpose());
            Ok((wall_clock(), found.collect::<Result<_, _>>()?))
        };
        self.writer.run(work).await
    }

    async fn scan(
        &self,
        bucket: &Bucket,
        state: State,
        after: Position,
        limit: usize,
    ) -> Outcome<Vec<Position>> {
        let (topic, state) = (bucket.topic.clone(), state as u8);
        let work = move |connection: &Connection| {
            let range = "(at, id) > (?2, ?3) AND at <= ?4 ORDER BY at, id LIMIT ?5";
            let sql =
                format!("SELECT at, id FROM queue_jobs WHERE topic = ?1 AND state = {state} AND {range}");
            let mut select = connection.prepare_cached(&sql)?;
            let rows = select
                .query_map(params![&*topic, after.0, after.1, wall_clock(), limit as i64], |row| {
                    row.try_into()
                })?;
            Ok(rows.collect::<Result<_, _>>()?)
        };
        self.writer.run(work).await
    }

    async fn count(&self, bucket: &Bucket) -> Outcome<Counts> {
        let topic = bucket.topic.clone();
        let work = move |connection: &Connection| {
            let counts = ["0 AND at > ?2", "0 AND at <= ?2", "1", "2"].map(|state| {
                format!("(SELECT count(*) FROM queue_jobs WHERE topic = ?1 AND state = {state})")
            });
            let mut select = connection.prepare_cached(&format!("SELECT {}", counts.join(", ")))?;
            let (delayed, ready, reserved, dead) =
                select.query_row(params![&*topic, wall_clock()], |row| row.try_into())?;
            Ok(Counts { delayed, ready, reserved, dead, is_paused: is_paused(connection, &topic)? })
        };
        self.read(work).await
    }

    async fn list(&self, bucket: &Bucket, cursor: Vec<u8>) -> Outcome<Listing> {
        let topic = bucket.topic.clone();
        let work = move |connection: &Connection| {
            let sql =
                "SELECT id, length(body) FROM queue_jobs WHERE topic = ?1 AND id > ?2 ORDER BY id LIMIT ?3";
            let mut select = connection.prepare_cached(sql)?;
            let jobs = select.query_map(params![&*topic, cursor, MAX_BATCH as i64], |row| {
                Ok((row.get(0)?, row.get::<_, u32>(1)? as usize))
            })?;
            Ok(Listing::in_order(jobs.collect::<Result<_, _>>()?))
        };
        self.read(work).await
    }

    async fn put(&self, bucket: &Bucket, jobs: Vec<Stored>) -> Outcome<()> {
        let (topic, file) = (bucket.topic.clone(), self.file.clone());
        let work = move |connection: &Connection| {
            let bytes = jobs.iter().map(|job| disk_bytes(&job.id, &job.body));
            check_room(connection, &file, bytes.sum())?;
            let sql = "INSERT OR IGNORE INTO queue_jobs VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)";
            let mut insert = connection.prepare_cached(sql)?;
            for Stored { id, state, at, token, attempt, ttr, reason, header, body } in &jobs {
                let state = *state as u8;
                insert.execute(params![&*topic, id, state, at, token, attempt, ttr, reason, header, body])?;
            }
            Ok(())
        };
        self.writer.run(work).await
    }

    fn is_shared(&self) -> bool {
        false
    }

    async fn announce(&self, _: String) -> Outcome<()> {
        Ok(())
    }

    async fn listen(&self, _: &(dyn for<'a> Fn(&'a str) + Sync)) -> Outcome<()> {
        std::future::pending().await
    }
}
