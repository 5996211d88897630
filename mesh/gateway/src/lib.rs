//! Weft's gateway. `pipeline.rs` has the way of a call, and `planner` keeps its routes current.

mod auth;
mod fallback;
mod filters;
mod fixed_reply;
mod forwarded;
#[cfg(test)]
mod fuzz;
mod inspect;
mod observe;
mod paced;
mod pipeline;
mod planner;
mod quota;
mod reflection;
mod routing;
pub mod settings;
mod stage;
mod user_relay;
mod web;

use std::sync::Arc;

use arc_swap::ArcSwap;
use prometheus_client::registry::Registry;
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::task::AbortOnDropHandle;
use weft_client::{Control, Mesh, transport::Transport};
use weft_proto::admin::{Report, gateway_service_server::GatewayServiceServer};
use weft_server::{
    DrainWatcher, Health,
    control::{Door, Port, Services},
};
use weft_store::RedisLink;
use weft_tls::Connector;
use weft_wire::AddressGuard;

use crate::{
    auth::Verifiers,
    inspect::Inspector,
    observe::{Metrics, Reporter},
    planner::{Learners, Planner, Reload, Tools},
    quota::Limiter,
    routing::Table,
    settings::GatewaySettings,
};
pub use crate::{
    observe::AccessLog,
    pipeline::Pipeline,
    stage::{Identity, Next, Stage},
};

/// What a gateway needs from the process around it.
pub struct Surroundings {
    /// The control plane.
    pub mesh: Mesh,
    /// The user service.
    pub users: Control,
    /// The addresses that it must not call.
    pub guard: AddressGuard,
    /// What it calls backends over TLS with.
    pub tls: Connector,
    /// The zone whose instances it prefers.
    pub zone: String,
    /// Whether only this machine can reach it.
    pub is_on_loopback: bool,
    /// What its health service reports.
    pub health: Health,
    /// Ends the streams of its own services.
    pub drain: DrainWatcher,
    /// Where it shares the counts of quotas with other gateways.
    pub redis: Option<RedisLink>,
    /// Where it logs each call.
    pub access_log: Option<AccessLog>,
    /// The program's own steps.
    pub stages: Vec<Arc<dyn Stage>>,
}

/// A running gateway. Dropping it freezes the routes of its [`Pipeline`].
pub struct Gateway {
    table: Arc<ArcSwap<Table>>,
    metrics: Arc<Metrics>,
    is_complete: watch::Receiver<bool>,
    reloads: mpsc::Sender<Reload>,
    _planner: AbortOnDropHandle<()>,
}

impl Gateway {
    /// Starts to follow the mesh. The pipeline is the handler for a listener with `settings.workers()`.
    pub fn start(
        settings: &GatewaySettings,
        around: Surroundings,
        registry: &mut Registry,
    ) -> (Self, Pipeline) {
        let limiter = Limiter::new(around.redis);
        let calls = Transport::new(settings.workers(), around.guard.clone(), around.tls.clone(), around.zone);
        let calls = Arc::new(calls.metered());
        let metrics = Metrics::new(settings.workers(), limiter.clone(), calls.clone(), registry);
        let ((learners, lessons), unrouted) =
            (Learners::new(around.guard, around.tls), metrics.route("(none)"));
        let Surroundings { mesh, users, is_on_loopback, .. } = around;
        let verifiers = Verifiers::new(users.clone());
        let tools = Tools {
            settings: settings.clone(),
            mesh,
            users,
            verifiers,
            calls,
            learners,
            metrics: metrics.clone(),
            limiter,
            is_on_loopback,
        };
        let (planner, is_complete) = Planner::new(tools, lessons);
        let table = planner.table();
        let own = reflection::serve(Services::default().health(&around.health), table.clone());
        let pipeline = Pipeline {
            table: table.clone(),
            own: Port::new(own, Door::Public, &around.drain, registry),
            unrouted,
            access_log: around.access_log,
            trusted_proxies: settings.trusted_proxies.clone(),
            is_on_loopback,
            stages: Some(around.stages).filter(|stages| !stages.is_empty()).map(Arc::new),
        };
        let (reloads, reloaded) = mpsc::channel(1);
        (
            Self {
                table,
                metrics,
                is_complete,
                reloads,
                _planner: AbortOnDropHandle::new(tokio::spawn(planner.run(reloaded))),
            },
            pipeline,
        )
    }

    /// Takes over the routes, the defaults and the services that are never routed. No call fails for it.
    pub async fn reload(&self, settings: GatewaySettings) {
        let (done, applied) = oneshot::channel();
        let _ = self.reloads.send((settings, done)).await;
        let _ = applied.await;
    }

    /// Adds `GatewayService` to a port's services.
    pub fn serve(&self, services: Services) -> Services {
        services.grpc(GatewayServiceServer::new(Inspector(self.table.clone())), inspect::RULES)
    }

    /// Gives a function that says what the gateway has seen since it was last called. Its argument asks for the routes.
    pub fn reports(&self) -> impl FnMut(bool) -> Report + Send + Sync + use<> {
        let mut reporter = Reporter::new(self.metrics.clone(), self.table.clone());
        move |wants_routes| reporter.report(wants_routes)
    }

    /// Waits until it knows the registry and has asked the backends there for their services.
    pub async fn complete(&self) {
        let _ = self.is_complete.clone().wait_for(|is_complete| *is_complete).await;
    }

    /// Whether it has learned a route to this gRPC service.
    pub fn has_learned(&self, grpc_service: &str) -> bool {
        self.table.load().learned.get(grpc_service).is_some_and(|learned| learned.is_live)
    }
}
