//! Measures the Weft gateway beside other gRPC proxies. README.md describes the method.

mod backend;
mod client;
mod config;
mod cores;
mod load;
mod message;
mod options;
mod probe;
mod process;
mod proxy;
mod relay;
mod report;
mod shape;
mod socket;
mod tally;
mod trial;

use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use clap::Parser;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use crate::cores::Cores;
use crate::options::Options;
use crate::report::Row;
use crate::trial::Bench;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let options = Options::parse();
    let outcome = run_on_this_thread(async {
        if let [listen, backend] = options.relay[..] {
            return relay::serve(listen, backend).await;
        }
        // Dropping the comparison kills the running proxy and removes its files.
        tokio::select! {
            biased;
            result = interrupted() => result,
            result = compare(&options) => result,
        }
    });
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

fn run_on_this_thread(work: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    tokio::task::LocalSet::new().block_on(&runtime, work)
}

async fn interrupted() -> Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    tokio::select! {
        _ = interrupt.recv() => bail!("interrupted"),
        _ = terminate.recv() => bail!("terminated"),
        _ = hangup.recv() => bail!("hung up"),
    }
}

async fn compare(options: &Options) -> Result<()> {
    let proxies = proxy::select(options)?;
    let cores = Cores::claim()?;
    // The proxies inherit this; the usual 1,024 files are too few for them.
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;

    report::print_setup(options, &proxies, &cores);
    let bench = Bench { options, cores, backend: backend::start(options.scenario)? };
    let mut failed = 0;
    for shape in options.shapes() {
        let mut rows: Vec<Row> = proxies.iter().map(|proxy| Row::new(proxy.kind)).collect();
        for round in 0..usize::from(options.rounds) {
            eprintln!("{shape}: round {} of {}", round + 1, options.rounds);
            // Each round starts one proxy later, so that none always runs first.
            for index in (0..proxies.len()).map(|turn| (turn + round) % proxies.len()) {
                rows[index].samples.push(bench.trial(&proxies[index], shape).await?);
            }
        }
        report::print_table(shape, &rows);
        failed += rows.iter().map(Row::failed).sum::<u64>();
    }
    ensure!(failed == 0, "{failed} calls failed or came back wrong");
    Ok(())
}
