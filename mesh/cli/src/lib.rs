//! The `weft` command: its settings, its subcommands, and the wiring of the mesh's roles.

mod commands;
mod demo;
mod output;
mod settings;
mod signals;
mod up;

use std::{io::IsTerminal, process::ExitCode, sync::Arc};

use anyhow::Context;
use clap::Parser;
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};
use weft_gateway::Stage;

use crate::commands::Cli;

const DEFAULT_LOG: &str = "error,weft=info";

/// Runs the command line.
pub fn main() -> ExitCode {
    main_with(Vec::new())
}

/// Runs the command line, with these stages in the way of every call through the gateway.
pub fn main_with(stages: Vec<Arc<dyn Stage>>) -> ExitCode {
    let cli = Cli::parse();
    let run = || {
        start_logging()?;
        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
        let result = runtime.block_on(cli.run(stages));
        // A DNS look-up that hangs must not hold the exit past its deadline.
        runtime.shutdown_background();
        result
    };
    run().unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn start_logging() -> anyhow::Result<()> {
    let filter = std::env::var("WEFT_LOG").ok().filter(|filter| !filter.is_empty());
    let filter: Targets = filter
        .as_deref()
        .unwrap_or(DEFAULT_LOG)
        .parse()
        .context("WEFT_LOG is not a filter such as weft=debug")?;
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    tracing_subscriber::registry()
        .with(filter)
        .with(lines.with_ansi(std::io::stderr().is_terminal()))
        .try_init()?;
    Ok(())
}
