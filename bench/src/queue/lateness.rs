//! How long after its due time a job reaches a consumer.

use std::time::Duration;

use anyhow::Result;

use super::options::Options;
use super::plan::{DELAY, Pace, Plan};
use super::record::{Lateness, Record};
use super::server::{Server, Servers};
use super::system;

const RATE: u32 = 1_000;
const BATCH: usize = 16;
const CONSUMERS: [usize; 2] = [2, 16];

pub async fn compare(servers: &Servers, options: &Options) -> Result<()> {
    println!("### Lateness: {RATE} jobs/s, each due in {DELAY:?}\n");
    println!("| Queue | Durability | Held | Jobs | {} |\n|---|---|{}", Lateness::COLUMNS, "--:|".repeat(6));
    let mut p99s = Vec::new();
    for system in options.systems().filter(|system| !system.is_beanstalkd()) {
        let (plan, record) =
            servers.with(system, async |server| best(server, options.length_or(2)).await).await?;
        let lateness = record.lateness()?;
        println!("| {} | {} | {} | {} |", system.cells(), plan.held(), record.pushed, lateness.cells);
        p99s.push((system, lateness.p99));
    }
    system::print_ratios("p99", &p99s);
    Ok(())
}

/// The run with the lowest p99, unless another had an early job, which must not be hidden.
async fn best(server: &mut Server<'_>, length: Duration) -> Result<(Plan, Record)> {
    server.warm_up().await?;
    let mut runs = Vec::new();
    for consumers in CONSUMERS {
        let plan = Plan { pace: Pace::PerSecond(RATE), consumers, batch: BATCH, length };
        let record = server.run(plan).await?;
        runs.push((record.early(), record.lateness()?.p99, (plan, record)));
    }
    runs.sort_by(|a, b| b.0.cmp(&a.0).then(a.1.total_cmp(&b.1)));
    Ok(runs.swap_remove(0).2)
}
