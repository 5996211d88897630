//! What happens to the calls that a route takes.

use std::sync::Arc;

use http::HeaderName;
use weft_client::{
    call::{Call, Upstream},
    schema::Schema,
};
use weft_resilience::Split;
use weft_server::Network;

use crate::{
    auth::Gate,
    fallback::Fallback,
    filters::Filters,
    fixed_reply::FixedReply,
    observe::RouteStats,
    quota::Quotas,
    settings::Header,
    user_relay::{self, UserRelay},
    web::Cors,
};

/// Its instances change without a new table.
pub(crate) struct Route {
    /// As `weft routes` shows it.
    pub(crate) summary: weft_proto::admin::Route,
    pub(crate) stats: Arc<RouteStats>,
    pub(crate) denied_origins: Vec<Network>,
    pub(crate) gate: Option<Gate>,
    /// Whether a quota asks who is calling.
    pub(crate) reads_identity: bool,
    /// The headers that it matches on.
    pub(crate) matched_headers: Vec<Header>,
    pub(crate) matches_on_host: bool,
    pub(crate) quotas: Quotas,
    pub(crate) filters: Filters,
    pub(crate) upstreams: Split<Arc<Upstream>>,
    /// Names one of several upstreams.
    pub(crate) pin_header: Option<HeaderName>,
    /// With this, the upstreams only lend their descriptors.
    pub(crate) reply: Option<FixedReply>,
    /// With this, there are no upstreams.
    pub(crate) user_relay: Option<UserRelay>,
    pub(crate) descriptors: Option<Arc<Schema>>,
    pub(crate) fallback: Option<Fallback>,
    pub(crate) cors: Option<Cors>,
    /// Whether JSON replies are wrapped.
    pub(crate) has_envelope: bool,
}

impl Route {
    /// The service that the call is pinned to if that is healthy, or else one by weight.
    pub(crate) fn choose(&self, call: &Call, unreachable: &[&Arc<Upstream>]) -> Option<&Arc<Upstream>> {
        let is_allowed =
            |upstream: &Arc<Upstream>| !unreachable.iter().any(|other| Arc::ptr_eq(other, upstream));
        let is_healthy = |upstream: &Arc<Upstream>| upstream.has_healthy(call.started);
        let pin = self.pin_header.as_ref().and_then(|name| call.head.headers.get(name)?.to_str().ok());
        let pinned = pin
            .and_then(|pin| self.upstreams.arms().find(|upstream| upstream.name().eq_ignore_ascii_case(pin)));
        pinned
            .filter(|upstream| is_allowed(upstream) && is_healthy(upstream))
            .or_else(|| self.upstreams.draw(is_allowed, is_healthy))
    }

    pub(crate) fn leads_to_http(&self) -> bool {
        self.upstreams.arms().any(|upstream| upstream.speaks_http())
    }

    /// A schema that describes this gRPC service's method.
    pub(crate) fn schema_of(&self, (service, method): (&str, &str)) -> Option<Arc<Schema>> {
        let own = self.own_schema().filter(|schema| schema.method(service, method).is_some());
        own.cloned()
            .or_else(|| self.upstreams.arms().find_map(|upstream| upstream.schema_of((service, method))))
    }

    pub(crate) fn schemas(&self) -> impl Iterator<Item = Arc<Schema>> {
        self.own_schema()
            .cloned()
            .into_iter()
            .chain(self.upstreams.arms().flat_map(|upstream| upstream.schemas()))
    }

    fn own_schema(&self) -> Option<&Arc<Schema>> {
        self.descriptors.as_ref().or(self.user_relay.as_ref().map(|_| &*user_relay::SCHEMA))
    }
}
