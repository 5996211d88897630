//! SQL connections that outlast a network which drops packets in silence.
//!
//! sqlx's own pool pings each connection that comes back, with no time limit. One that was cut keeps
//! its place in the pool, and a few of those leave none for the work.

use std::time::{Duration, Instant};

use deadpool::managed::{Manager, Metrics, Object, PoolError, RecycleError, RecycleResult};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use sqlx::Connection;
use tokio::{runtime::Handle, time};

use crate::StoreError;

/// How long ordinary work may take before its connection is given up.
pub const WORK_TIME: Duration = Duration::from_secs(10);
pub(crate) const PING_TIME: Duration = Duration::from_secs(2);
/// A connection that was lent more recently than this is not pinged first.
const TRUSTED_FOR: Duration = Duration::from_millis(250);

/// For every PostgreSQL session. The server does not hear that one was given up after a cut, and would
/// keep it for hours, until it has no room for new ones. The setting exists from version 14.
pub const END_WHEN_IDLE: &str =
    "SELECT set_config(name, '30s', false) FROM pg_settings WHERE name = 'idle_session_timeout'";

type Connect<C> = Box<dyn Fn() -> BoxFuture<'static, sqlx::Result<C>> + Send + Sync>;

/// Connects when needed. Clones share the connections.
pub struct Pool<C: Connection + 'static>(deadpool::managed::Pool<Dialer<C>>);

struct Dialer<C> {
    connect: Connect<C>,
    /// When a connection last hung or broke. Older ones have probably met the same fate.
    last_loss: Mutex<Option<Instant>>,
}

/// A connection whose work has not ended well so far.
struct Loan<C: Connection + 'static>(Option<Object<Dialer<C>>>);

impl<C> Dialer<C> {
    fn note_loss(&self) {
        *self.last_loss.lock() = Some(Instant::now());
    }
}

impl<C: Connection> Manager for Dialer<C> {
    type Type = C;
    type Error = sqlx::Error;

    async fn create(&self) -> sqlx::Result<C> {
        (self.connect)().await
    }

    async fn recycle(&self, connection: &mut C, metrics: &Metrics) -> RecycleResult<sqlx::Error> {
        if self.last_loss.lock().is_none_or(|loss| loss < metrics.created) {
            let ping = time::timeout(PING_TIME, connection.ping());
            if metrics.last_used() < TRUSTED_FOR || matches!(ping.await, Ok(Ok(()))) {
                return Ok(());
            }
            self.note_loss();
        }
        Err(RecycleError::message("lost"))
    }
}

impl<C: Connection> Pool<C> {
    /// Up to `size` connections, each made by `connect`.
    pub fn new(
        size: usize,
        connect: impl Fn() -> BoxFuture<'static, sqlx::Result<C>> + Send + Sync + 'static,
    ) -> Self {
        let dialer = Dialer { connect: Box::new(connect), last_loss: Mutex::default() };
        let pool = deadpool::managed::Pool::builder(dialer).max_size(size).build();
        Self(pool.expect("only timeouts can make it fail, and it has none"))
    }

    /// Runs `work`, for at most `limit` once it has a connection.
    pub async fn lend<T>(
        &self,
        limit: Duration,
        work: impl AsyncFnOnce(&mut C) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let mut loan = Loan(None);
        let connection = match time::timeout(WORK_TIME, Box::pin(self.0.get())).await {
            Ok(Ok(connection)) => loan.0.insert(connection),
            Ok(Err(PoolError::Backend(error))) => return Err(error.into()),
            Ok(Err(_)) => return Err(sqlx::Error::PoolClosed.into()),
            Err(_) => return Err(StoreError::TimedOut),
        };
        match time::timeout(limit, work(connection)).await {
            Ok(result) => result.inspect(|_| loan.0 = None),
            Err(_) => {
                if let Some(connection) = loan.0.take() {
                    discard(connection);
                }
                Err(StoreError::TimedOut)
            }
        }
    }

    /// Closes the connections, for all clones.
    pub async fn close(&self) {
        let idle = self.0.retain(|_, _| false).removed;
        self.0.close();
        for connection in idle {
            let _ = connection.close().await;
        }
    }
}

impl<C: Connection> Clone for Pool<C> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

fn discard<C: Connection>(connection: Object<Dialer<C>>) {
    if let Some(pool) = Object::pool(&connection) {
        pool.manager().note_loss();
    }
    drop(Object::take(connection));
}

impl<C: Connection> Drop for Loan<C> {
    /// The ping sends the rollback of work that failed or was dropped, which frees its locks.
    fn drop(&mut self) {
        if let (Some(mut connection), Ok(runtime)) = (self.0.take(), Handle::try_current()) {
            runtime.spawn(async move {
                if !matches!(time::timeout(WORK_TIME, connection.ping()).await, Ok(Ok(()))) {
                    discard(connection);
                }
            });
        }
    }
}
