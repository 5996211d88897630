//! Measures reads from one server.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::{sleep, timeout};

use super::options::Options;
use super::reader::{Pattern, Reader};
use super::repository::Repository;
use super::server::{Kind, Server, Servers};
use crate::sample::{self, Sample, Samples};

pub const CONNECTIONS: usize = 16;
const SETTLE: Duration = Duration::from_millis(200);
const FIRST_PASS_DEADLINE: Duration = Duration::from_secs(60);

pub struct Row<'a> {
    pub name: String,
    pub repository: &'a Repository,
    pub pattern: Pattern,
    pub connections: usize,
    pub samples: Samples,
    pub starts: Vec<Start>,
}

/// A server at its first correct reply.
pub struct Start {
    pub millis: f64,
    pub peak_mib: f64,
}

impl<'a> Row<'a> {
    pub fn new(name: String, repository: &'a Repository, pattern: Pattern) -> Self {
        // Uncached replies all differ and must be parsed, which would delay other reads in flight.
        let connections = if pattern.uncached { 1 } else { CONNECTIONS };
        Self { name, repository, pattern, connections, samples: Samples::default(), starts: Vec::new() }
    }

    /// Waits for the server, and checks the values of every application.
    pub async fn prepare(&mut self, server: &mut Server) -> Result<Rc<Reader>> {
        let reader = Reader::new(server, self.pattern);
        server.process.first_success(async || reader.read_first(1).await).await?;
        let millis = server.started.elapsed().as_secs_f64() * 1e3;
        self.starts.push(Start { millis, peak_mib: server.process.members()?.peak_resident_mib()? });
        let first_pass = reader.read_first(self.pattern.applications);
        timeout(FIRST_PASS_DEADLINE, first_pass).await.context("the first reads took too long")??;
        Ok(reader)
    }

    pub async fn window(&self, server: &mut Server, reader: &Rc<Reader>, length: Duration) -> Result<Sample> {
        let mut load = reader.load(self.connections).await?;
        sleep(SETTLE).await;
        let sample = load.window(&server.process, length).await?;
        load.finish().await;
        server.process.ensure_running()?;
        load.conclude(sample, &self.name)
    }
}

/// Each window has a fresh Weft, so that no row inherits another's cache or peak memory.
pub async fn measure_weft(servers: &Servers, options: &Options, rows: &mut [Row<'_>]) -> Result<()> {
    for round in 1..=options.rounds {
        eprintln!("weft: round {round} of {}", options.rounds);
        for row in &mut *rows {
            let repository = row.repository;
            let trial = async |server: &mut Server| {
                let reader = row.prepare(server).await?;
                row.window(server, &reader, options.window).await
            };
            let sample = servers.with(Kind::Weft, Some(repository), trial).await?;
            row.samples.push(sample);
        }
    }
    Ok(())
}

/// Prints the rows, and gives the number of reads that failed.
pub fn print_table(rows: &[Row]) -> u64 {
    sample::print_header("Server", "read");
    for row in rows {
        row.samples.print_row(&row.name);
    }
    println!();
    rows.iter().map(|row| row.samples.failed()).sum()
}

pub fn print_ratios(row: &Row, label: &str, others: &[Row]) {
    let others: Vec<_> = others.iter().map(|other| (other.name.clone(), &other.samples)).collect();
    row.samples.print_ratios(&format!("{} ÷ {label}", row.name), &others);
}

pub fn print_starts<'a>(rows: impl IntoIterator<Item = (String, &'a Row<'a>)>) {
    println!("| Start | Until the first correct reply, ms | Peak MiB by then |\n|---|--:|--:|");
    for (name, row) in rows {
        let median = |metric: fn(&Start) -> f64| sample::median(row.starts.iter().map(metric));
        println!("| {name} | {:.0} | {:.1} |", median(|start| start.millis), median(|start| start.peak_mib));
    }
    println!();
}
