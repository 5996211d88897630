//! The `weft` command: its settings, its subcommands, and the wiring of the mesh's roles.

mod commands;
mod demo;
mod otlp;
mod output;
mod settings;
mod signals;
mod up;

use std::{process::ExitCode, sync::Arc};

use clap::Parser;
use weft_gateway::Stage;
use weft_server::telemetry::Telemetry;

use crate::commands::{Cli, Refused};

/// Runs the command line.
pub fn main() -> ExitCode {
    main_with(Vec::new())
}

/// Runs the command line, with these stages in the way of every call through the gateway.
pub fn main_with(stages: Vec<Arc<dyn Stage>>) -> ExitCode {
    let cli = Cli::parse();
    output::choose_json(cli.json);
    run(cli, stages).unwrap_or_else(|error| {
        if output::is_json() {
            let code = Refused::kind_of(&error).map(weft_proto::ErrorKind::code);
            eprintln!("{}", serde_json::json!({"error": format!("{error:#}"), "code": code}));
        } else {
            eprintln!("error: {error:#}");
        }
        ExitCode::FAILURE
    })
}

fn run(cli: Cli, stages: Vec<Arc<dyn Stage>>) -> anyhow::Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let provider = if cli.serves() { runtime.block_on(async { otlp::provider() })? } else { None };
    let telemetry = Telemetry::start(provider).map_err(anyhow::Error::msg)?;
    let result = runtime.block_on(cli.run(stages));
    drop(telemetry);
    // A DNS look-up that hangs must not hold the exit past its deadline.
    runtime.shutdown_background();
    result.and_then(|code| output::finish().map(|()| code))
}
