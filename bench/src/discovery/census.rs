//! Reads back what a server holds.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::instance::{self, Instance, LONG_LEASE, SERVICES};
use super::server::Server;

/// Enough to get their turns at a server that renewals keep busy.
const READERS: usize = 100;
const DEADLINE: Duration = Duration::from_secs(60);

/// How many of the first `count` instances the server lists. It may list no other.
pub async fn take(server: &Server, count: usize) -> Result<usize> {
    let mut readers = JoinSet::new();
    for reader in 0..READERS {
        let mut client = server.connect().await?;
        readers.spawn_local(async move {
            let mut stored = 0;
            for first in (reader..SERVICES).step_by(READERS) {
                let numbers = (first..count).step_by(SERVICES);
                let mut unseen: HashSet<_> =
                    numbers.map(|number| Instance::new(number, LONG_LEASE).id()).collect();
                for listed in client.list(&instance::service(first)).await? {
                    ensure!(unseen.remove(&listed.id), "{} is listed twice, or never registered", listed.id);
                    stored += 1;
                }
            }
            Ok(stored)
        });
    }
    timeout(DEADLINE, readers.join_all())
        .await
        .context("listing the instances took too long")?
        .into_iter()
        .sum()
}
