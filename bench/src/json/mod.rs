//! Measures the gateway's JSON and gRPC-Web calls beside Envoy's.

mod call;
mod load;
mod options;
mod order;
mod proxy;
mod report;
mod web;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::time::sleep;

pub use self::options::Options;
use self::order::{Order, Schema, Size};
use self::proxy::Proxies;
use self::report::Row;
use crate::process::Process;
use crate::sample::Sample;

const WARM_UP: Duration = Duration::from_millis(500);

pub async fn compare(options: &Options) -> Result<()> {
    let schema = Schema::compile()?;
    let proxies = Proxies::find(options, &schema)?;
    report::print_setup(options, &proxies);

    let mut failed = 0;
    for size in options.sizes() {
        let orders = schema.orders(size)?;
        let rows_of = |call| proxies.kinds().map(move |proxy| Row::new(proxy, call));
        let mut rows: Vec<_> = options.calls().into_iter().flat_map(rows_of).collect();
        for round in 0..usize::from(options.rounds) {
            eprintln!("{size}: round {} of {}", round + 1, options.rounds);
            // Each round starts one row later, so that none always runs first.
            for turn in 0..rows.len() {
                let index = (turn + round) % rows.len();
                let row = &mut rows[index];
                let (mut process, port) = proxies.start(row.proxy, row.call)?;
                let sample = measure(&mut process, port, row, size, &orders, options.window).await;
                row.samples.push(process.stop(sample).await.with_context(|| format!("{row}, {size}"))?);
            }
        }
        report::print_table(size, &orders[0], &rows);
        failed += rows.iter().map(|row| row.samples.failed()).sum::<u64>();
    }
    ensure!(failed == 0, "{failed} calls failed or came back wrong");
    Ok(())
}

async fn measure(
    process: &mut Process,
    port: u16,
    row: &Row,
    size: Size,
    orders: &[Order],
    window: Duration,
) -> Result<Sample> {
    let caller = load::Caller::new(port, row.call, orders)?;
    process.first_success(async || caller.send_first().await).await?;
    let mut load = caller.load(size).await?;
    sleep(WARM_UP).await;
    let sample = load.window(process, window).await?;
    load.finish().await;
    process.ensure_running()?;
    load.conclude(sample, &format!("{row}, {size}"))
}
