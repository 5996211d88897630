//! A change to one instance on its way to many watchers of its service.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::client::{Listed, Protocol};
use super::instance::Instance;
use super::options::Options;
use super::server::{Server, Servers};
use super::{etcd, eureka, weft};
use crate::push::{self, Figures, WATCHERS, Watchers};

const SERVICE: &str = "orders";
const INSTANCES: usize = 10;
/// Eureka's clients wait 30 s by default.
const POLL_PERIOD: Duration = Duration::from_secs(1);
/// A polled change takes a whole period, so there is time for only one in this many.
const FEWER_WHEN_POLLED: usize = 40;

pub async fn compare(servers: &Servers, options: &Options) -> Result<()> {
    let pushed = usize::from(options.changes);
    let polled = pushed.div_ceil(FEWER_WHEN_POLLED);
    for connections in [WATCHERS, 10] {
        let (mut rows, mut notes) = (Vec::new(), String::new());
        for kind in options.kinds().filter(|kind| connections == WATCHERS || kind.protocol().multiplexes()) {
            eprintln!("{kind}: {WATCHERS} watchers on {connections} connections");
            let (name, changes) = match kind.protocol() {
                Protocol::Eureka => {
                    (format!("{kind}, polled every {POLL_PERIOD:?}, {polled} changes"), polled)
                }
                Protocol::Weft | Protocol::Etcd => (kind.to_string(), pushed),
            };
            let trial = async |server: &Server| {
                notes += &servers
                    .warm_up(server, async |client, it| client.list(&it.service).await.map(drop))
                    .await?;
                measure(server, connections, changes).await
            };
            rows.push((name, servers.with(kind, trial).await?));
        }
        if !rows.is_empty() {
            println!("### Watch: {WATCHERS} watchers on {connections} connections\n");
            push::print_table(&rows);
            println!("- {pushed} changes; every watcher got each one once\n{notes}");
        }
    }
    Ok(())
}

async fn measure(server: &Server, connections: usize, changes: usize) -> Result<Figures> {
    let (mut client, protocol, port) = (server.connect().await?, server.kind.protocol(), server.port);
    for number in 0..INSTANCES {
        client.register(&Instance::of(SERVICE, number)).await?;
    }
    let watchers = match protocol {
        Protocol::Weft => Watchers::open(port, weft::watch(SERVICE), connections).await?,
        Protocol::Etcd => Watchers::open(port, etcd::watch(SERVICE), connections).await?,
        Protocol::Eureka => Watchers::poll(port, eureka::poll(port, SERVICE), POLL_PERIOD).await?,
    };
    push::measure(
        &server.process,
        watchers,
        changes,
        |revision| Instance { revision, ..Instance::of(SERVICE, revision % INSTANCES) },
        async |instance| client.store(instance).await,
        |message, instance| {
            let changed = Listed { id: instance.id(), version: instance.version() };
            ensure!(protocol.read_news(message)?.contains(&changed), "a watcher got the wrong content");
            Ok(())
        },
    )
    .await
}
