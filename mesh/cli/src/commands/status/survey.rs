//! Asks every role how it is.

use std::time::{Duration, SystemTime};

use weft_proto::{
    ErrorKind,
    admin::{monitor_service_client::MonitorServiceClient, *},
    config::{GetStatusRequest, GetStatusResponse},
    discovery::*,
    queue::{StatsRequest, TopicStats},
};

use super::MAX_SHOWN;
use crate::commands::{PAGE_SIZE, Refused, Remote};

const RECENT: Duration = Duration::from_secs(600);
const SHOWN: i32 = MAX_SHOWN as i32;

/// What a role did not answer is empty.
#[derive(Default)]
pub(super) struct Survey {
    pub(super) nodes: Vec<Node>,
    pub(super) calls: Option<Rates>,
    pub(super) guards: Vec<Guard>,
    pub(super) failures: Vec<Failure>,
    pub(super) warnings: Vec<Event>,
    pub(super) size: Option<RegistrySize>,
    pub(super) instances: Vec<Instance>,
    pub(super) forced: Vec<ForcedBreaker>,
    pub(super) config: Option<GetStatusResponse>,
    pub(super) topics: Option<Vec<TopicStats>>,
    /// The roles that failed, each with the cause.
    pub(super) unanswered: Vec<[String; 2]>,
}

impl Survey {
    /// It fails only if no role answers.
    pub(super) async fn take(remote: &Remote) -> anyhow::Result<Self> {
        let (mesh, mut survey) = (remote.connect()?, Self::default());
        let Self {
            nodes, calls, guards, failures, warnings, size, instances, forced, config, topics, ..
        } = &mut survey;
        let admin = async {
            let mut monitor = MonitorServiceClient::new(mesh.control());
            let request = ListNodesRequest { page_size: PAGE_SIZE, ..Default::default() };
            *nodes = remote.ask(monitor.list_nodes(request)).await?.nodes;
            let traffic = remote.ask(monitor.list_traffic(ListTrafficRequest::default())).await?.traffic;
            *calls = traffic.first().and_then(|traffic| traffic.now);
            let request = ListGuardsRequest { page_size: SHOWN, only_troubled: true, ..Default::default() };
            *guards = remote.ask(monitor.list_guards(request)).await?.guards;
            let request = ListFailuresRequest { page_size: SHOWN, ..Default::default() };
            *failures = remote.ask(monitor.list_failures(request)).await?.failures;
            let request =
                ListEventsRequest { page_size: 5, level: EventLevel::Warning.into(), ..Default::default() };
            *warnings = remote.ask(monitor.list_events(request)).await?.events;
            let age = |event: &Event| SystemTime::try_from(event.time?).ok()?.elapsed().ok();
            warnings.retain(|event| age(event).unwrap_or_default() < RECENT);
            anyhow::Ok(())
        };
        let discovery = async {
            let mut discovery = mesh.discovery();
            let request = ListServicesRequest { page_size: 1, ..Default::default() };
            let page = remote.ask(discovery.list_services(request)).await?;
            *size = page.size;
            let request =
                ListInstancesRequest { page_size: SHOWN, only_troubled: true, ..Default::default() };
            *instances = remote.ask(discovery.list_instances(request)).await?.instances;
            *forced = remote
                .ask(discovery.list_forced_breakers(ListForcedBreakersRequest::default()))
                .await?
                .breakers;
            anyhow::ensure!(!page.stale, "it has lost touch with its database");
            Ok(())
        };
        let config = async {
            *config = Some(remote.ask(mesh.config_service().get_status(GetStatusRequest {})).await?);
            Ok(())
        };
        let queue = async {
            let mut queue = mesh.queue().service();
            let pages = remote.pages(async |page_token| {
                let page = queue.stats(StatsRequest { page_token, ..Default::default() }).await?;
                Ok(page.map(|page| (page.topics, page.next_page_token)))
            });
            *topics = Some(pages.await?);
            Ok(())
        };
        let results = <[_; 4]>::from(tokio::join!(admin, discovery, config, queue));
        let has_answer =
            survey.size.is_some() || !survey.nodes.is_empty() || results.iter().any(Result::is_ok);
        for (role, result) in ["admin", "discovery", "config", "queue"].into_iter().zip(results) {
            let Err(error) = result else { continue };
            match Refused::kind_of(&error) {
                _ if !has_answer => return Err(error),
                Some(ErrorKind::NoRoute) => {}
                // Without an admin's rights, "nothing is wrong" would be a guess.
                Some(ErrorKind::Forbidden) => return Err(error),
                _ => survey.unanswered.push([role.to_owned(), error.to_string()]),
            }
        }
        Ok(survey)
    }
}
