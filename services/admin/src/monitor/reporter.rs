//! Sends one process's reports.

use std::time::Duration;

use tokio::{
    sync::watch,
    time::{self, Instant},
};
use tokio_util::sync::CancellationToken;
use weft_client::Control;
use weft_proto::{
    Error, ErrorKind,
    admin::{monitor_service_client::MonitorServiceClient, *},
};
use weft_server::{Health, telemetry::events};

use super::Monitor;

const REPLY_TIME: Duration = Duration::from_secs(5);
/// The last reports must not hold up the exit.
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
    /// Why it does not run on its settings file as that is now, or empty.
    pub settings_problem: watch::Receiver<String>,
    /// Its gateway's part of a report. The argument asks for the routes.
    pub gateway: Option<Box<dyn FnMut(bool) -> Report + Send + Sync>>,
    /// Where they go.
    pub recipient: Recipient,
}

impl Reporter {
    /// Reports until `stop`, and then once more. Counts that cannot be delivered are lost, and events wait.
    pub async fn run(mut self, stop: CancellationToken) {
        let (mut unsent, mut routes_due) = (Vec::new(), Instant::now());
        while !stop.is_cancelled() {
            if unsent.is_empty() {
                unsent = events::take();
            }
            let state = if self.health.is_ready() { NodeState::Ready } else { NodeState::NotReady };
            let started = Instant::now();
            let report = self.report(state, unsent.clone(), started >= routes_due);
            if report.routes.is_some() {
                routes_due = started + ROUTES_EVERY;
            }
            let Some(reply) = stop.run_until_cancelled(time::timeout(REPLY_TIME, self.send(report))).await
            else {
                break;
            };
            let next = match reply
                .unwrap_or_else(|_| Err(ErrorKind::TimedOut.because("the mesh does not answer")))
            {
                Ok(ReportResponse { wait, wants_routes }) => {
                    unsent.clear();
                    if wants_routes {
                        routes_due = started;
                    }
                    let wait = wait.and_then(|wait| wait.try_into().ok()).unwrap_or(REPORT_INTERVAL);
                    Instant::now() + wait.min(2 * REPORT_INTERVAL)
                }
                Err(cause) => {
                    tracing::debug!(%cause, "cannot report");
                    routes_due = started;
                    // The monitor takes each report for one interval's calls, however long a failure took.
                    started + REPORT_INTERVAL
                }
            };
            stop.run_until_cancelled(time::sleep_until(next)).await;
        }
        if unsent.is_empty() {
            unsent = events::take();
        }
        let _ = time::timeout(LAST_REPLY_TIME, self.sign_off(unsent)).await;
    }

    /// Takes as many reports as the events that wait need.
    async fn sign_off(&mut self, mut unsent: Vec<Event>) -> Result<(), Error> {
        loop {
            let report = self.report(NodeState::Stopped, unsent, false);
            self.send(report).await?;
            unsent = events::take();
            if unsent.is_empty() {
                return Ok(());
            }
        }
    }

    fn report(&mut self, state: NodeState, events: Vec<Event>, with_routes: bool) -> Report {
        let calls = self.gateway.as_mut().map(|gateway| gateway(with_routes)).unwrap_or_default();
        let settings_problem = weft_proto::clip(&self.settings_problem.borrow());
        Report {
            node: Some(Node { state: state.into(), settings_problem, ..self.node.clone() }),
            events,
            ..calls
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
