//! The monitor's gRPC face.

use std::collections::HashSet;

use tonic::{Request, Response, Status};
use weft_proto::{
    Search,
    admin::{guard::Kind, monitor_service_server::MonitorService, *},
    page, page_at,
};
use weft_server::control::Access;

use super::{Monitor, events, routes::MeshRoutes};

const MAX_VERSIONS: usize = 20;

pub(super) const RULES: &[(&str, Access)] = &[
    ("Report", Access::AdminOr(&[TokenKind::Gateway])),
    ("ListNodes", Access::ADMIN),
    ("ListMeshRoutes", Access::ADMIN),
    ("ListTraffic", Access::ADMIN),
    ("GetTraffic", Access::ADMIN),
    ("ListGuards", Access::ADMIN),
    ("ListFailures", Access::ADMIN),
    ("ListEvents", Access::ADMIN),
];

type Reply<T> = Result<Response<T>, Status>;

fn worst_first(traffic: &mut [Traffic]) {
    // Rates that are not negative are in the order of their bits.
    traffic.sort_by_key(|traffic| {
        std::cmp::Reverse(traffic.now.map(|now| (now.errors.to_bits(), now.calls.to_bits())))
    });
}

/// What tells a service's guards of one kind apart.
fn subject(guard: &Guard) -> Option<&str> {
    match guard.kind.as_ref()? {
        Kind::Breaker(breaker) => Some(&breaker.method),
        Kind::AvoidedAddress(address) => Some(address),
        Kind::Bulkhead(_) => None,
    }
}

/// No names mean all.
fn among(names: &[String]) -> impl Fn(&str) -> bool {
    let names: HashSet<_> = names.iter().map(String::as_str).collect();
    move |name| names.is_empty() || names.contains(name)
}

#[tonic::async_trait]
impl MonitorService for Monitor {
    async fn report(&self, request: Request<ReportRequest>) -> Reply<ReportResponse> {
        Ok(Response::new(self.take(request.into_inner().report.unwrap_or_default()).await?))
    }

    async fn list_nodes(&self, request: Request<ListNodesRequest>) -> Reply<ListNodesResponse> {
        let ListNodesRequest { page_size, page_token } = request.into_inner();
        let (nodes, next_page_token) = self
            .look(|board, now| {
                page(board.nodes(now).filter(|node| node.name > page_token), page_size, |node| &node.name)
            })
            .await;
        Ok(Response::new(ListNodesResponse { nodes, next_page_token }))
    }

    async fn list_mesh_routes(
        &self,
        request: Request<ListMeshRoutesRequest>,
    ) -> Reply<ListMeshRoutesResponse> {
        let ListMeshRoutesRequest { page_size, page_token, search, service, name } = request.into_inner();
        let (lists, search) = (self.look(|board, now| board.route_lists(now)).await, Search::new(&search));
        let all = MeshRoutes::new(&lists);
        let found = all.iter().filter(|route| {
            (name.is_empty() || route.name == name)
                && (service.is_empty() || route.services.contains(&service))
                && search.finds([&route.name, &route.matches, &route.destination])
        });
        let (mut routes, next_page_token) =
            page_at(found.map(|route| all.show(route)), page_size, &page_token)?;
        self.look(|board, now| {
            for MeshRoute { route, now: rates, .. } in &mut routes {
                let name = route.as_ref().map(|route| &*route.name);
                *rates =
                    board.traffic(TrafficKind::Route, name, false, now).pop().and_then(|traffic| traffic.now);
            }
        })
        .await;
        Ok(Response::new(ListMeshRoutesResponse { routes, next_page_token }))
    }

    async fn list_traffic(&self, request: Request<ListTrafficRequest>) -> Reply<ListTrafficResponse> {
        let request = request.into_inner();
        let mut all = self.look(|board, now| board.traffic(request.kind(), None, false, now)).await;
        let (search, is_named) = (Search::new(&request.search), among(&request.names));
        all.retain(|traffic| is_named(&traffic.name) && search.finds([&traffic.name]));
        worst_first(&mut all);
        let (traffic, next_page_token) = page_at(all.into_iter(), request.page_size, &request.page_token)?;
        Ok(Response::new(ListTrafficResponse { traffic, next_page_token }))
    }

    async fn get_traffic(&self, request: Request<GetTrafficRequest>) -> Reply<GetTrafficResponse> {
        let request = request.into_inner();
        let mut traffic =
            self.look(|board, now| board.traffic(request.kind(), Some(&request.name), true, now)).await;
        worst_first(&mut traffic);
        traffic.truncate(MAX_VERSIONS);
        traffic.sort_by(|a, b| a.version.cmp(&b.version));
        Ok(Response::new(GetTrafficResponse { traffic }))
    }

    async fn list_guards(&self, request: Request<ListGuardsRequest>) -> Reply<ListGuardsResponse> {
        let ListGuardsRequest { page_size, page_token, services, only_troubled } = request.into_inner();
        let list = self.look(|board, now| {
            let is_named = among(&services);
            let found = board
                .guards(now)
                .filter(|(_, guard)| is_named(&guard.service) && (!only_troubled || guard.is_troubled()));
            let mut found = Vec::from_iter(found);
            found.sort_by_key(|&(gateway, guard)| {
                (!guard.is_troubled(), &guard.service, &guard.route, &guard.version, subject(guard), gateway)
            });
            let shown = found
                .into_iter()
                .map(|(gateway, guard)| Guard { gateway: gateway.to_owned(), ..guard.clone() });
            page_at(shown, page_size, &page_token)
        });
        let (guards, next_page_token) = list.await?;
        Ok(Response::new(ListGuardsResponse { guards, next_page_token }))
    }

    async fn list_failures(&self, request: Request<ListFailuresRequest>) -> Reply<ListFailuresResponse> {
        let ListFailuresRequest { page_size, page_token, route, service } = request.into_inner();
        let is_wanted = |failure: &Failure| {
            (route.is_empty() || failure.route == route) && (service.is_empty() || failure.service == service)
        };
        let all = self.look(|board, now| board.failures.list(now, is_wanted)).await;
        let (failures, next_page_token) = page_at(all.into_iter(), page_size, &page_token)?;
        Ok(Response::new(ListFailuresResponse { failures, next_page_token }))
    }

    async fn list_events(&self, request: Request<ListEventsRequest>) -> Reply<ListEventsResponse> {
        Ok(Response::new(events::list(&self.database, request.into_inner()).await?))
    }
}
