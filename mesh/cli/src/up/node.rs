//! The running roles of one process.

use std::{
    net::{Ipv4Addr, SocketAddr},
    pin::pin,
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures_util::{FutureExt, future};
use prometheus_client::registry::Registry;
use tokio::{net::TcpListener, task::JoinSet, time};
use tokio_util::sync::CancellationToken;
use weft_admin::Recipient;
use weft_client::{Mesh, Registration};
use weft_gateway::{AccessLog, Gateway, Stage, Surroundings};
use weft_proto::admin::TokenKind;
use weft_queue::DelayQueue;
use weft_server::{
    DrainTrigger, Health, Workers,
    control::Port,
    drain,
    listener::{Proxies, Serving},
    telemetry,
};
use weft_wire::AddressGuard;

use super::{
    Role, Up,
    certificates::Certificates,
    control::Control,
    fit_open_files,
    ports::Ports,
    readiness,
    reload::Reloader,
    reporting::{self, Reporting},
    routes::Routes,
};
use crate::{commands::Remote, demo, settings::Settings};

/// How long the gateway keeps callers waiting at its start, rather than refuse them for want of routes.
const WARM_UP: Duration = Duration::from_secs(3);

pub(super) struct Node {
    pub(super) addresses: Ports<SocketAddr>,
    pub(super) certificates: Certificates,
    health: Health,
    /// The gateway drains first, since its last calls still need the registry.
    gateway_drain: DrainTrigger,
    control_drain: DrainTrigger,
    stop_demo: CancellationToken,
    demo: JoinSet<Result<(), weft_client::Error>>,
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
        let (limits, ports) =
            (fit_open_files(settings.limits.clone()), Ports::bind(up, settings, &certificates)?);
        let addresses = ports.addresses();
        let guard = AddressGuard::new(
            [addresses.gateway, addresses.mesh, Some(addresses.admin)].into_iter().flatten(),
        );
        let (health, mut metrics, published) =
            (Health::starting().await, Registry::with_prefix("weft"), Arc::new(OnceLock::new()));
        let control = Control::start(up, settings, remote, guard.clone(), tls, &mut metrics).await?;
        let mesh_for =
            |role, name, kind| control.in_process(role, name, kind).map_or_else(|| remote.connect(), Ok);

        let (gateway_drain, drain_of_gateway) = drain();
        let mut started = None;
        if let Some(listener) = ports.gateway {
            let around = Surroundings {
                mesh: mesh_for(Role::Discovery, "gateway", TokenKind::Gateway)?,
                users: mesh_for(Role::User, "gateway", TokenKind::Gateway)?.control(),
                guard,
                tls: tls.clone(),
                zone: settings.zone.clone(),
                is_on_loopback: settings.listen.gateway.is_loopback(),
                health: health.clone(),
                drain: drain_of_gateway.clone(),
                redis: settings.redis_link(tls)?,
                access_log: AccessLog::open(&settings.gateway, metrics.sub_registry_with_prefix("gateway"))
                    .map_err(anyhow::Error::msg)?,
                stages,
            };
            let (gateway, pipeline) =
                Gateway::start(&settings.gateway, around, metrics.sub_registry_with_prefix("gateway"));
            started = Some((Arc::new(gateway), pipeline, listener));
        }
        let gateway = started.as_ref().map(|(gateway, ..)| gateway.clone());

        let with_gateway =
            |services| gateway.iter().fold(services, |services, gateway| gateway.serve(services));
        health.set_services(with_gateway(control.services.clone()).names()).await;

        let (control_drain, draining) = drain();
        let mut listeners = JoinSet::new();
        let admin = (
            "admin",
            ports.admin,
            settings.listen.admin,
            control.with_console(up, remote)?.metrics(published.clone()),
        );
        let mesh =
            ports.mesh.map(|listener| ("mesh", listener, settings.listen.mesh, control.services.clone()));
        for (name, listener, address, services) in mesh.into_iter().chain([admin]) {
            let services = with_gateway(services).health(&health).reflection();
            let metrics = metrics.sub_registry_with_prefix(name);
            let port = Port::new(services, control.door(name, address, settings)?, &draining, metrics);
            let serving = Serving {
                workers: Workers::current(),
                limits: limits.clone(),
                proxies: Proxies::default(),
                drain: draining.clone(),
            };
            listeners.spawn(listener.serve(port, serving, metrics));
        }

        let (stop_demo, mut demo) = (CancellationToken::new(), JoinSet::new());
        for version in ["v1", "v2"].into_iter().filter(|_| up.demo) {
            demo.spawn(
                demo_instance(
                    mesh_for(Role::Discovery, "demo", TokenKind::Service)?,
                    version,
                    stop_demo.clone(),
                )
                .await?,
            );
        }

        let (mut chores, mut routes) = (JoinSet::new(), None);
        if let Some((gateway, pipeline, listener)) = started {
            let routes = routes.insert(Arc::new(Routes::new(gateway.clone(), &settings.gateway)));
            if let Some(profiles) = settings.gateway.config_profiles() {
                let mesh = mesh_for(Role::Config, "gateway", TokenKind::Gateway)?;
                chores.spawn(routes.clone().follow(&mesh, profiles, &settings.data));
            }
            let _ = time::timeout(WARM_UP, routes.complete().then(|()| warm_up(&gateway, up.demo))).await;
            let (has_routes, stopping) = (routes.complete(), drain_of_gateway.started());
            let workers = Workers::spawn(settings.gateway.workers())?;
            let serving =
                Serving { workers, limits, proxies: settings.gateway.proxies(), drain: drain_of_gateway };
            let serving = listener.serve(pipeline, serving, metrics.sub_registry_with_prefix("gateway"));
            listeners.spawn(async move {
                future::select(pin!(has_routes), pin!(stopping)).await;
                serving.await
            });
        }
        metrics.register_collector(Box::new(certificates.clone()));
        if up.runs_control() && settings.database.0.is_some() {
            chores.spawn(readiness::report_staleness(health.clone(), control.staleness(), &mut metrics));
        }
        reloader.register(&mut metrics);
        telemetry::register(&mut metrics);
        let _ = published.set(metrics);

        chores.spawn(reloader.run(settings.clone(), routes.clone(), control.discovery.clone()));
        let (config, gateway_and_routes) = (control.config.clone(), gateway.clone().zip(routes));
        let complete = async move {
            if let Some(config) = config {
                config.complete().await;
            }
            if let Some((gateway, routes)) = gateway_and_routes {
                routes.complete().await;
                gateway.complete().await;
            }
        };
        readiness::when_complete(&health, complete.boxed(), &mut chores).await;
        let recipient = match control.monitor.clone() {
            Some(monitor) => Recipient::Here(monitor),
            None => Recipient::Mesh(remote.connect()?.control()),
        };
        let node = reporting::describe(up, &settings.zone, addresses.admin);
        Ok(Self {
            reporting: Reporting::start(node, &health, gateway.as_deref(), recipient),
            addresses,
            certificates,
            health,
            gateway_drain,
            control_drain,
            stop_demo,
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
        self.stop_demo.cancel();
        self.demo.join_all().await;
        self.control.queue.iter().for_each(DelayQueue::stop_delivering);
        self.control_drain.drain().await;
        self.reporting.finish().await;
    }
}

async fn demo_instance(
    mesh: Mesh,
    version: &str,
    stop: CancellationToken,
) -> anyhow::Result<impl Future<Output = Result<(), weft_client::Error>> + use<>> {
    let (listener, router) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?, demo::router(version)?);
    let registration = Registration::new(demo::SERVICE).version(version).expose();
    Ok(async move { mesh.serve(registration, router, listener, stop.cancelled_owned()).await })
}

/// The command that the banner suggests must work at once.
async fn warm_up(gateway: &Gateway, has_demo: bool) {
    gateway.complete().await;
    while has_demo && !gateway.has_learned(demo::GRPC_SERVICE) {
        time::sleep(Duration::from_millis(5)).await;
    }
}
