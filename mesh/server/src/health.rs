//! Whether the process should get traffic, over gRPC and HTTP alike.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use tokio::sync::Mutex;
use tonic_health::{ServingStatus, server::HealthReporter};

/// Serves for as long as the process runs, for Kubernetes' liveness probe.
const LIVENESS: &str = "liveness";

/// The process's readiness. Clones share it.
#[derive(Clone)]
pub struct Health {
    pub(crate) reporter: HealthReporter,
    is_ready: Arc<AtomicBool>,
    roles: Arc<Mutex<Roles>>,
}

/// A stale replica stays ready, since it may be all there is. Its services say that callers who have
/// a choice should go elsewhere.
#[derive(Default)]
struct Roles {
    services: Vec<&'static str>,
    is_stale: bool,
}

impl Health {
    /// Starts as not ready, where tonic-health alone would start as serving.
    pub async fn starting() -> Self {
        let health =
            Self { reporter: HealthReporter::new(), is_ready: Arc::default(), roles: Arc::default() };
        health.reporter.set_service_status(LIVENESS, ServingStatus::Serving).await;
        health.set_ready(false).await;
        health
    }

    /// Changes what the health service and `/readyz` say.
    pub async fn set_ready(&self, is_ready: bool) {
        self.is_ready.store(is_ready, Relaxed);
        self.report("", is_ready).await;
        self.update(|_| {}).await;
    }

    /// Has it report on these gRPC services by name too.
    pub async fn set_services(&self, services: &[&'static str]) {
        self.update(|roles| roles.services = services.to_vec()).await;
    }

    /// Says whether those services have lost touch with the database.
    pub async fn set_stale(&self, is_stale: bool) {
        self.update(|roles| roles.is_stale = is_stale).await;
    }

    /// Whether the process should get traffic.
    pub fn is_ready(&self) -> bool {
        self.is_ready.load(Relaxed)
    }

    async fn update(&self, change: impl FnOnce(&mut Roles)) {
        let mut roles = self.roles.lock().await;
        change(&mut roles);
        for service in &roles.services {
            self.report(service, self.is_ready() && !roles.is_stale).await;
        }
    }

    async fn report(&self, service: &str, is_serving: bool) {
        let status = if is_serving { ServingStatus::Serving } else { ServingStatus::NotServing };
        self.reporter.set_service_status(service, status).await;
    }
}
