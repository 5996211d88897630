//! The way of a call through the gateway: `observe( route → request filters → upstream )`.
//! The rest of the way, which `weft-client` shares, is in [`weft_client::call::Upstream`].

use std::sync::Arc;

use arc_swap::ArcSwap;
use futures_util::{FutureExt, future::Either};
use http::{Request, Response};
use tonic::Code;
use tracing::Instrument;
use weft_client::call::{Call, Origin, Reply};
use weft_proto::Error;
use weft_server::{
    Network,
    control::Port,
    listener::{Handler, Peer},
};
use weft_wire::{Body, request_id};

use crate::{
    forwarded,
    metrics::{Metrics, Observation, RouteStats},
    routing::{Route, Table, normalize},
    settings::GatewaySettings,
};

/// Serves the gateway's port.
pub struct Pipeline {
    table: Arc<ArcSwap<Table>>,
    /// Health and reflection.
    own: Port,
    unrouted: Arc<RouteStats>,
    trusted_proxies: Vec<Network>,
}

impl Pipeline {
    pub(crate) fn new(
        table: Arc<ArcSwap<Table>>,
        own: Port,
        metrics: &Metrics,
        settings: &GatewaySettings,
    ) -> Self {
        Self {
            table,
            own,
            unrouted: metrics.route("(none)"),
            trusted_proxies: settings.trusted_proxies.clone(),
        }
    }

    fn route(&self, call: &mut Call, peer: &Peer) -> Result<Arc<Route>, Error> {
        forwarded::clean(call, peer, &self.trusted_proxies);
        normalize(&mut call.head.uri)?;
        self.table.load().find(&call.head).cloned()
    }
}

impl Handler for Pipeline {
    type Body = Reply;

    fn handle(
        &self,
        request: Request<Body>,
        peer: &Peer,
    ) -> impl Future<Output = Response<Reply>> + Send + use<> {
        if self.own.serves(request.uri().path()) {
            let own = self.own.handle(request, peer);
            return Either::Left(own.map(|response| response.map(|body| Reply::complete(body, Code::Ok))));
        }
        let mut call =
            Box::new(Call::new(request, Origin { lane: peer.lane, account: Some(peer.account.clone()) }));
        let route = self.route(&mut call, peer).map_err(Box::new);
        let stats = route.as_ref().map_or(&self.unrouted, |route| &route.stats);
        let observation = Observation::begin(stats, peer.lane, call.started);
        let span = tracing::debug_span!("call", id = request_id::text(&call.id), path = call.head.uri.path());

        let way = async move {
            let mut response = match &route {
                Ok(route) => route.upstream.send(&mut call).await.unwrap_or_else(|error| call.refuse(&error)),
                Err(error) => call.refuse(error),
            };
            response.headers_mut().insert(&request_id::HEADER, call.id.clone());
            response.body_mut().on_end(move |ending| observation.end(ending.code));
            response
        };
        Either::Right(way.instrument(span))
    }
}
