//! Whether the process should get traffic, over gRPC and HTTP alike.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use tonic_health::{ServingStatus, server::HealthReporter};

/// The process's readiness. Clones share it.
#[derive(Clone)]
pub struct Health {
    pub(crate) reporter: HealthReporter,
    is_ready: Arc<AtomicBool>,
}

impl Health {
    /// Starts as not ready, where tonic-health alone would start as serving.
    pub async fn starting() -> Self {
        let health = Self { reporter: HealthReporter::new(), is_ready: Arc::default() };
        health.set_ready(false).await;
        health
    }

    /// Changes what the health service and `/readyz` say.
    pub async fn set_ready(&self, is_ready: bool) {
        self.is_ready.store(is_ready, Relaxed);
        let status = if is_ready { ServingStatus::Serving } else { ServingStatus::NotServing };
        self.reporter.set_service_status("", status).await;
    }

    /// Whether the process should get traffic.
    pub fn is_ready(&self) -> bool {
        self.is_ready.load(Relaxed)
    }
}
