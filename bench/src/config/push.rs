//! A change on its way to many watchers: Weft beside etcd.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::time::{sleep, timeout};

use super::fan_out::{self, WATCHERS, Watchers};
use super::options::Options;
use super::server::{Kind, Server, Servers};
use super::topic::{Topic, Version};
use crate::grpc::{self, Method};
use crate::load::PATIENCE;
use crate::process::own_cpu_time;
use crate::sample;
use crate::tally::Tally;

const WARM_UP_CHANGES: usize = 10;
/// Lets the server go idle, so that no change pays for the one before.
const PAUSE: Duration = Duration::from_millis(10);

const COLUMNS: [&str; 8] = [
    "p50 ms",
    "p99 ms",
    "Last p50 ms",
    "Last p99 ms",
    "Server CPU µs/message",
    "Load CPU µs/message",
    "Message bytes",
    "Peak MiB",
];
type Figures = [f64; COLUMNS.len()];

pub async fn compare(servers: &Servers, options: &Options) -> Result<()> {
    let (changes, bytes) = (usize::from(options.changes), Version::new(0).yaml.len());
    for connections in [WATCHERS, 10] {
        let run = async |kind: Kind, topic| {
            eprintln!("{}: {WATCHERS} watchers on {connections} connections", kind.name());
            servers.with(kind, None, async |server| measure(server, topic, connections, changes).await).await
        };
        let (weft, etcd) = (run(Kind::Weft, Topic::Weft).await?, run(Kind::Etcd, Topic::Etcd).await?);

        println!(
            "### Push: {WATCHERS} watchers on {connections} connections, {changes} changes of {bytes} bytes\n"
        );
        println!("| Server | {} |\n|---|{}", COLUMNS.join(" | "), "--:|".repeat(COLUMNS.len()));
        for (name, figures) in [("weft", weft), ("etcd", etcd)] {
            let cell = |figure: f64| format!("{figure:.*}", if figure < 100.0 { 2 } else { 0 });
            println!("| {name} | {} |", figures.map(cell).join(" | "));
        }
        let ratios: Vec<_> = weft.iter().zip(etcd).map(|(weft, etcd)| sample::times(weft / etcd)).collect();
        println!("| weft ÷ etcd | {} |\n", ratios.join(" | "));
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
    let mut watchers = Watchers::open(topic, port, connections).await?;
    let members = server.process.members()?;

    let (mut each, mut last) = (Tally::new()?, Tally::new()?);
    let (mut server_cpu_before, mut load_cpu, mut bytes) = (Duration::ZERO, Duration::ZERO, 0);
    for number in 1..=WARM_UP_CHANGES + changes {
        let version = Version::new(number);
        let (_, request) = topic.change(&version);
        sleep(PAUSE).await;

        let (load_cpu_before, started) = (own_cpu_time()?, Instant::now());
        let both = async { tokio::try_join!(change.unary(&mut channel, request), watchers.arrivals()) };
        let (_, arrivals) =
            timeout(PATIENCE, both).await.context("a change did not reach every watcher")??;
        let spent = own_cpu_time()? - load_cpu_before;

        fan_out::ensure_one_each(&arrivals)?;
        // Equal messages need one check.
        for equal in arrivals.chunk_by(|a, b| a.message == b.message) {
            topic.check(&equal[0].message, &version)?;
        }
        if number <= WARM_UP_CHANGES {
            server_cpu_before = members.cpu_time()?;
            continue;
        }
        arrivals.iter().for_each(|arrival| each.succeed(arrival.time - started));
        last.succeed(arrivals[WATCHERS - 1].time - started);
        load_cpu += spent;
        bytes = arrivals[0].message.len();
    }

    let per_message = |cpu: Duration| cpu.as_secs_f64() * 1e6 / (changes * WATCHERS) as f64;
    Ok([
        each.micros_at(0.5) / 1e3,
        each.micros_at(0.99) / 1e3,
        last.micros_at(0.5) / 1e3,
        last.micros_at(0.99) / 1e3,
        per_message(members.cpu_time()?.saturating_sub(server_cpu_before)),
        per_message(load_cpu),
        bytes as f64,
        members.peak_resident_mib()?,
    ])
}
