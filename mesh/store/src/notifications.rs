//! PostgreSQL's `LISTEN`.

use std::time::Duration;

use sqlx::postgres::PgListener;
use tokio::{
    runtime,
    time::{self, Instant},
};

use crate::{
    StoreError,
    pool::{END_WHEN_IDLE, PING_TIME, WORK_TIME},
};

/// A connection that was cut closes nothing, and to the server one that only hears is idle.
const PING_EVERY: Duration = Duration::from_secs(5);

/// Closes its listener's socket when it is dropped.
struct Closing(Option<PgListener>);

impl Drop for Closing {
    /// A dropped listener spawns a task that says `UNLISTEN`, which on a cut connection waits for ever.
    /// A runtime that has stopped drops that task instead, and the socket with it.
    fn drop(&mut self) {
        if let Ok(runtime) = runtime::Builder::new_current_thread().build() {
            let stopped = runtime.handle().clone();
            runtime.shutdown_background();
            let _entered = stopped.enter();
            self.0 = None;
        }
    }
}

/// Passes a channel's payloads on until the connection is lost.
pub async fn listen(
    url: &str,
    channel: &str,
    hear: &(dyn for<'a> Fn(&'a str) + Sync),
) -> Result<(), StoreError> {
    let mut closing = Closing(None);
    let connected = time::timeout(WORK_TIME, PgListener::connect(url)).await;
    let listener = closing.0.insert(connected.map_err(|_| StoreError::TimedOut)??);
    listener.eager_reconnect(false);
    let subscribe = async {
        sqlx::query(END_WHEN_IDLE).execute(&mut *listener).await?;
        listener.listen(channel).await
    };
    time::timeout(WORK_TIME, subscribe).await.map_err(|_| StoreError::TimedOut)??;
    loop {
        let next_ping = Instant::now() + PING_EVERY;
        while let Ok(notification) = time::timeout_at(next_ping, listener.try_recv()).await {
            let Some(notification) = notification? else { return Ok(()) };
            hear(notification.payload());
        }
        let ping = sqlx::query("SELECT 1").execute(&mut *listener);
        time::timeout(PING_TIME, ping).await.map_err(|_| StoreError::TimedOut)??;
    }
}
