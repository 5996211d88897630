//! Reads from one repository: Weft beside Spring Cloud Config Server.

use anyhow::Result;

use super::options::Options;
use super::reader::{Pattern, Protocol};
use super::repository::{self, Repository};
use super::server::{Kind, Server, Servers};
use super::trial::{self, CONNECTIONS, Row};
use crate::jvm;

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
            let load = reader.load(1).await?;
            let note =
                jvm::warm_up(&kind.name(), &server.process, &servers.cores, load, options.warm_up).await?;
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
