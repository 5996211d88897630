//! Reads from one repository: Weft beside Spring Cloud Config Server.

use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::options::Options;
use super::reader::{Pattern, Protocol, Reader};
use super::repository::{self, Repository};
use super::server::{Kind, Server, Servers};
use super::trial::{self, CONNECTIONS, Row};

const WARM_UP_STEP: Duration = Duration::from_secs(4);
/// A JVM is steady once two steps in a row fail to beat the best before them by this factor.
const GAIN: f64 = 1.03;
/// One read at a time fills one core at most. More is the JIT compiler, so a flat rate is only a pause.
const COMPILING: f64 = 1.05;

pub async fn compare(servers: &Servers, options: &Options) -> Result<u64> {
    let repository = Repository::generate(repository::SMALL)?;
    let applications = repository.applications();
    let row =
        |name, protocol| Row::new(name, &repository, Pattern { protocol, applications, uncached: false });

    let mut rows = vec![row("weft, HTTP".into(), Protocol::Http), row("weft, gRPC".into(), Protocol::Grpc)];
    trial::measure_weft(servers, options, &mut rows).await?;
    let mut notes = String::new();
    for kind in [Kind::SpringGit, Kind::SpringNative] {
        // On one core, Spring's threads can cost more than they gain.
        let alone = Row { connections: 1, ..row(format!("{}, 1 connection", kind.name()), Protocol::Http) };
        let mut pair = [row(kind.name(), Protocol::Http), alone];
        let trial = async |server: &mut Server| {
            let reader = pair[0].prepare(server).await?;
            let note = warm_up(servers, server, &reader, options.warm_up).await?;
            for _ in 0..options.rounds {
                for row in &mut pair {
                    let sample = row.window(server, &reader, options.window).await?;
                    row.samples.push(sample);
                }
            }
            Ok(note)
        };
        notes += &servers.with(kind, Some(&repository), trial).await?;
        rows.extend(pair);
    }

    let (files, values) = (repository.files, repository::expected(0).len());
    println!(
        "### Reads: {files} files, {applications} applications, {values} values each, {CONNECTIONS} connections\n"
    );
    let failed = trial::print_table(&rows);
    let (weft, spring) = rows.split_at(2);
    for row in weft {
        trial::print_ratios(row, "the best Spring", spring);
    }
    println!("- The JVM has its default heap and collector\n{notes}");
    trial::print_starts(weft[..1].iter().chain(spring.iter().step_by(2)).map(|row| (row.name.clone(), row)));
    Ok(failed)
}

/// Reads until the rate stops rising, and gives a line for the report.
async fn warm_up(servers: &Servers, server: &Server, reader: &Rc<Reader>, limit: Duration) -> Result<String> {
    let (name, cores) = (server.kind.name(), &servers.cores);
    // With one read in flight and the load's core lent to it, the JIT compiler waits for nothing.
    server.process.move_to(&format!("{},{}", cores.load, cores.for_server(1)))?;
    let mut load = reader.load(1).await?;
    let (started, mut best, mut flat_steps) = (Instant::now(), 0.0_f64, 0);
    while flat_steps < 2 && started.elapsed() < limit {
        let step = load.window(&server.process, WARM_UP_STEP).await?;
        eprintln!("{name}: warming up, {:.0} reads/s, {:.0}% busy", step.per_second, step.busy * 100.0);
        let is_flat = step.per_second <= best * GAIN && step.busy <= COMPILING;
        flat_steps = if is_flat { flat_steps + 1 } else { 0 };
        best = best.max(step.per_second);
    }
    load.finish().await;
    if let Some(error) = load.tally().borrow_mut().first_failure.take() {
        return Err(error.context("a read failed in the warm-up"));
    }
    server.process.move_to(&cores.for_server(1))?;
    let state = if flat_steps < 2 { "**not yet steady** (raise `--warm-up`)" } else { "steady" };
    Ok(format!("- {name} was {state} after {} s\n", started.elapsed().as_secs()))
}
