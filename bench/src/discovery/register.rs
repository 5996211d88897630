//! New instances, as fast as a server takes them.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::time::sleep;

use super::census;
use super::instance::{Instance, LONG_LEASE};
use super::options::Options;
use super::report::{self, Row};
use super::server::{Kind, Server, Servers};
use crate::load::Load;
use crate::sample::Sample;

const SETTLE: Duration = Duration::from_millis(300);

#[derive(Clone, Copy)]
struct Shape {
    connections: usize,
    in_flight: usize,
}

const SHAPES: [Shape; 3] = [
    Shape { connections: 1, in_flight: 1 },
    Shape { connections: 256, in_flight: 1 },
    Shape { connections: 16, in_flight: 16 },
];

pub async fn compare(servers: &Servers, options: &Options) -> Result<()> {
    let mut tables = SHAPES.map(|shape| {
        let kinds = options.kinds().filter(|kind| shape.in_flight == 1 || kind.protocol().multiplexes());
        (shape, kinds.map(Row::new).collect::<Vec<_>>())
    });
    let mut notes = String::new();
    for round in 1..=options.rounds {
        // A JVM is slow to start and to warm up, so one serves all its rounds.
        for kind in options.kinds().filter(|&kind| kind != Kind::Eureka || round == 1) {
            eprintln!("{kind}: registrations, round {round} of {}", options.rounds);
            let trial = async |server: &Server| {
                notes += &servers.warm_up(server, async |client, it| client.register(it).await).await?;
                let sent = Rc::default();
                for _ in 0..if kind == Kind::Eureka { options.rounds } else { 1 } {
                    for (shape, rows) in &mut tables {
                        if let Some(row) = rows.iter_mut().find(|row| row.kind == kind) {
                            row.samples.push(measure(server, *shape, &sent, options.window).await?);
                        }
                    }
                }
                let stored = census::take(server, sent.get()).await?;
                ensure!(stored == sent.get(), "{} instances were sent, and {stored} are stored", sent.get());
                Ok(())
            };
            servers.with(kind, trial).await?;
        }
    }

    for (Shape { connections, in_flight }, rows) in tables.iter().filter(|(_, rows)| !rows.is_empty()) {
        println!("### Register: {connections} × {in_flight} in flight\n");
        report::print_table("registration", rows);
    }
    println!("- Median of {} × {:?}; every instance was read back\n{notes}", options.rounds, options.window);
    let failed: u64 = tables.iter().flat_map(|(_, rows)| rows).map(|row| row.samples.failed()).sum();
    ensure!(failed == 0, "{failed} registrations failed");
    Ok(())
}

/// `sent` numbers the instances of all this server's windows.
async fn measure(server: &Server, shape: Shape, sent: &Rc<Cell<usize>>, window: Duration) -> Result<Sample> {
    let mut clients = Vec::new();
    for _ in 0..shape.connections {
        let client = server.connect().await?;
        clients.extend((1..shape.in_flight).filter_map(|_| client.share()));
        clients.push(client);
    }
    let mut load = Load::new()?;
    for mut client in clients {
        let sent = sent.clone();
        load.repeat(async move |progress| {
            let instance = Instance::new(sent.replace(sent.get() + 1), LONG_LEASE);
            let started = Instant::now();
            client.register(&instance).await?;
            progress.succeed(started.elapsed());
            Ok(())
        });
    }
    sleep(SETTLE).await;
    let sample = load.window(&server.process, window).await?;
    load.finish().await;
    load.conclude(sample, &server.kind.to_string())
}
