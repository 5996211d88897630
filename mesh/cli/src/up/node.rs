//! The running roles of one process.

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::{Arc, OnceLock},
    time::Duration,
};

use prometheus_client::registry::Registry;
use tokio::{net::TcpListener, task::JoinSet, time};
use tokio_util::sync::CancellationToken;
use weft_client::{Mesh, Registration};
use weft_gateway::{Gateway, Surroundings};
use weft_proto::admin::TokenKind;
use weft_server::{
    DrainTrigger, DrainWatcher, Health, Workers,
    control::{Door, Port, Services},
    drain,
    listener::{Listener, Proxies, Serving},
};
use weft_wire::AddressGuard;

use super::{Up, control::Control, ports::Ports};
use crate::{commands::Remote, demo, settings::Settings};

/// How long the gateway keeps callers waiting at its start, rather than refuse them for want of routes.
const WARM_UP: Duration = Duration::from_secs(3);

pub(super) struct Node {
    pub(super) addresses: Ports<SocketAddr>,
    health: Health,
    /// The gateway drains first, since its last calls still need the registry.
    gateway_drain: DrainTrigger,
    control_drain: DrainTrigger,
    stop_demo: CancellationToken,
    demo: JoinSet<Result<(), weft_client::Error>>,
    readiness: JoinSet<()>,
    _listeners: JoinSet<Workers>,
    _gateway: Option<Arc<Gateway>>,
    _control: Control,
}

impl Node {
    pub(super) async fn start(up: &Up, settings: &Settings, remote: &Remote) -> anyhow::Result<Self> {
        let ports = Ports::bind(up, settings)?;
        let addresses = ports.addresses();
        let guard = AddressGuard::new(
            [addresses.gateway, addresses.mesh, Some(addresses.admin)].into_iter().flatten(),
        );
        let (health, mut metrics, published) =
            (Health::starting().await, Registry::with_prefix("weft"), Arc::new(OnceLock::new()));
        let control = Control::start(up, settings, guard.clone(), &mut metrics).await?;
        let mesh_for = |name, kind| control.in_process(name, kind).map_or_else(|| remote.connect(), Ok);

        let (control_drain, draining) = drain();
        let mut listeners = JoinSet::new();
        let mut serve = |name: &str, listener, services: Services, door| {
            let metrics = metrics.sub_registry_with_prefix(name);
            let services = services.health(&health).reflection()?;
            listeners.spawn(control_port(listener, services, door, settings, &draining, metrics));
            anyhow::Ok(())
        };
        let admin_door = control.door("admin", settings.listen.admin, settings)?;
        if let Some(listener) = ports.mesh {
            serve(
                "mesh",
                listener,
                control.services.clone(),
                control.door("mesh", settings.listen.mesh, settings)?,
            )?;
        }
        serve("admin", ports.admin, control.admin_services.clone().metrics(published.clone()), admin_door)?;

        let (stop_demo, mut demo) = (CancellationToken::new(), JoinSet::new());
        for version in ["v1", "v2"].into_iter().filter(|_| up.demo) {
            demo.spawn(
                demo_instance(mesh_for("demo", TokenKind::Service)?, version, stop_demo.clone()).await?,
            );
        }

        let (gateway_drain, drain) = drain();
        let mut gateway = None;
        if let Some(listener) = ports.gateway {
            let around = Surroundings {
                mesh: mesh_for("gateway", TokenKind::Gateway)?,
                guard,
                zone: settings.zone.clone(),
                is_on_loopback: settings.listen.gateway.is_loopback(),
                health: health.clone(),
                drain: drain.clone(),
            };
            let metrics = metrics.sub_registry_with_prefix("gateway");
            let (started, pipeline) = Gateway::start(&settings.gateway, around, metrics);
            let _ = time::timeout(WARM_UP, warm_up(&started, up.demo)).await;
            let workers = Workers::spawn(settings.gateway.workers())?;
            let serving = Serving {
                workers,
                limits: settings.limits.clone(),
                proxies: settings.gateway.proxies(),
                drain,
            };
            listeners.spawn(listener.serve(pipeline, serving, metrics));
            gateway = Some(Arc::new(started));
        }
        let _ = published.set(metrics);

        let mut readiness = JoinSet::new();
        match gateway.clone().filter(|gateway| !gateway.is_complete()) {
            Some(gateway) => {
                let health = health.clone();
                readiness.spawn(async move {
                    gateway.complete().await;
                    health.set_ready(true).await;
                });
            }
            None => health.set_ready(true).await,
        }
        Ok(Self {
            addresses,
            health,
            gateway_drain,
            control_drain,
            stop_demo,
            demo,
            readiness,
            _listeners: listeners,
            _gateway: gateway,
            _control: control,
        })
    }

    /// Fails readiness, serves on for `delay`, and drains.
    pub(super) async fn stop(mut self, delay: Duration) {
        self.readiness.shutdown().await;
        self.health.set_ready(false).await;
        time::sleep(delay).await;
        self.gateway_drain.drain().await;
        self.stop_demo.cancel();
        self.demo.join_all().await;
        self.control_drain.drain().await;
    }
}

fn control_port(
    listener: Listener,
    services: Services,
    door: Door,
    settings: &Settings,
    drain: &DrainWatcher,
    metrics: &mut Registry,
) -> impl Future<Output = Workers> + use<> {
    let serving = Serving {
        workers: Workers::current(),
        limits: settings.limits.clone(),
        proxies: Proxies::default(),
        drain: drain.clone(),
    };
    listener.serve(Port::new(services, door, drain, metrics), serving, metrics)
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
