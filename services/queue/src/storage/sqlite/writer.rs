//! The thread that owns the SQLite connection. All the work that waits shares one commit.

use std::{
    path::Path,
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use nix::sys::statvfs::statvfs;
use rusqlite::{Connection, ErrorCode};
use tokio::sync::oneshot;

use crate::storage::{Failure, Outcome};

const SETUP: &str = "PRAGMA synchronous = FULL; PRAGMA cache_size = -32768; PRAGMA temp_store = MEMORY;
    PRAGMA wal_autocheckpoint = 2000; PRAGMA journal_size_limit = 33554432";
const MAX_WAITING: usize = 65_536;
/// A commit is not put off for longer, so that a flood does not make other topics late.
const LONGEST_GROUP: Duration = Duration::from_millis(2);
/// Taking jobs out needs room for the log too, so pushes stop before the disk is quite full.
const SPARE_BYTES: i128 = 64 << 20;
const DISK_FULL: Failure = Failure::Full("the queue's disk is full");

trait Work: Send {
    /// Can be called again, after a rollback.
    fn run(&mut self, connection: &Connection) -> Outcome<()>;
    fn reply(self: Box<Self>, commit: Outcome<()>);
}

struct Call<F, T> {
    work: F,
    result: Option<T>,
    reply: oneshot::Sender<Outcome<T>>,
}

pub(super) struct Writer {
    waiting: mpsc::SyncSender<Box<dyn Work>>,
}

impl<F: FnMut(&Connection) -> Outcome<T> + Send, T: Send> Work for Call<F, T> {
    fn run(&mut self, connection: &Connection) -> Outcome<()> {
        self.result = Some((self.work)(connection)?);
        Ok(())
    }

    fn reply(self: Box<Self>, commit: Outcome<()>) {
        let Self { result, reply, .. } = *self;
        if let Some(result) = commit.map(|()| result).transpose() {
            let _ = reply.send(result);
        }
    }
}

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        if error.sqlite_error_code() == Some(ErrorCode::DiskFull) { DISK_FULL } else { Self::other(error) }
    }
}

impl Writer {
    pub(super) fn start(file: &Path) -> Outcome<Self> {
        let connection = Connection::open(file)?;
        connection.execute_batch(SETUP)?;
        connection.set_prepared_statement_cache_capacity(32);
        let (waiting, queue) = mpsc::sync_channel(MAX_WAITING);
        let thread = thread::Builder::new().name("queue-sqlite".into());
        thread.spawn(move || serve(&connection, &queue)).map_err(Failure::other)?;
        Ok(Self { waiting })
    }

    pub(super) async fn run<T: Send + 'static>(
        &self,
        work: impl FnMut(&Connection) -> Outcome<T> + Send + 'static,
    ) -> Outcome<T> {
        let (reply, result) = oneshot::channel();
        let call = Box::new(Call { work, result: None, reply });
        self.waiting
            .try_send(call)
            .map_err(|_| Failure::Full("too many calls are waiting for the queue's disk"))?;
        result.await.map_err(Failure::other)?
    }
}

fn serve(connection: &Connection, queue: &mpsc::Receiver<Box<dyn Work>>) {
    while let Ok(first) = queue.recv() {
        let (started, mut group) = (Instant::now(), vec![first]);
        let commit = transact(connection, || {
            loop {
                group.last_mut().map(|work| work.run(connection)).transpose()?;
                match (started.elapsed() < LONGEST_GROUP).then(|| queue.try_recv()) {
                    Some(Ok(next)) => group.push(next),
                    _ => return Ok(()),
                }
            }
        });
        let is_shared = group.len() > 1;
        for mut work in group {
            // A push that does not fit must not fail the calls that would make room.
            let own = if commit.is_err() && is_shared {
                transact(connection, || work.run(connection))
            } else {
                commit.clone()
            };
            work.reply(own);
        }
    }
}

/// One that only reads does not touch the disk.
fn transact(connection: &Connection, work: impl FnOnce() -> Outcome<()>) -> Outcome<()> {
    let execute = |sql| Ok(connection.prepare_cached(sql)?.execute([]).map(drop)?);
    let result = execute("BEGIN").and_then(|()| work()).and_then(|()| execute("COMMIT"));
    if !connection.is_autocommit() {
        let _ = execute("ROLLBACK");
    }
    result
}

/// Refuses to grow the file into the last of the disk.
pub(super) fn check_room(connection: &Connection, file: &Path, bytes: usize) -> Outcome<()> {
    let disk = statvfs(file).map_err(Failure::other)?;
    let [free, total] = [disk.blocks_available(), disk.blocks()]
        .map(|blocks| i128::from(blocks) * i128::from(disk.fragment_size()));
    if total == 0 || free >= SPARE_BYTES.min(total / 2) + bytes as i128 {
        return Ok(());
    }
    let sql = "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size";
    let reusable: i64 = connection.query_row(sql, [], |row| row.get(0))?;
    if reusable as usize > 2 * bytes + (64 << 10) { Ok(()) } else { Err(DISK_FULL) }
}
