//! Jobs from push to finish, as fast as each queue can.

use std::time::Duration;

use anyhow::Result;

use super::options::Options;
use super::plan::{Pace, Plan};
use super::server::{Server, Servers};
use super::system;

pub struct Shape {
    title: &'static str,
    batch: usize,
    /// The numbers of producers and consumers that are tried.
    settings: &'static [(usize, usize)],
}

pub const BATCHES: Shape =
    Shape { title: "Throughput: batches of 100", batch: 100, settings: &[(1, 1), (2, 2), (4, 4), (8, 8)] };
pub const SINGLES: Shape =
    Shape { title: "Single: one job a call", batch: 1, settings: &[(64, 16), (64, 64), (64, 256)] };

/// A setting is tried for this share of the measured run.
const TRY: f64 = 0.2;

pub struct Figures {
    pub per_second: f64,
    pub cells: String,
}

pub async fn compare(servers: &Servers, options: &Options, shape: &Shape) -> Result<()> {
    print_header(shape.title, "Queue | Durability");
    let mut rates = Vec::new();
    for system in options.systems() {
        let figures =
            servers.with(system, async |server| measure(server, shape, options.length_or(2)).await).await?;
        println!("| {} | {} |", system.cells(), figures.cells);
        rates.push((system, figures.per_second));
    }
    system::print_ratios("throughput", &rates);
    Ok(())
}

pub fn print_header(title: &str, subjects: &str) {
    println!("### {title}\n");
    println!("| {subjects} | Producers | Held | jobs/s | Server CPU µs/job | Load CPU µs/job | Peak MiB |");
    println!("|{}{}", "---|".repeat(subjects.split('|').count()), "--:|".repeat(6));
}

/// Measures the best setting afresh, so that a lucky try is not the result.
pub async fn measure(server: &mut Server<'_>, shape: &Shape, length: Duration) -> Result<Figures> {
    let plan = |(producers, consumers), length| Plan {
        pace: Pace::FlatOut(producers),
        consumers,
        batch: shape.batch,
        length,
    };
    server.warm_up().await?;
    let (mut best, mut best_rate) = (shape.settings[0], 0.0);
    for &setting in shape.settings {
        let rate = server.run(plan(setting, length.mul_f64(TRY))).await?.per_second();
        if rate > best_rate {
            (best, best_rate) = (setting, rate);
        }
    }

    let (plan, cpu_before) = (plan(best, length), server.members()?.cpu_time()?);
    let record = server.run(plan).await?;
    let (members, per_second) = (server.members()?, record.per_second());
    let cells = format!(
        "{} | {} | {per_second:.0} | {:.1} | {:.1} | {:.1}",
        best.0,
        plan.held(),
        record.micros_per_job(members.cpu_time()?.saturating_sub(cpu_before)),
        record.micros_per_job(record.load_cpu),
        members.peak_resident_mib()?,
    );
    Ok(Figures { per_second, cells })
}
