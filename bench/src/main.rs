//! Measures Weft beside its peers. README.md describes the method.

mod arguments;
mod config;
mod cores;
mod discovery;
mod etcd;
mod gateway;
mod grpc;
mod http1;
mod json;
mod jvm;
mod load;
mod message;
mod process;
mod program;
mod push;
mod queue;
mod sample;
mod socket;
mod tally;
mod template;
mod users;

use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Parser;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
enum Benchmark {
    Gateway(gateway::Options),
    Json(json::Options),
    Config(config::Options),
    Discovery(discovery::Options),
    Queue(queue::Options),
    Users(users::Options),
    /// Runs as the `relay` row's process
    #[command(hide = true)]
    Relay {
        port: u16,
        backend: u16,
    },
}

fn main() -> ExitCode {
    let benchmark = Benchmark::parse();
    let outcome = run_on_this_thread(async {
        // Dropping the benchmark kills the running server and removes its files.
        tokio::select! {
            biased;
            result = interrupted() => result,
            result = run(benchmark) => result,
        }
    });
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

async fn run(benchmark: Benchmark) -> Result<()> {
    // The servers inherit this; the usual 1,024 files are too few for them.
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
    match benchmark {
        Benchmark::Gateway(options) => gateway::compare(&options).await,
        Benchmark::Json(options) => json::compare(&options).await,
        Benchmark::Config(options) => config::compare(&options).await,
        Benchmark::Discovery(options) => discovery::compare(&options).await,
        Benchmark::Queue(options) => queue::compare(&options).await,
        Benchmark::Users(options) => users::measure(&options).await,
        Benchmark::Relay { port, backend } => gateway::relay::serve(port, backend).await,
    }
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
