//! Many logins at once, and what they do to other calls through the gateway.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::api::Client;
use super::data;
use super::server::{Launcher, Server};
use crate::gateway::{Scenario, backend, client};
use crate::load::Load;
use crate::message::Maker;
use crate::sample::Sample;

const CONNECTIONS: usize = 10;
const PAUSE: Duration = Duration::from_millis(2);
const SETTLE: Duration = Duration::from_millis(200);
const BEFORE: Duration = Duration::from_secs(1);
const DEADLINE: Duration = Duration::from_secs(120);

/// Gives the number of echo calls that failed. A login that fails ends the run.
pub async fn measure(launcher: &Launcher<'_>, logins: usize) -> Result<u64> {
    let (dir, echo) = (data::generate(launcher, logins).await?, backend::start(Scenario::Bare)?);
    launcher.with(dir.path(), Some(echo), async |server| storm(server, logins).await).await
}

async fn storm(server: &Server, logins: usize) -> Result<u64> {
    let mut load = light_stream(server.gateway).await?;
    sleep(SETTLE).await;
    let before = load.window(&server.process, BEFORE).await?;
    let before = row("Before", &before, &load);

    let mut took = Ok(Duration::ZERO);
    let during =
        load.during(&server.process, async { took = log_in_all(server.gateway, logins).await }).await?;
    let (took, during_row) = (took?, row("During", &during, &load));
    load.finish().await;

    println!("### {logins} logins at once\n\nAll succeeded in {:.2} s.\n", took.as_secs_f64());
    println!(
        "| Gateway calls | Count | p50 µs | p99 µs | Slowest µs | Peak MiB |\n|---|--:|--:|--:|--:|--:|"
    );
    println!("{before}\n{during_row}\n");
    Ok(load.conclude(during, "echo calls")?.failed)
}

async fn light_stream(port: u16) -> Result<Load> {
    let client = client::Client::new(port, backend::UNARY, Scenario::Bare, 0)?;
    let (mut load, mut channel, maker) = (Load::new()?, client.connect().await?, Maker::new(100));
    load.repeat(async move |progress| {
        let started = Instant::now();
        client.echo(&mut channel, maker.make(progress.next_serial())).await?;
        progress.succeed(started.elapsed());
        sleep(PAUSE).await;
        Ok(())
    });
    Ok(load)
}

async fn log_in_all(port: u16, logins: usize) -> Result<Duration> {
    let (started, mut calls) = (Instant::now(), JoinSet::new());
    for first in 0..CONNECTIONS {
        let client = Client::connect(port).await?;
        for user in (first..logins).step_by(CONNECTIONS) {
            let mut client = client.clone();
            calls.spawn_local(async move { client.login(user).await });
        }
    }
    for login in timeout(DEADLINE, calls.join_all()).await.context("the logins took too long")? {
        login.context("a correct login failed")?;
    }
    Ok(started.elapsed())
}

/// For the window that `load` has just closed.
fn row(name: &str, sample: &Sample, load: &Load) -> String {
    let tally = load.tally().borrow();
    let (count, slowest) = (tally.latency.len(), tally.micros_at(1.0));
    let Sample { p50_micros, p99_micros, peak_mib, .. } = sample;
    format!("| {name} | {count} | {p50_micros:.0} | {p99_micros:.0} | {slowest:.0} | {peak_mib:.1} |")
}
