//! Many jobs fall due at once, while another topic should stay punctual.

use std::cell::Cell;
use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use tokio::time::sleep;

use super::options::Options;
use super::plan::DELAY;
use super::record::Lateness;
use super::run::{self, Run, Started};
use super::server::{Server, Servers};
use super::weft::Weft;

const QUIET_RATE: u32 = 100;
const CONSUMERS: usize = 4;
const BATCH: usize = 100;
/// One job in so many is pushed beforehand, to learn how long pushing them all will take.
const SAMPLE: u32 = 20;

pub async fn compare(servers: &Servers, options: &Options) -> Result<()> {
    println!(
        "### Flood: {} jobs due at once, and the lateness of {QUIET_RATE} jobs/s beside them\n",
        options.due
    );
    println!(
        "| Queue | Durability | Drained in s | jobs/s | Peak MiB | Other jobs | {} |",
        Lateness::COLUMNS
    );
    println!("|---|---|{}", "--:|".repeat(8));
    let systems = options.systems().filter(|it| !it.is_beanstalkd() && !it.is_bullmq());
    for system in systems {
        let cells = servers.with(system, async |server| measure(server, options.due).await).await?;
        println!("| {} | {cells} |", system.cells());
    }
    println!();
    Ok(())
}

async fn measure(server: &mut Server<'_>, jobs: u64) -> Result<String> {
    let client = server.weft()?.clone();
    let due = run::due_in(time_to_push(&client, jobs).await? + 2 * DELAY)?;
    let until = |time: Duration| time.checked_sub(UNIX_EPOCH.elapsed().ok()?);
    let mut flood = Run::default();
    flood.fill(&client, jobs, |_| due).await?;
    // The other topic's first job falls due with the flood.
    sleep(until(due - DELAY).context("the jobs fell due before all were pushed")?).await;
    flood.consume(&client, CONSUMERS, BATCH).await?;

    let draining = Cell::new(true);
    let flood = async {
        sleep(until(due).unwrap_or_default()).await;
        let record = flood.drain(Started::now()?).await;
        draining.set(false);
        record
    };
    let quiet = async {
        let (client, mut run, started) = (client.on_topic("quiet"), Run::default(), Started::now()?);
        run.consume(&client, CONSUMERS, BATCH).await?;
        run.pace(&client, QUIET_RATE, || draining.get()).await?;
        run.drain(started).await
    };
    let (flood, mut quiet) = tokio::try_join!(flood, quiet)?;
    ensure!(flood.early() == 0, "{} jobs of the flood came early", flood.early());
    // The rest fell due after the flood, and would flatter the figures.
    quiet.lateness.truncate((flood.took.as_secs_f64() * f64::from(QUIET_RATE)).ceil() as usize);
    Ok(format!(
        "{:.1} | {:.0} | {:.1} | {} | {}",
        flood.took.as_secs_f64(),
        flood.per_second(),
        server.members()?.peak_resident_mib()?,
        quiet.lateness.len(),
        quiet.lateness()?.cells,
    ))
}

/// Twice the estimate, because a store slows down as it grows.
async fn time_to_push(client: &Weft, jobs: u64) -> Result<Duration> {
    let (started, due) = (Instant::now(), run::due_in(Duration::from_secs(24 * 60 * 60))?);
    Run::default().fill(&client.on_topic("sample"), jobs / u64::from(SAMPLE), |_| due).await?;
    Ok(started.elapsed() * SAMPLE * 2)
}
