//! This process's reports to the monitor.

use std::{net::SocketAddr, time::SystemTime};

use clap::ValueEnum;
use tokio::{sync::watch, task::JoinHandle};
use tokio_util::sync::CancellationToken;
use weft_admin::{Recipient, Reporter};
use weft_gateway::Gateway;
use weft_proto::admin::Node;
use weft_server::Health;

use super::{Role, Up};

pub(super) struct Reporting {
    stop: CancellationToken,
    task: JoinHandle<()>,
}

impl Reporting {
    pub(super) fn start(
        node: Node,
        health: &Health,
        settings_problem: watch::Receiver<String>,
        gateway: Option<&Gateway>,
        recipient: Recipient,
    ) -> Self {
        tracing::info!(version = node.version, roles = node.roles.join(","), "started");
        let gateway = gateway.map(|gateway| Box::new(gateway.reports()) as _);
        let (reporter, stop) = (
            Reporter { node, health: health.clone(), settings_problem, gateway, recipient },
            CancellationToken::new(),
        );
        Self { task: tokio::spawn(reporter.run(stop.clone())), stop }
    }

    /// Says that the process has stopped, so that nobody takes it for lost.
    pub(super) async fn finish(self) {
        self.stop.cancel();
        let _ = self.task.await;
    }
}

pub(super) fn describe(up: &Up, zone: &str, admin: SocketAddr) -> Node {
    let roles =
        Role::value_variants().iter().filter(|role| up.runs(**role)).filter_map(Role::to_possible_value);
    Node {
        name: format!("{}:{}", nix::unistd::gethostname().unwrap_or_default().display(), admin.port()),
        roles: roles.map(|role| role.get_name().to_owned()).collect(),
        version: env!("CARGO_PKG_VERSION").to_owned(),
        zone: zone.to_owned(),
        start_time: Some(SystemTime::now().into()),
        ..Node::default()
    }
}
