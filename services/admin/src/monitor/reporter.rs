//! Sends one process's reports.

use std::time::Duration;

use tokio::time::{self, Instant};
use tokio_util::sync::CancellationToken;
use weft_client::Control;
use weft_proto::{
    Error, ErrorKind,
    admin::{monitor_service_client::MonitorServiceClient, *},
};
use weft_server::{Health, telemetry::events};

use super::Monitor;

const REPLY_TIME: Duration = Duration::from_secs(5);
/// The last report must not hold up the exit.
const LAST_REPLY_TIME: Duration = Duration::from_millis(500);
/// Half the time that reports are kept for, so that a replica that starts finds the routes.
const ROUTES_EVERY: Duration = Duration::from_secs(300);

/// Where reports go.
pub enum Recipient {
    /// The monitor of a process that has the database.
    Here(Monitor),
    /// The admin role of a mesh.
    Mesh(Control),
}

/// The reports of one process.
pub struct Reporter {
    /// The process.
    pub node: Node,
    /// Says whether it is ready.
    pub health: Health,
    /// Its gateway's part of a report. The argument asks for the routes.
    pub gateway: Option<Box<dyn FnMut(bool) -> Report + Send + Sync>>,
    /// Where they go.
    pub recipient: Recipient,
}

impl Reporter {
    /// Reports until `stop`, and then once more. Counts that cannot be delivered are lost, and events wait.
    pub async fn run(mut self, stop: CancellationToken) {
        let (mut unsent, mut routes_due) = (Vec::new(), Instant::now());
        loop {
            let is_last = stop.is_cancelled();
            let state = match self.health.is_ready() {
                _ if is_last => NodeState::Stopped,
                true => NodeState::Ready,
                false => NodeState::NotReady,
            };
            if unsent.is_empty() {
                unsent = events::take();
            }
            let report = Report {
                node: Some(Node { state: state.into(), ..self.node.clone() }),
                events: unsent.clone(),
                ..self
                    .gateway
                    .as_mut()
                    .map(|gateway| gateway(Instant::now() >= routes_due))
                    .unwrap_or_default()
            };
            if is_last {
                return drop(time::timeout(LAST_REPLY_TIME, self.send(report)).await);
            }
            if report.routes.is_some() {
                routes_due = Instant::now() + ROUTES_EVERY;
            }
            let Some(reply) = stop.run_until_cancelled(time::timeout(REPLY_TIME, self.send(report))).await
            else {
                continue;
            };
            let reply =
                reply.unwrap_or_else(|_| Err(ErrorKind::TimedOut.because("the mesh does not answer")));
            let reply = reply
                .inspect(|_| unsent.clear())
                .inspect_err(|cause| tracing::debug!(%cause, "cannot report"));
            if reply.as_ref().map_or(true, |reply| reply.wants_routes) {
                routes_due = Instant::now();
            }
            let wait = reply.ok().and_then(|reply| reply.wait?.try_into().ok()).unwrap_or(REPORT_INTERVAL);
            stop.run_until_cancelled(time::sleep(wait.min(2 * REPORT_INTERVAL))).await;
        }
    }

    async fn send(&self, report: Report) -> Result<ReportResponse, Error> {
        match &self.recipient {
            Recipient::Here(monitor) => monitor.take(report).await,
            Recipient::Mesh(control) => {
                let reply = MonitorServiceClient::new(control.clone())
                    .report(ReportRequest { report: Some(report) })
                    .await;
                reply.map(tonic::Response::into_inner).map_err(|status| Error::from(&status))
            }
        }
    }
}
