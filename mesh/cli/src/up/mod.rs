//! `weft up`: starts the roles, and stops them in order.

mod banner;
mod control;
mod node;
mod ports;

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use nix::sys::{
    resource::{Resource, getrlimit, setrlimit},
    signal::Signal,
};
use tokio::time;

use self::node::Node;
use crate::{commands::Remote, settings::Settings, signals::Signals};

const DEFAULT_SETTINGS: &str = "weft.yaml";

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
    Admin,
}

impl Up {
    fn runs(&self, role: Role) -> bool {
        self.only.is_empty() || self.only.contains(&role)
    }

    fn settings_file(&self) -> Option<&Path> {
        self.config
            .as_deref()
            .or(Some(Path::new(DEFAULT_SETTINGS)).filter(|path| path.symlink_metadata().is_ok()))
    }

    pub(crate) async fn run(self, remote: &Remote) -> anyhow::Result<()> {
        let mut settings = self.settings_file().map(Settings::load).transpose()?.unwrap_or_default();
        fit_open_files(&mut settings);
        let mut stops = Signals::stops()?;
        let node = tokio::select! {
            node = Node::start(&self, &settings, remote) => node?,
            _ = stops.next() => return Ok(()),
        };
        banner::print(&node, &settings, self.demo);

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
fn fit_open_files(settings: &mut Settings) {
    let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) else { return };
    let allowed = if setrlimit(Resource::RLIMIT_NOFILE, hard, hard).is_ok() { hard } else { soft };
    let half = u32::try_from(allowed / 2).ok().and_then(std::num::NonZeroU32::new);
    if let Some(half) = half.filter(|half| *half < settings.limits.connections) {
        tracing::debug!(connections = half, "the limit on open files lowers limits.connections");
        settings.limits.connections = half;
    }
}
