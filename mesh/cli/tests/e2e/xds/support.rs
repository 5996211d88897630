//! A bare xDS client.

use envoy_types::pb::{
    envoy::{
        config::core::v3::{Locality, Node},
        service::discovery::v3::{
            DiscoveryRequest, DiscoveryResponse,
            aggregated_discovery_service_client::AggregatedDiscoveryServiceClient,
        },
    },
    google::protobuf::{Struct, Value, value::Kind},
};
use prost::{Message, Name};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Streaming;

pub use envoy_types::pb::envoy::config::{
    cluster::v3::Cluster, endpoint::v3::ClusterLoadAssignment as Endpoints, listener::v3::Listener,
    route::v3::RouteConfiguration as Routes,
};

use crate::support::*;

/// With it, the mesh asks no instance for its schema.
pub const NO_RETRIES: &str = "retry: {attempts: 1}";

pub fn node(zone: &str, metadata: &[(&str, &str)]) -> Node {
    let field =
        |&(key, text): &(&str, &str)| (key.into(), Value { kind: Some(Kind::StringValue(text.into())) });
    Node {
        id: "the-test".into(),
        locality: Some(Locality { zone: zone.into(), ..Locality::default() }),
        metadata: Some(Struct { fields: metadata.iter().map(field).collect() }),
        ..Node::default()
    }
}

pub fn request<T: Name>(names: &[&str]) -> DiscoveryRequest {
    let resource_names = names.iter().map(ToString::to_string).collect();
    DiscoveryRequest { type_url: T::type_url(), resource_names, ..Default::default() }
}

pub fn decode<T: Name + Message + Default>(response: &DiscoveryResponse) -> Vec<T> {
    assert_eq!(response.type_url, T::type_url());
    response.resources.iter().map(|resource| T::decode(&*resource.value).unwrap()).collect()
}

pub struct Ads {
    requests: mpsc::UnboundedSender<DiscoveryRequest>,
    responses: Streaming<DiscoveryResponse>,
}

impl Ads {
    /// Without a first request, it stays silent.
    pub async fn try_open(
        channel: tonic::transport::Channel,
        first: Option<DiscoveryRequest>,
    ) -> Result<Self, Status> {
        let (requests, receiver) = mpsc::unbounded_channel();
        first.into_iter().for_each(|first| requests.send(first).unwrap());
        let mut client = AggregatedDiscoveryServiceClient::new(channel);
        let responses = client.stream_aggregated_resources(UnboundedReceiverStream::new(receiver)).await?;
        Ok(Self { requests, responses: responses.into_inner() })
    }

    pub async fn open<T: Name>(weft: &Weft, node: Node, names: &[&str]) -> Self {
        let first = DiscoveryRequest { node: Some(node), ..request::<T>(names) };
        Self::try_open(channel(weft.mesh), Some(first)).await.unwrap()
    }

    pub fn send(&self, request: DiscoveryRequest) {
        self.requests.send(request).unwrap();
    }

    pub async fn response(&mut self) -> Result<DiscoveryResponse, Status> {
        soon(self.responses.message()).await.map(Option::unwrap)
    }

    /// The resources of the next response, which must be of this type.
    pub async fn next<T: Name + Message + Default>(&mut self) -> Vec<T> {
        decode(&self.response().await.unwrap())
    }

    pub async fn until<T: Name + Message + Default>(&mut self, holds: impl Fn(&T) -> bool) {
        while !self.next().await.iter().any(&holds) {}
    }
}

/// What a new stream gets for this name.
pub async fn fetch<T: Name + Message + Default>(weft: &Weft, node: Node, name: &str) -> T {
    Ads::open::<T>(weft, node, &[name]).await.next().await.remove(0)
}
