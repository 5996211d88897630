//! Changes a client's routes in two steps, if they lead to clusters that it does not have yet.
//!
//! A client learns of a cluster only from a route, and grpc-go takes up new routes a moment before their
//! clusters: calls in that moment fail. So the clusters are first named by routes that no call reaches.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use envoy_types::{
    pb::{envoy::config::route::v3::RouteConfiguration, google::protobuf::Any},
    util::pack_any,
};
use prost::Message;
use tokio::time::Instant;

use super::resources;

/// Clients acknowledge an update before they act on it.
const SETTLING: Duration = Duration::from_millis(500);
/// For a client that never asks for the clusters.
const LONGEST: Duration = Duration::from_secs(5);

pub(super) struct Handover {
    /// What to send once it is due.
    pub(super) routes: Arc<Any>,
    pub(super) due: Instant,
    clusters: BTreeSet<String>,
}

impl Handover {
    /// Also gives the routes to send first. Nothing if one step will do.
    pub(super) fn begin(sent: &Any, routes: &Arc<Any>) -> Option<(Self, Arc<Any>)> {
        let decode = |routes: &Any| RouteConfiguration::decode(&*routes.value).ok();
        let mut interim = decode(sent)?;
        let clusters = &resources::clusters_in(&decode(routes)?) - &resources::clusters_in(&interim);
        if clusters.is_empty() {
            return None;
        }
        // The route before these takes every call.
        interim
            .virtual_hosts
            .first_mut()?
            .routes
            .extend(clusters.iter().map(|name| resources::route_to("", name)));
        let handover = Self { routes: routes.clone(), due: Instant::now() + LONGEST, clusters };
        Some((handover, Arc::new(pack_any(interim))))
    }

    /// Brings the second step forward if the client has the addresses of all the new clusters.
    pub(super) fn hasten(&mut self, has_addresses: impl Fn(&str) -> bool) {
        if self.clusters.iter().all(|name| has_addresses(name)) {
            self.due = self.due.min(Instant::now() + SETTLING);
        }
    }
}
