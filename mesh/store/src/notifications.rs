//! PostgreSQL's `LISTEN`.

use std::time::Duration;

use sqlx::postgres::PgListener;
use tokio::time;

use crate::{
    StoreError,
    pool::{PING_TIME, WORK_TIME},
};

/// A connection that was cut closes nothing, so one that is quiet for this long is asked.
const QUIET: Duration = Duration::from_secs(5);

/// Passes a channel's payloads on until the connection is lost.
pub async fn listen(
    url: &str,
    channel: &str,
    hear: &(dyn for<'a> Fn(&'a str) + Sync),
) -> Result<(), StoreError> {
    let connect = async {
        let mut listener = PgListener::connect(url).await?;
        listener.eager_reconnect(false);
        listener.listen(channel).await.map(|()| listener)
    };
    let mut listener = time::timeout(WORK_TIME, connect).await.map_err(|_| StoreError::TimedOut)??;
    loop {
        match time::timeout(QUIET, listener.try_recv()).await.map(Result::transpose) {
            Ok(Some(notification)) => hear(notification?.payload()),
            Ok(None) => return Ok(()),
            Err(_) => {
                let ping = sqlx::query("SELECT 1").execute(&mut listener);
                time::timeout(PING_TIME, ping).await.map_err(|_| StoreError::TimedOut)??;
            }
        }
    }
}
