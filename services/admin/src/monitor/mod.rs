//! Gathers the reports of all processes, so that one page can show them.

mod board;
mod events;
mod failures;
mod grpc;
mod reporter;
mod routes;
mod series;
mod shared;
mod slot;

use std::{
    fmt,
    sync::Arc,
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use prometheus_client::{collector::Collector, encoding::DescriptorEncoder, metrics::MetricType};
use tokio::time;
use weft_proto::{
    Error, ErrorKind,
    admin::{monitor_service_server::MonitorServiceServer, *},
};
use weft_server::control::Services;
use weft_store::{Database, StoreError, WORK_TIME};

pub use self::reporter::{Recipient, Reporter};
use self::{
    board::{Board, Source},
    shared::Shared,
    slot::Slot,
};

/// A report with 20,000 routes fits.
const MAX_REPORT_BYTES: usize = 16 << 20;
const MAX_NAME_BYTES: usize = 300;
/// A PostgreSQL that hangs must not take the console with it, nor put off a process's next report.
const PATIENCE: Duration = Duration::from_millis(1500);

/// Clones share everything.
#[derive(Clone)]
pub struct Monitor {
    board: Arc<Mutex<Board>>,
    database: Database,
    /// On PostgreSQL.
    shared: Option<Arc<Shared>>,
}

impl Monitor {
    pub(crate) fn new(database: Database) -> Self {
        let shared = database.is_postgres().then(|| Arc::new(Shared::new(database.clone())));
        Self { board: Arc::default(), database, shared }
    }

    /// Adds `MonitorService` to a port's services.
    pub fn serve(&self, services: Services) -> Services {
        services.grpc(
            MonitorServiceServer::new(self.clone()).max_decoding_message_size(MAX_REPORT_BYTES),
            grpc::RULES,
        )
    }

    /// It fails if the events are not stored, so that they are sent again. The rest has counted even then.
    async fn take(&self, mut report: Report) -> Result<ReportResponse, Error> {
        let (name, now) = (check(&report)?.to_owned(), SystemTime::now());
        report.node.get_or_insert_default().report_time = Some(now.into());
        let (slot, events) = (Slot::nearest(now), std::mem::take(&mut report.events));
        let patience = if self.shared.is_some() { PATIENCE } else { WORK_TIME };
        let (wants_routes, stored) = tokio::join!(
            self.post(slot, &name, report),
            time::timeout(patience, events::add(&self.database, &name, events))
        );
        stored.map_err(|_| StoreError::TimedOut)??;
        Ok(ReportResponse { wait: slot.next().wait().try_into().ok(), wants_routes })
    }

    /// Says whether the next report should have the routes.
    async fn post(&self, slot: Slot, name: &str, report: Report) -> bool {
        if let Some(shared) = &self.shared
            && shared.add(slot, &report).await
        {
            return false;
        }
        // While the database is away, each replica still shows those who report to it.
        let others_lack_routes = self.shared.is_some() && report.routes.is_some();
        let mut board = self.board.lock();
        board.apply(slot, report, Source::Process);
        others_lack_routes || board.lacks_routes_of(name)
    }

    async fn look<T>(&self, at: impl FnOnce(&Board, Slot) -> T) -> T {
        if let Some(shared) = &self.shared {
            shared.catch_up(&self.board).await;
        }
        at(&self.board.lock(), Slot::last_complete())
    }
}

/// Gives the name of its process.
fn check(report: &Report) -> Result<&str, Error> {
    let name = report.node.as_ref().map_or("", |node| &node.name);
    if !(1..=MAX_NAME_BYTES).contains(&name.len()) || name.contains(char::is_control) {
        return Err(ErrorKind::BadRequest.because("report.node.name: from 1 to 300 bytes on one line"));
    }
    if report.counts.len().max(report.guards.len()) > MAX_COUNTS
        || report.failures.len().max(report.events.len()) > MAX_INCIDENTS
        || report.routes.as_ref().is_some_and(|list| list.routes.len() > MAX_ROUTES)
    {
        return Err(ErrorKind::TooLarge.because("report: one of its lists is too long"));
    }
    Ok(name)
}

impl fmt::Debug for Monitor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Monitor")
    }
}

impl Collector for Monitor {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        // A scrape cannot wait for the database, so it shows the board as the scrape before left it.
        let as_of = self.shared.as_ref().map_or(Some(Slot::last_complete()), |shared| shared.caught_up_at());
        let nodes = as_of.map(|now| Vec::from_iter(self.board.lock().nodes(now))).unwrap_or_default();
        if self.shared.is_some() {
            let monitor = self.clone();
            tokio::spawn(async move { monitor.look(|_, _| ()).await });
        }
        let mut family = encoder.encode_descriptor(
            "nodes",
            "Processes that have reported lately.",
            None,
            MetricType::Gauge,
        )?;
        for state in [NodeState::NotReady, NodeState::Ready, NodeState::Stopped, NodeState::Silent] {
            let name = state.as_str_name().trim_start_matches("NODE_STATE_").to_lowercase();
            let count = nodes.iter().filter(|node| node.state() == state).count() as i64;
            family.encode_family(&[("state", name)])?.encode_gauge(&count)?;
        }
        Ok(())
    }
}
