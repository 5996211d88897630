//! The command line.

mod backup;
mod breakers;
mod config;
mod demo;
mod events;
mod instance;
pub(crate) mod keys;
mod make_secrets;
mod protos;
mod queue;
mod register;
mod remote;
mod routes;
mod run;
mod services;
mod status;
mod tokens;
mod users;
mod xds_bootstrap;

use std::{path::PathBuf, process::ExitCode, sync::Arc};

use clap::{CommandFactory, Parser, Subcommand};
use weft_gateway::Stage;

pub(crate) use self::remote::{Refused, Remote};
use crate::{
    output::{content, say},
    settings::Settings,
    up::Up,
};

const PAGE_SIZE: i32 = 1000;
const AFTER_HELP: &str = "Commands send the token in WEFT_TOKEN, if it is set.\n\
    For TLS they read the PEM files in WEFT_TLS_CA, WEFT_TLS_CERT and WEFT_TLS_KEY.";

/// A gRPC service mesh in one binary.
#[derive(Parser)]
#[command(name = "weft", version, after_help = AFTER_HELP)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    remote: Remote,
    /// Print JSON, for scripts
    #[arg(long, global = true)]
    pub(crate) json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Run the mesh
    Up(Up),
    /// Validate a settings file and exit
    Check {
        /// The settings file
        #[arg(default_value = "weft.yaml")]
        file: PathBuf,
    },
    /// Show the mesh at a glance, and what is wrong with it
    Status,
    /// List what has happened in the mesh lately, and why
    Events(events::Events),
    /// Hold a registration until stopped
    Register(register::Register),
    /// Run a server, and hold its registration for as long as it runs
    Run(run::Run),
    /// List services and instances, and take instances out of service
    Services(services::Services),
    /// Print the bootstrap file with which stock gRPC clients dial xds:///SERVICE
    XdsBootstrap(xds_bootstrap::XdsBootstrap),
    /// List the gateway's routes, or explain which one a call would take
    Routes(routes::Routes),
    /// List forced breakers, or force one open or closed
    Breakers(breakers::Breakers),
    /// Read, publish, compare and roll back config, and encrypt its secrets
    #[command(subcommand)]
    Config(config::Config),
    /// List and rotate the keys that secrets are encrypted with
    Keys(keys::Keys),
    /// Push and take delayed jobs, count them, and requeue dead ones
    #[command(subcommand)]
    Queue(queue::Queue),
    /// List users, set their roles, disable them, and reset their passwords
    #[command(subcommand)]
    Users(users::Users),
    /// Make, list and revoke access tokens
    #[command(subcommand)]
    Tokens(tokens::Tokens),
    /// Write the running mesh's tokens, config, users and jobs to a file
    Backup(backup::Backup),
    /// Put a backup into the running mesh, on any database
    Restore(backup::Restore),
    /// Write the mesh's .proto files out, for a code generator
    Protos {
        /// The folder, which is made if it is missing
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
    /// Make Kubernetes Secrets with new tokens and keys, unless they exist
    MakeSecrets(make_secrets::MakeSecrets),
    /// Run the demo's echo service alone
    Demo(demo::Demo),
    /// Print a shell's completions, as for `source <(weft completions bash)`
    Completions {
        /// The shell
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

impl Cli {
    /// Whether the command serves calls, and so has something to trace.
    pub(crate) fn serves(&self) -> bool {
        matches!(self.command, Command::Up(_) | Command::Demo(_))
    }

    pub(crate) async fn run(self, stages: Vec<Arc<dyn Stage>>) -> anyhow::Result<ExitCode> {
        let remote = &self.remote;
        match self.command {
            Command::Up(up) => up.run(remote, stages).await?,
            Command::Check { file } => {
                Settings::load(&file)?;
                say(format_args!("{} is valid.", file.display()));
            }
            Command::Status => status::run(remote).await?,
            Command::Events(events) => events.run(remote).await?,
            Command::Register(register) => register.run(remote).await?,
            Command::Run(run) => return run.run(remote).await,
            Command::Services(services) => services.run(remote).await?,
            Command::XdsBootstrap(bootstrap) => bootstrap.run(remote).await?,
            Command::Routes(routes) => routes.run(remote).await?,
            Command::Breakers(breakers) => breakers.run(remote).await?,
            Command::Config(config) => config.run(remote).await?,
            Command::Keys(keys) => keys.run()?,
            Command::Queue(queue) => queue.run(remote).await?,
            Command::Users(users) => users.run(remote).await?,
            Command::Tokens(tokens) => tokens.run(remote).await?,
            Command::Backup(backup) => backup.run(remote).await?,
            Command::Restore(restore) => restore.run(remote).await?,
            Command::Protos { folder } => protos::write(&folder)?,
            Command::MakeSecrets(secrets) => secrets.run().await?,
            Command::Demo(demo) => demo.run().await?,
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "weft", &mut script);
                content("script", &String::from_utf8_lossy(&script));
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
