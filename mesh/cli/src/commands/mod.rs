//! The command line.

mod breakers;
mod config;
mod demo;
mod instance;
pub(crate) mod keys;
mod make_secrets;
mod protos;
mod queue;
mod register;
mod routes;
mod run;
mod services;
mod tokens;
mod users;

use std::{path::PathBuf, process::ExitCode, sync::Arc, time::Duration};

use anyhow::anyhow;
use clap::{Args, Parser, Subcommand};
use tonic::{Response, Status};
use weft_client::{DEFAULT_MESH, Mesh};
use weft_gateway::Stage;
use weft_proto::ErrorKind;
use weft_tls::{ClientFiles, Connector};

use crate::{output::say, settings::Settings, up::Up};

const PAGE_SIZE: i32 = 1000;
const REQUEST_TIME: Duration = Duration::from_secs(15);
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
    /// Hold a registration until stopped
    Register(register::Register),
    /// Run a server, and hold its registration for as long as it runs
    Run(run::Run),
    /// List services and instances, and take instances out of service
    Services(services::Services),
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
}

/// A running mesh.
#[derive(Args)]
pub(crate) struct Remote {
    /// Where the mesh listens: HOST:PORT or https://HOST:PORT, or several between commas
    #[arg(long, global = true, env = "WEFT_MESH", value_name = "ADDR", default_value = DEFAULT_MESH)]
    mesh: String,
    /// Nothing means the files that the environment names.
    #[arg(skip)]
    tls: Option<Connector>,
}

impl Cli {
    pub(crate) async fn run(self, stages: Vec<Arc<dyn Stage>>) -> anyhow::Result<ExitCode> {
        let remote = &self.remote;
        match self.command {
            Command::Up(up) => up.run(remote, stages).await?,
            Command::Check { file } => {
                Settings::load(&file)?;
                say(format_args!("{} is valid.", file.display()));
            }
            Command::Register(register) => register.run(remote).await?,
            Command::Run(run) => return run.run(remote).await,
            Command::Services(services) => services.run(remote).await?,
            Command::Routes(routes) => routes.run(remote).await?,
            Command::Breakers(breakers) => breakers.run(remote).await?,
            Command::Config(config) => config.run(remote).await?,
            Command::Keys(keys) => keys.run()?,
            Command::Queue(queue) => queue.run(remote).await?,
            Command::Users(users) => users.run(remote).await?,
            Command::Tokens(tokens) => tokens.run(remote).await?,
            Command::Protos { folder } => protos::write(&folder)?,
            Command::MakeSecrets(secrets) => secrets.run().await?,
            Command::Demo(demo) => demo.run().await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Remote {
    pub(crate) fn connect(&self) -> anyhow::Result<Mesh> {
        let tls = self.tls.clone().map_or_else(|| Connector::new(&ClientFiles::from_env()), Ok);
        let tls = tls.map_err(|cause| anyhow!("WEFT_TLS_CA, WEFT_TLS_CERT or WEFT_TLS_KEY: {cause}"))?;
        Ok(Mesh::at(&self.mesh)
            .token(std::env::var("WEFT_TOKEN").unwrap_or_default())
            .connector(tls)
            .build()?)
    }

    pub(crate) fn is_named(&self) -> bool {
        self.mesh != DEFAULT_MESH
    }

    pub(crate) fn with_tls(&self, tls: &Connector) -> Self {
        Self { mesh: self.mesh.clone(), tls: Some(tls.clone()) }
    }

    /// Reads a whole list. `page` takes a page token, and gives the items with the next token.
    async fn pages<T>(
        &self,
        mut page: impl AsyncFnMut(String) -> Result<Response<(Vec<T>, String)>, Status>,
    ) -> anyhow::Result<Vec<T>> {
        let (mut all, mut token) = (Vec::new(), String::new());
        loop {
            let items;
            (items, token) = self.ask(page(token)).await?;
            all.extend(items);
            if token.is_empty() {
                return Ok(all);
            }
        }
    }

    /// Waits for a call to the mesh, and puts its failure in words for a terminal.
    async fn ask<T>(&self, call: impl Future<Output = Result<Response<T>, Status>>) -> anyhow::Result<T> {
        self.ask_waiting(Duration::ZERO, call).await
    }

    /// For a call that the mesh may hold for `wait`.
    async fn ask_waiting<T>(
        &self,
        wait: Duration,
        call: impl Future<Output = Result<Response<T>, Status>>,
    ) -> anyhow::Result<T> {
        let mesh = &self.mesh;
        let reply = tokio::time::timeout(wait + REQUEST_TIME, call)
            .await
            .map_err(|_| anyhow!("the mesh at {mesh} does not answer"))?;
        reply.map(Response::into_inner).map_err(|status| match ErrorKind::of(&status) {
            Some(ErrorKind::NoRoute) => {
                anyhow!("the process at {mesh} does not run the role for this: name another with --mesh")
            }
            Some(ErrorKind::BackendFailed) if status.message().contains("TLS: ") => anyhow!(
                "the mesh at {mesh}: {}. Check the address, WEFT_TLS_CA, WEFT_TLS_CERT and WEFT_TLS_KEY",
                status.message()
            ),
            Some(ErrorKind::BackendFailed) | None => {
                anyhow!(
                    "no mesh answers at {mesh} ({}). Start one with `weft up`, or name it with --mesh \
                     (with https:// if it serves TLS)",
                    status.message()
                )
            }
            Some(kind) => anyhow!("{} ({})", status.message(), kind.code()),
        })
    }
}
