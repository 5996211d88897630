//! `weft run`.

use std::{
    ffi::OsString,
    io::IsTerminal,
    os::unix::process::ExitStatusExt,
    pin::pin,
    process::{ExitCode, Stdio},
    time::Duration,
};

use anyhow::Context;
use clap::Args;
use futures_util::{FutureExt, future::Fuse};
use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use tokio::process::Command;
use weft_client::Registered;

use super::{Remote, config::environment::ConfigEnvironment, instance::InstanceOptions};
use crate::signals::Signals;

const STOPS: [Signal; 2] = [Signal::SIGTERM, Signal::SIGINT];
const OTHERS: [Signal; 4] = [Signal::SIGHUP, Signal::SIGQUIT, Signal::SIGUSR1, Signal::SIGUSR2];
/// For a server whose registration was refused.
const STOP_TIME: Duration = Duration::from_secs(10);

#[derive(Args)]
pub(super) struct Run {
    /// The service's name
    service: String,
    /// The port that the server listens on
    #[arg(long)]
    port: u16,
    /// The host at which callers reach it [default: the address that the mesh sees]
    #[arg(long)]
    host: Option<String>,
    #[command(flatten)]
    options: InstanceOptions,
    #[command(flatten)]
    config: ConfigEnvironment,
    /// The server's command
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Run {
    pub(super) async fn run(self, remote: &Remote) -> anyhow::Result<ExitCode> {
        let variables = self.config.variables(remote, &self.service).await?;
        let (mesh, mut signals) = (remote.connect()?, Signals::catch(&[&STOPS[..], &OTHERS].concat())?);
        let (program, arguments) = self.command.split_first().context("no command")?;
        // In a group of its own, the server gets Ctrl-C once, and only after it has left the registry.
        // Reading the terminal from there would stop it.
        let input = if std::io::stdin().is_terminal() { Stdio::null() } else { Stdio::inherit() };
        let child = Command::new(program)
            .args(arguments)
            .envs(variables)
            .stdin(input)
            .process_group(0)
            .kill_on_drop(true)
            .spawn();
        let mut child = child.with_context(|| format!("cannot start {}", program.display()))?;
        let group = Pid::from_raw(child.id().context("the server has no process id")?.try_into()?);

        let instance = self.options.instance(self.service, self.host.unwrap_or_default(), self.port);
        let mut registering = pin!(mesh.register(instance.into()).fuse());
        let mut registered = None;
        let status = loop {
            tokio::select! {
                status = child.wait() => break status?,
                result = &mut registering => match result {
                    Ok(registration) => registered = Some(registration),
                    Err(refusal) => {
                        let _ = killpg(group, Signal::SIGTERM);
                        let _ = tokio::time::timeout(STOP_TIME, child.wait()).await;
                        return Err(refusal.into());
                    }
                },
                signal = signals.next() => {
                    if STOPS.contains(&signal) {
                        registering.set(Fuse::terminated());
                        leave(registered.take()).await;
                    }
                    let _ = killpg(group, signal);
                }
            }
        };
        leave(registered).await;
        // As shells report a death by signal.
        let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1);
        Ok(ExitCode::from(code as u8))
    }
}

async fn leave(registered: Option<Registered>) {
    if let Some(registered) = registered {
        registered.deregister().await;
    }
}
