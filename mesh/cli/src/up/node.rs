//! The running roles of one process.

use std::{
    net::SocketAddr,
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures_util::FutureExt;
use prometheus_client::registry::Registry;
use tokio::{task::JoinSet, time};
use weft_admin::Recipient;
use weft_config::Config;
use weft_gateway::{Gateway, Stage};
use weft_proto::admin::TokenKind;
use weft_queue::DelayQueue;
use weft_server::{DrainTrigger, Health, Workers, drain, telemetry};
use weft_wire::AddressGuard;

use super::{
    Role, Up, Wiring,
    certificates::Certificates,
    control::Control,
    demo::Demo,
    fit_open_files,
    ports::Ports,
    readiness,
    reload::Reloader,
    reporting::{self, Reporting},
    routes::Routes,
    startup::Startup,
};
use crate::{commands::Remote, settings::Settings};

pub(super) struct Node {
    pub(super) addresses: Ports<SocketAddr>,
    pub(super) certificates: Certificates,
    health: Health,
    /// The gateway drains first, since its last calls still need the registry.
    gateway_drain: DrainTrigger,
    control_drain: DrainTrigger,
    demo: Demo,
    chores: JoinSet<()>,
    reporting: Reporting,
    _listeners: JoinSet<Workers>,
    _gateway: Option<Arc<Gateway>>,
    control: Control,
}

impl Node {
    pub(super) async fn start(
        up: &Up,
        settings: &Settings,
        remote: &Remote,
        stages: Vec<Arc<dyn Stage>>,
        reloader: Reloader,
    ) -> anyhow::Result<Self> {
        let certificates = Certificates::load(up, settings)?;
        let (tls, remote) = (&certificates.client, &remote.with_tls(&certificates.client));
        let limits = fit_open_files(settings.limits.clone());
        let ports = Ports::bind(up, settings, &certificates)?;
        let addresses = ports.addresses();
        let guard = &AddressGuard::new(
            [addresses.gateway, addresses.mesh, Some(addresses.admin)].into_iter().flatten(),
        );
        let wiring = &Wiring { up, settings, remote, tls, guard };
        let health = Health::starting().await;
        let (mut metrics, published) = (Registry::with_prefix("weft"), Arc::new(OnceLock::new()));
        let control = Control::start(wiring, &mut metrics).await?;

        let (mut listeners, mut chores) = (JoinSet::new(), JoinSet::new());
        let mut startup = Startup {
            wiring,
            control: &control,
            health: &health,
            limits,
            metrics: &mut metrics,
            listeners: &mut listeners,
            chores: &mut chores,
        };
        let (gateway_drain, draining) = drain();
        let closed = ports.gateway.map(|port| startup.start_gateway(port, stages, draining)).transpose()?;
        let gateway = closed.as_ref().map(|closed| closed.gateway.clone());
        let control_drain =
            startup.open_control(ports.mesh, ports.admin, gateway.as_deref(), published.clone()).await?;
        let demo = match up.demo {
            true => Demo::start(startup.mesh(Role::Discovery, "demo", TokenKind::Service)?).await?,
            false => Demo::default(),
        };
        let routes = match closed {
            Some(closed) => Some(startup.open_gateway(closed).await?),
            None => None,
        };

        metrics.register_collector(Box::new(certificates.clone()));
        if up.runs_control() && settings.database.0.is_some() {
            chores.spawn(readiness::report_staleness(health.clone(), control.staleness(), &mut metrics));
        }
        reloader.register(&mut metrics);
        telemetry::register(&mut metrics);
        let _ = published.set(metrics);

        let settings_problem = reloader.problem();
        chores.spawn(reloader.run(settings.clone(), routes.clone(), control.discovery.clone()));
        let complete = complete(control.config.clone(), gateway.clone().zip(routes));
        readiness::when_complete(&health, complete.boxed(), &mut chores).await;
        let recipient = match control.monitor.clone() {
            Some(monitor) => Recipient::Here(monitor),
            None => Recipient::Mesh(remote.connect()?.control()),
        };
        let node = reporting::describe(up, &settings.zone, addresses.admin);
        Ok(Self {
            reporting: Reporting::start(node, &health, settings_problem, gateway.as_deref(), recipient),
            addresses,
            certificates,
            health,
            gateway_drain,
            control_drain,
            demo,
            chores,
            _listeners: listeners,
            _gateway: gateway,
            control,
        })
    }

    /// Fails readiness, serves on for `delay`, and drains.
    pub(super) async fn stop(mut self, delay: Duration) {
        self.chores.shutdown().await;
        self.health.set_ready(false).await;
        time::sleep(delay).await;
        self.gateway_drain.drain().await;
        self.demo.stop().await;
        self.control.queue.iter().for_each(DelayQueue::stop_delivering);
        self.control_drain.drain().await;
        self.reporting.finish().await;
    }
}

/// Waits until the roles know all that they serve from.
async fn complete(config: Option<Arc<Config>>, gateway: Option<(Arc<Gateway>, Arc<Routes>)>) {
    if let Some(config) = config {
        config.complete().await;
    }
    if let Some((gateway, routes)) = gateway {
        routes.complete().await;
        gateway.complete().await;
    }
}
