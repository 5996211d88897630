//! Weft's gateway. `pipeline.rs` has the way of a call, and `planner` keeps its routes current.

mod forwarded;
mod metrics;
mod pipeline;
mod planner;
mod reflection;
mod routing;
pub mod settings;

use std::sync::Arc;

use arc_swap::ArcSwap;
use prometheus_client::registry::Registry;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use weft_client::{Mesh, transport::Transport};
use weft_server::{
    DrainWatcher, Health,
    control::{Door, Port, Services},
};
use weft_wire::AddressGuard;

pub use crate::pipeline::Pipeline;
use crate::{metrics::Metrics, planner::Planner, routing::Table, settings::GatewaySettings};

/// What a gateway needs from the process around it.
pub struct Surroundings {
    /// The control plane.
    pub mesh: Mesh,
    /// The addresses that it must not call.
    pub guard: AddressGuard,
    /// The zone whose instances it prefers.
    pub zone: String,
    /// Whether only this machine can reach it.
    pub is_on_loopback: bool,
    /// What its health service reports.
    pub health: Health,
    /// Ends the streams of its own services.
    pub drain: DrainWatcher,
}

/// A running gateway. Dropping it freezes the routes of its [`Pipeline`].
pub struct Gateway {
    table: Arc<ArcSwap<Table>>,
    is_complete: watch::Receiver<bool>,
    _planner: AbortOnDropHandle<()>,
}

impl Gateway {
    /// Starts to follow the mesh. The pipeline is the handler for a listener with `settings.workers()`.
    pub fn start(
        settings: &GatewaySettings,
        around: Surroundings,
        registry: &mut Registry,
    ) -> (Self, Pipeline) {
        let metrics = Metrics::new(settings.workers(), registry);
        let calls = Transport::new(settings.workers(), around.guard.clone(), around.zone);
        let (planner, is_complete) =
            Planner::new(settings, around.mesh, calls, around.guard, metrics.clone(), around.is_on_loopback);
        let table = planner.table();
        let own = reflection::serve(Services::default().health(&around.health), table.clone());
        let own = Port::new(own, Door::Public, &around.drain, registry);
        let pipeline = Pipeline::new(table.clone(), own, &metrics, settings);
        (Self { table, is_complete, _planner: AbortOnDropHandle::new(tokio::spawn(planner.run())) }, pipeline)
    }

    /// Waits until it knows the registry and has asked the backends there for their services.
    pub async fn complete(&self) {
        let _ = self.is_complete.clone().wait_for(|is_complete| *is_complete).await;
    }

    /// Whether [`Gateway::complete`] would return at once.
    pub fn is_complete(&self) -> bool {
        *self.is_complete.borrow()
    }

    /// Whether it has learned a route to this gRPC service.
    pub fn has_learned(&self, grpc_service: &str) -> bool {
        self.table.load().learned.get(grpc_service).is_some_and(|learned| learned.is_live)
    }
}
