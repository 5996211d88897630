//! The registry's xDS face: the aggregated discovery service, state of the world, for stock gRPC clients.
//!
//! A [`stream`] subscribes to services in the [`catalog`]. There one [`follower`] for each service makes a
//! [`snapshot`] after every change, whose [`resources`] are built once for all streams.

mod catalog;
mod client;
mod follower;
#[cfg(test)]
pub(crate) mod fuzz;
mod handover;
mod hosts;
mod lobby;
mod metrics;
mod names;
mod resources;
mod snapshot;
mod stream;

use std::sync::Arc;

use envoy_types::pb::envoy::service::discovery::v3::{
    DeltaDiscoveryRequest, DeltaDiscoveryResponse, DiscoveryRequest, DiscoveryResponse,
    aggregated_discovery_service_server::{
        AggregatedDiscoveryService, AggregatedDiscoveryServiceServer, SERVICE_NAME,
    },
};
use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use tokio::task::JoinSet;
use tonic::{Request, Response, Status, Streaming};
use weft_proto::{ErrorKind, xds::TOKEN_KEY};
use weft_server::control::{Access, Caller, Checkpoint, Services};
use weft_wire::request_id;

use self::{catalog::Catalog, client::Client, lobby::Lobby, metrics::Metrics, stream::AdsStream};
use crate::registry::Registry;

/// Room for a stream's most names, each of the greatest length.
const MAX_REQUEST_BYTES: usize = 256 << 10;
const RULES: &[(&str, Access)] = &[("StreamAggregatedResources", Access::TokenInMessage)];

#[derive(Clone)]
pub(crate) struct Xds {
    catalog: Arc<Catalog>,
    lobby: Arc<Lobby>,
    metrics: Metrics,
}

impl Xds {
    pub(crate) fn start(
        registry: Arc<Registry>,
        metrics: &mut prometheus_client::registry::Registry,
        tasks: &mut JoinSet<()>,
    ) -> Self {
        let (metrics, feed) = (Metrics::register(metrics), registry.ledger.feed());
        let catalog = Arc::new(Catalog::new(registry, metrics.services.clone()));
        tasks.spawn(catalog.clone().run(feed));
        Self { catalog, lobby: Arc::default(), metrics }
    }

    pub(crate) fn serve(&self, services: Services) -> Services {
        let server = AggregatedDiscoveryServiceServer::new(self.clone());
        services.grpc(server.max_decoding_message_size(MAX_REQUEST_BYTES), RULES).unlisted(SERVICE_NAME)
    }
}

#[tonic::async_trait]
impl AggregatedDiscoveryService for Xds {
    type StreamAggregatedResourcesStream = BoxStream<'static, Result<DiscoveryResponse, Status>>;
    type DeltaAggregatedResourcesStream = BoxStream<'static, Result<DeltaDiscoveryResponse, Status>>;

    async fn stream_aggregated_resources(
        &self,
        request: Request<Streaming<DiscoveryRequest>>,
    ) -> Result<Response<Self::StreamAggregatedResourcesStream>, Status> {
        let (checkpoint, address) = (Checkpoint::of(&request)?, Caller::of(&request)?.address);
        let id = request.metadata().get(request_id::HEADER.as_str()).and_then(|id| id.to_str().ok());
        let id = id.unwrap_or_default().to_owned();
        let mut requests = request.into_inner();
        let first = self.lobby.wait_for(requests.message()).await??;
        let mut first = first.ok_or_else(|| ErrorKind::BadRequest.because("the stream has no request"))?;
        let node = first.node.take().unwrap_or_default();
        let token = client::metadata(&node, TOKEN_KEY);
        let revoked = checkpoint.admit(token, "make the bootstrap file with `weft xds-bootstrap`")?;
        let stream = AdsStream::new(Client::new(&node, address), self.catalog.clone(), self.metrics.clone());
        let responses = stream.serve(first, requests, revoked);
        Ok(Response::new(responses.map_err(move |error| error.to_status(&id)).boxed()))
    }

    async fn delta_aggregated_resources(
        &self,
        _: Request<Streaming<DeltaDiscoveryRequest>>,
    ) -> Result<Response<Self::DeltaAggregatedResourcesStream>, Status> {
        Err(ErrorKind::NoRoute.because("only StreamAggregatedResources is served").into())
    }
}
