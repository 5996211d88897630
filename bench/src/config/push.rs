//! A change on its way to many watchers: Weft beside etcd.

use anyhow::Result;

use super::options::Options;
use super::server::{Kind, Server, Servers};
use super::topic::{Topic, Version};
use crate::grpc::{self, Method};
use crate::push::{self, Figures, WATCHERS, Watchers};

pub async fn compare(servers: &Servers, options: &Options) -> Result<()> {
    let (changes, bytes) = (usize::from(options.changes), Version::new(0).yaml.len());
    for connections in [WATCHERS, 10] {
        let mut rows = Vec::new();
        for (kind, topic) in [(Kind::Weft, Topic::Weft), (Kind::Etcd, Topic::Etcd)] {
            eprintln!("{}: {WATCHERS} watchers on {connections} connections", kind.name());
            let trial = async |server: &mut Server| measure(server, topic, connections, changes).await;
            rows.push((kind.name(), servers.with(kind, None, trial).await?));
        }
        println!(
            "### Push: {WATCHERS} watchers on {connections} connections, {changes} changes of {bytes} bytes\n"
        );
        push::print_table(&rows);
    }
    Ok(())
}

async fn measure(server: &mut Server, topic: Topic, connections: usize, changes: usize) -> Result<Figures> {
    let port = server.port;
    let (path, first) = topic.change(&Version::new(0));
    let change = Method::new(port, path)?;
    let create = async || {
        let mut channel = grpc::connect(port).await?;
        change.unary(&mut channel, first.clone()).await?;
        Ok(channel)
    };
    let mut channel = server.process.first_success(create).await?;
    push::measure(
        &server.process,
        Watchers::open(port, topic.watch(), connections).await?,
        changes,
        |number| {
            let version = Version::new(number);
            (topic.change(&version).1, version)
        },
        async |(request, _)| change.unary(&mut channel, request.clone()).await.map(drop),
        |message, (_, version)| topic.check(message, version),
    )
    .await
}
