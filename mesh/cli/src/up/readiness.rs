//! What the health service says of a running process.

use std::time::Duration;

use futures_util::{FutureExt, future::BoxFuture};
use prometheus_client::{metrics::gauge::Gauge, registry::Registry};
use tokio::{task::JoinSet, time};
use weft_server::Health;

const POLL: Duration = Duration::from_millis(250);

/// If the view is complete already, the process is ready when this returns.
pub(super) async fn when_complete(
    health: &Health,
    mut complete: BoxFuture<'static, ()>,
    chores: &mut JoinSet<()>,
) {
    if (&mut complete).now_or_never().is_some() {
        return health.set_ready(true).await;
    }
    let health = health.clone();
    chores.spawn(async move {
        complete.await;
        health.set_ready(true).await;
    });
}

pub(super) fn report_staleness<F: Fn() -> bool>(
    health: Health,
    is_stale: F,
    metrics: &mut Registry,
) -> impl Future<Output = ()> + use<F> {
    let gauge = Gauge::<i64>::default();
    metrics.register("stale", "1 while this replica has lost touch with its database", gauge.clone());
    async move {
        loop {
            time::sleep(POLL).await;
            let is_stale = is_stale();
            if gauge.set(is_stale.into()) != i64::from(is_stale) {
                health.set_stale(is_stale).await;
            }
        }
    }
}
