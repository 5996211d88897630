//! Gathers the reports of all processes, so that one page can show them.

mod board;
mod events;
mod failures;
mod grpc;
mod reporter;
mod series;
mod shared;
mod slot;

use std::{fmt, sync::Arc};

use parking_lot::Mutex;
use prometheus_client::{collector::Collector, encoding::DescriptorEncoder, metrics::MetricType};
use weft_proto::{
    Error, ErrorKind,
    admin::{monitor_service_server::MonitorServiceServer, *},
};
use weft_server::control::Services;
use weft_store::Database;

pub use self::reporter::{Recipient, Reporter};
use self::{board::Board, shared::Shared, slot::Slot};

/// A report with 20,000 routes fits.
const MAX_REPORT_BYTES: usize = 16 << 20;
const MAX_NAME_BYTES: usize = 300;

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

    async fn take(&self, mut report: Report) -> Result<ReportResponse, Error> {
        let (slot, name) =
            (Slot::nearest(), report.node.as_ref().map(|node| node.name.clone()).unwrap_or_default());
        if !(1..=MAX_NAME_BYTES).contains(&name.len()) || name.contains(char::is_control) {
            return Err(ErrorKind::BadRequest.because("report.node.name: from 1 to 300 bytes on one line"));
        }
        if report.counts.len().max(report.guards.len()) > MAX_COUNTS
            || report.failures.len().max(report.events.len()) > MAX_INCIDENTS
            || report.routes.as_ref().is_some_and(|list| list.routes.len() > MAX_ROUTES)
        {
            return Err(ErrorKind::TooLarge.because("report: one of its lists is too long"));
        }
        let events = std::mem::take(&mut report.events);
        let is_shared = match &self.shared {
            Some(shared) => shared.add(slot, &report).await,
            None => false,
        };
        if !is_shared {
            // While the database is away, each replica still shows those who report to it.
            self.board.lock().apply(slot, report, None);
        }
        events::add(&self.database, &name, events).await?;
        let wants_routes = self.shared.is_none() && self.board.lock().lacks_routes_of(&name);
        Ok(ReportResponse { wait: slot.next().wait().try_into().ok(), wants_routes })
    }

    async fn look<T>(&self, at: impl FnOnce(&Board, Slot) -> T) -> T {
        if let Some(shared) = &self.shared {
            shared.catch_up(&self.board).await;
        }
        at(&self.board.lock(), Slot::last_complete())
    }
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
