//! `weft up`: starts the roles, and stops them in order.

mod banner;
mod certificates;
mod control;
mod demo;
mod node;
mod ports;
mod readiness;
mod reload;
mod reporting;
mod routes;
mod startup;

use std::{path::PathBuf, sync::Arc};

use clap::{Args, ValueEnum};
use nix::sys::{
    resource::{Resource, getrlimit, setrlimit},
    signal::Signal,
};
use tokio::time;
use weft_gateway::Stage;
use weft_server::Limits;

use self::{node::Node, reload::Reloader};
use crate::{
    commands::Remote,
    settings::{DEFAULT_FILE, Settings},
    signals::Signals,
};

#[derive(Args)]
pub(crate) struct Up {
    /// The settings file [default: ./weft.yaml, if there is one]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Run only these roles. A gateway without discovery follows the mesh at --mesh
    #[arg(long, value_name = "ROLES", value_delimiter = ',', ignore_case = true)]
    only: Vec<Role>,
    /// Also run two versions of a small echo service
    #[arg(long)]
    demo: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Role {
    Gateway,
    Discovery,
    Config,
    User,
    Queue,
    Admin,
}

/// What every role is started with.
#[derive(Clone, Copy)]
struct Wiring<'a> {
    up: &'a Up,
    settings: &'a Settings,
    /// Where the roles are that do not run here.
    remote: &'a Remote,
    tls: &'a weft_tls::Connector,
    guard: &'a weft_wire::AddressGuard,
}

impl Up {
    fn runs(&self, role: Role) -> bool {
        self.only.is_empty() || self.only.contains(&role)
    }

    /// All roles but the gateway keep state, and serve on the mesh port.
    fn runs_control(&self) -> bool {
        self.only.is_empty() || self.only.iter().any(|role| *role != Role::Gateway)
    }

    fn settings_file(&self) -> PathBuf {
        self.config.clone().unwrap_or(DEFAULT_FILE.into())
    }

    pub(crate) async fn run(self, remote: &Remote, stages: Vec<Arc<dyn Stage>>) -> anyhow::Result<()> {
        let reloader = Reloader::new(self.settings_file())?;
        let settings = Settings::find(self.config.as_deref())?;
        let mut stops = Signals::stops()?;
        let node = tokio::select! {
            node = Node::start(&self, &settings, remote, stages, reloader) => node?,
            _ = stops.next() => return Ok(()),
        };
        banner::print(&node, &settings, self.demo, self.runs(Role::Admin));

        // Ctrl-C comes from a person, who has no load balancer to wait for.
        let delay = if stops.next().await == Signal::SIGTERM {
            settings.shutdown_delay()
        } else {
            Default::default()
        };
        tracing::info!(?delay, "stopping");
        tokio::select! {
            () = node.stop(delay) => {}
            () = time::sleep(settings.shutdown.deadline) => tracing::warn!("shutdown.deadline has passed; cutting off the calls that are left"),
            _ = stops.next() => {}
        }
        Ok(())
    }
}

/// Shells often allow 1,024 open files. Callers get half of what the system grants, backends the rest.
fn fit_open_files(mut limits: Limits) -> Limits {
    let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) else { return limits };
    let allowed = if setrlimit(Resource::RLIMIT_NOFILE, hard, hard).is_ok() { hard } else { soft };
    let half = u32::try_from(allowed / 2).ok().and_then(std::num::NonZeroU32::new);
    limits.connections = limits.connections.min(half.unwrap_or(limits.connections));
    limits
}
