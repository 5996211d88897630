//! The registry's gRPC face.

use std::sync::Arc;

use futures_util::{StreamExt, stream::BoxStream};
use tonic::{Request, Response, Status};
use weft_proto::{
    Encoded, Error, ErrorKind, ServiceName,
    admin::TokenKind,
    discovery::{encoded::discovery_service_server::DiscoveryService, *},
    page,
};
use weft_server::control::{Access, Caller};
use weft_store::Key;

use crate::{
    listing,
    policies::still_forced,
    record::{self, FORCED, instance_key},
    registry::Registry,
    watch::Watches,
};

const OWN_SERVICE: Access = Access::AdminOr(&[TokenKind::Service]);

pub(crate) const RULES: &[(&str, Access)] = &[
    ("Register", OWN_SERVICE),
    ("Renew", OWN_SERVICE),
    ("Deregister", OWN_SERVICE),
    ("Resolve", Access::ANY_TOKEN),
    ("ListServices", Access::ANY_TOKEN),
    ("ListInstances", Access::ANY_TOKEN),
    ("Watch", Access::ANY_TOKEN),
    ("ForceBreaker", Access::ADMIN),
    ("ListForcedBreakers", Access::ANY_TOKEN),
    ("SetOutOfService", Access::ADMIN),
    ("ClaimGrpcServices", Access::AdminOr(&[TokenKind::Gateway])),
];

pub(crate) struct Face {
    pub(crate) registry: Arc<Registry>,
    pub(crate) watches: Arc<Watches>,
}

type Reply<T> = Result<Response<T>, Status>;

fn service_name(text: &str) -> Result<ServiceName, Error> {
    text.parse().map_err(|error| ErrorKind::BadRequest.because(format!("service: {error}")))
}

fn state_name(state: ForcedState) -> &'static str {
    match state {
        ForcedState::Open => "open",
        ForcedState::Closed => "closed",
        ForcedState::Unspecified => "auto",
    }
}

/// An empty name means all services.
fn service_filter(text: &str) -> Result<Option<ServiceName>, Error> {
    (!text.is_empty()).then(|| service_name(text)).transpose()
}

/// The key of an instance of a service that the caller speaks for.
fn own_instance<T>(request: &Request<T>, service: &str, id: &str) -> Result<Key, Error> {
    let service = service_name(service)?;
    Caller::of(request)?.must_speak_for(&service)?;
    Ok(instance_key(&service, id))
}

#[tonic::async_trait]
impl DiscoveryService for Face {
    type WatchStream = BoxStream<'static, Result<Encoded, Status>>;

    async fn register(&self, request: Request<RegisterRequest>) -> Reply<RegisterResponse> {
        let caller = Caller::of(&request)?.clone();
        let RegisterRequest { instance, lease_id } = request.into_inner();
        let instance = instance.unwrap_or_default();
        // A name that does not parse is refused with the registration's other faults.
        if let Ok(service) = instance.service.parse() {
            caller.must_speak_for(&service)?;
        }
        let entry = self.registry.register(instance, lease_id, caller.address).await?;
        Ok(Response::new(RegisterResponse { instance: Some(entry.instance), lease_id: entry.lease_id }))
    }

    async fn renew(&self, request: Request<RenewRequest>) -> Reply<RenewResponse> {
        let RenewRequest { service, id, lease_id } = request.get_ref();
        self.registry.renew(own_instance(&request, service, id)?, lease_id).await?;
        Ok(Response::new(RenewResponse {}))
    }

    async fn deregister(&self, request: Request<DeregisterRequest>) -> Reply<DeregisterResponse> {
        let DeregisterRequest { service, id, lease_id } = request.get_ref();
        let removed =
            self.registry.remove(vec![(own_instance(&request, service, id)?, lease_id.clone())]).await?;
        Ok(Response::new(DeregisterResponse { removed: !removed.is_empty() }))
    }

    async fn resolve(&self, request: Request<ResolveRequest>) -> Reply<ResolveResponse> {
        let (service, view) = (service_name(&request.get_ref().service)?, self.registry.ledger.read());
        let serving = record::instances(&view, &service, "")
            .filter(|instance| instance.status() == InstanceStatus::Serving);
        Ok(Response::new(ResolveResponse {
            instances: serving.cloned().collect(),
            stale: self.registry.ledger.is_stale(),
        }))
    }

    async fn list_services(&self, request: Request<ListServicesRequest>) -> Reply<ListServicesResponse> {
        let ledger = &self.registry.ledger;
        let page = listing::services(&ledger.read(), request.get_ref());
        Ok(Response::new(ListServicesResponse { stale: ledger.is_stale(), ..page }))
    }

    async fn list_instances(&self, request: Request<ListInstancesRequest>) -> Reply<ListInstancesResponse> {
        let (request, ledger) = (request.get_ref(), &self.registry.ledger);
        let service = service_filter(&request.service)?;
        let page = listing::instances(&ledger.read(), service.as_deref(), request);
        Ok(Response::new(ListInstancesResponse { stale: ledger.is_stale(), ..page }))
    }

    async fn watch(&self, request: Request<WatchRequest>) -> Reply<Self::WatchStream> {
        let service = service_filter(&request.get_ref().service)?;
        Ok(Response::new(self.watches.clone().open(service).map(Ok).boxed()))
    }

    async fn set_out_of_service(
        &self,
        request: Request<SetOutOfServiceRequest>,
    ) -> Reply<SetOutOfServiceResponse> {
        let SetOutOfServiceRequest { service, id, out_of_service, reason } = request.get_ref().clone();
        self.registry
            .set_out_of_service(service_name(&service)?, id.clone(), out_of_service.then(|| reason.clone()))
            .await?;
        tracing::info!(
            service,
            id,
            out_of_service,
            reason = Some(&*reason).filter(|reason| !reason.is_empty()),
            by = Caller::of(&request)?.name(),
            "an operator changed an instance"
        );
        Ok(Response::new(SetOutOfServiceResponse {}))
    }

    async fn force_breaker(&self, request: Request<ForceBreakerRequest>) -> Reply<ForceBreakerResponse> {
        let breaker = request.get_ref().breaker.clone().unwrap_or_default();
        self.registry.force(breaker.clone()).await?;
        let (state, by) = (state_name(breaker.state()), Caller::of(&request)?.name());
        tracing::info!(
            service = breaker.service,
            method = Some(&*breaker.method).filter(|method| !method.is_empty()),
            state,
            by,
            "an operator changed a breaker"
        );
        Ok(Response::new(ForceBreakerResponse {}))
    }

    async fn list_forced_breakers(
        &self,
        request: Request<ListForcedBreakersRequest>,
    ) -> Reply<ListForcedBreakersResponse> {
        let (request, view) = (request.get_ref(), self.registry.ledger.read());
        let all = view
            .group(FORCED, &request.page_token)
            .map(|(_, record)| ForcedBreakers { breakers: still_forced(record).cloned().collect() });
        let live = all.filter(|forced| !forced.breakers.is_empty());
        let (services, next_page_token) = page(live, request.page_size, |forced| &forced.breakers[0].service);
        let breakers = services.into_iter().flat_map(|forced| forced.breakers).collect();
        Ok(Response::new(ListForcedBreakersResponse { breakers, next_page_token }))
    }

    async fn claim_grpc_services(
        &self,
        request: Request<ClaimGrpcServicesRequest>,
    ) -> Reply<ClaimGrpcServicesResponse> {
        let ClaimGrpcServicesRequest { service, names, release_others } = request.into_inner();
        let held_by_others =
            self.registry.claim(service_name(&service)?, names.into_iter().collect(), release_others).await?;
        Ok(Response::new(ClaimGrpcServicesResponse { held_by_others }))
    }
}
