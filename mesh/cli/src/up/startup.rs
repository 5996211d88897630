//! The steps that put a process's ports into service.

use std::{
    pin::pin,
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures_util::{FutureExt, future};
use prometheus_client::registry::Registry;
use tokio::{task::JoinSet, time};
use weft_client::Mesh;
use weft_gateway::{AccessLog, Gateway, Pipeline, Stage, Surroundings};
use weft_proto::admin::TokenKind;
use weft_server::{
    DrainTrigger, DrainWatcher, Health, Limits, Workers,
    control::{Port, Services},
    drain,
    listener::{Listener, Proxies, Serving},
};

use super::{Role, Wiring, control::Control, routes::Routes};
use crate::demo;

/// How long the gateway keeps callers waiting at its start, rather than refuse them for want of routes.
const WARM_UP: Duration = Duration::from_secs(3);

/// A process whose stateful roles run, and what its further steps add to.
pub(super) struct Startup<'a> {
    pub(super) wiring: &'a Wiring<'a>,
    pub(super) control: &'a Control,
    pub(super) health: &'a Health,
    pub(super) limits: Limits,
    pub(super) metrics: &'a mut Registry,
    pub(super) listeners: &'a mut JoinSet<Workers>,
    pub(super) chores: &'a mut JoinSet<()>,
}

/// A gateway that follows the mesh, and takes no calls yet.
pub(super) struct ClosedGateway {
    pub(super) gateway: Arc<Gateway>,
    pipeline: Pipeline,
    listener: Listener,
    drain: DrainWatcher,
}

impl Startup<'_> {
    /// The role that is needed, in this process if it runs here.
    pub(super) fn mesh(&self, needed: Role, name: &str, kind: TokenKind) -> anyhow::Result<Mesh> {
        self.control.in_process(needed, name, kind).map_or_else(|| self.wiring.remote.connect(), Ok)
    }

    pub(super) fn start_gateway(
        &mut self,
        listener: Listener,
        stages: Vec<Arc<dyn Stage>>,
        drain: DrainWatcher,
    ) -> anyhow::Result<ClosedGateway> {
        let Wiring { settings, tls, guard, .. } = *self.wiring;
        let mesh = self.mesh(Role::Discovery, "gateway", TokenKind::Gateway)?;
        let users = self.mesh(Role::User, "gateway", TokenKind::Gateway)?.control();
        let metrics = self.metrics.sub_registry_with_prefix("gateway");
        let around = Surroundings {
            mesh,
            users,
            guard: guard.clone(),
            tls: tls.clone(),
            zone: settings.zone.clone(),
            is_on_loopback: settings.listen.gateway.is_loopback(),
            health: self.health.clone(),
            drain: drain.clone(),
            redis: settings.redis_link(tls)?,
            access_log: AccessLog::open(&settings.gateway, metrics).map_err(anyhow::Error::msg)?,
            stages,
        };
        let (gateway, pipeline) = Gateway::start(&settings.gateway, around, metrics);
        Ok(ClosedGateway { gateway: Arc::new(gateway), pipeline, listener, drain })
    }

    /// Serves the mesh and admin ports, until the trigger drains them.
    pub(super) async fn open_control(
        &mut self,
        mesh: Option<Listener>,
        admin: Listener,
        gateway: Option<&Gateway>,
        published: Arc<OnceLock<Registry>>,
    ) -> anyhow::Result<DrainTrigger> {
        let (Wiring { up, settings, remote, .. }, control) = (*self.wiring, self.control);
        let with_gateway = |services: Services| match gateway {
            Some(gateway) => gateway.serve(services),
            None => services,
        };
        let of_mesh = with_gateway(control.services.clone());
        let of_admin = with_gateway(control.with_console(up, remote)?.metrics(published));
        self.health.set_services(of_mesh.names()).await;

        let (trigger, draining) = drain();
        let mesh = mesh.map(|listener| ("mesh", listener, settings.listen.mesh, of_mesh));
        let admin = ("admin", admin, settings.listen.admin, of_admin);
        for (name, listener, address, services) in mesh.into_iter().chain([admin]) {
            let services = services.health(self.health).reflection();
            let metrics = self.metrics.sub_registry_with_prefix(name);
            let port = Port::new(services, control.door(name, address, settings)?, &draining, metrics);
            let serving = Serving {
                workers: Workers::current(),
                limits: self.limits.clone(),
                proxies: Proxies::default(),
                drain: draining.clone(),
            };
            self.listeners.spawn(listener.serve(port, serving, metrics));
        }
        Ok(trigger)
    }

    /// Serves the gateway's port, from when it has its written routes.
    pub(super) async fn open_gateway(&mut self, closed: ClosedGateway) -> anyhow::Result<Arc<Routes>> {
        let ClosedGateway { gateway, pipeline, listener, drain } = closed;
        let Wiring { up, settings, .. } = *self.wiring;
        let routes = Arc::new(Routes::new(gateway.clone(), &settings.gateway));
        if let Some(profiles) = settings.gateway.config_profiles() {
            let mesh = self.mesh(Role::Config, "gateway", TokenKind::Gateway)?;
            self.chores.spawn(routes.clone().follow(&mesh, profiles, &settings.data));
        }
        let _ = time::timeout(WARM_UP, routes.complete().then(|()| warm_up(&gateway, up.demo))).await;

        let (has_routes, stopping) = (routes.complete(), drain.started());
        let serving = Serving {
            workers: Workers::spawn(settings.gateway.workers())?,
            limits: self.limits.clone(),
            proxies: settings.gateway.proxies(),
            drain,
        };
        let serving = listener.serve(pipeline, serving, self.metrics.sub_registry_with_prefix("gateway"));
        self.listeners.spawn(async move {
            future::select(pin!(has_routes), pin!(stopping)).await;
            serving.await
        });
        Ok(routes)
    }
}

/// The command that the banner suggests must work at once.
async fn warm_up(gateway: &Gateway, has_demo: bool) {
    gateway.complete().await;
    while has_demo && !gateway.has_learned(demo::GRPC_SERVICE) {
        time::sleep(Duration::from_millis(5)).await;
    }
}
