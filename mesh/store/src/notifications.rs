//! PostgreSQL's `LISTEN`.

use std::time::Duration;

use sqlx::postgres::PgListener;
use tokio::time::{self, Instant};

use crate::{
    StoreError,
    pool::{END_WHEN_IDLE, PING_TIME, WORK_TIME},
};

/// A connection that was cut closes nothing, and to the server one that only hears is idle.
const PING_EVERY: Duration = Duration::from_secs(5);

/// Passes a channel's payloads on until the connection is lost.
pub async fn listen(
    url: &str,
    channel: &str,
    hear: &(dyn for<'a> Fn(&'a str) + Sync),
) -> Result<(), StoreError> {
    let connect = async {
        let mut listener = PgListener::connect(url).await?;
        listener.eager_reconnect(false);
        sqlx::query(END_WHEN_IDLE).execute(&mut listener).await?;
        listener.listen(channel).await.map(|()| listener)
    };
    let mut listener = time::timeout(WORK_TIME, connect).await.map_err(|_| StoreError::TimedOut)??;
    loop {
        let next_ping = Instant::now() + PING_EVERY;
        while let Ok(notification) = time::timeout_at(next_ping, listener.try_recv()).await {
            let Some(notification) = notification? else { return Ok(()) };
            hear(notification.payload());
        }
        let ping = sqlx::query("SELECT 1").execute(&mut listener);
        time::timeout(PING_TIME, ping).await.map_err(|_| StoreError::TimedOut)??;
    }
}
