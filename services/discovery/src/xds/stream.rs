//! One client's stream: what it subscribes to, and what it has been sent.
//!
//! The rules are those of <https://www.envoyproxy.io/docs/envoy/latest/api-docs/xds_protocol>.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use envoy_types::pb::{
    envoy::service::discovery::v3::{DiscoveryRequest, DiscoveryResponse},
    google::protobuf::Any,
};
use futures_util::{
    FutureExt, Stream, StreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use tokio::time::{self, Instant};
use tokio_stream::{StreamMap, wrappers::WatchStream};
use tonic::{Status, Streaming};
use weft_proto::{Error, ErrorKind, ServiceName};

use super::{
    catalog::{Catalog, Latest},
    client::{Client, shorten},
    handover::Handover,
    metrics::Metrics,
    names::{Kind, Name},
    resources::Refusal,
    snapshot::Snapshot,
};

/// Of each type.
const MAX_NAMES: usize = 1000;
const MAX_QUOTED_CHARS: usize = 2000;

pub(super) struct AdsStream {
    client: Client,
    catalog: Arc<Catalog>,
    metrics: Metrics,
    /// In the order of [`Kind::ALL`].
    subscriptions: [Subscription; 4],
    updates: StreamMap<ServiceName, WatchStream<Latest>>,
    snapshots: HashMap<ServiceName, Latest>,
    has_warned_of_name: bool,
    has_warned_of_tls: bool,
}

#[derive(Default)]
struct Subscription {
    resources: BTreeMap<String, Subscribed>,
    /// Counts the responses, and is the last one's version and nonce.
    version: u64,
    last_rejected: u64,
    /// Whether the client has yet to answer the last response.
    is_unanswered: bool,
}

struct Subscribed {
    name: Name,
    sent: Option<Arc<Any>>,
    may_differ: bool,
    handover: Option<Handover>,
}

impl Subscribed {
    /// What to send, if anything.
    fn advance(&mut self, snapshot: &Snapshot, client: &Client) -> Option<Arc<Any>> {
        if self.handover.is_some() {
            // What has changed meanwhile follows.
            self.sent = Some(self.handover.take_if(|handover| handover.due <= Instant::now())?.routes);
            return self.sent.clone();
        }
        if !std::mem::take(&mut self.may_differ) {
            return None;
        }
        let mut next = snapshot.resource(&self.name, client);
        if let Some(sent) = &self.sent {
            if *sent == next {
                self.sent = Some(next);
                return None;
            }
            if matches!(self.name, Name::Routes(_))
                && let Some((handover, interim)) = Handover::begin(sent, &next)
            {
                (self.handover, next) = (Some(handover), interim);
            }
        }
        self.sent = Some(next);
        self.sent.clone()
    }
}

impl AdsStream {
    pub(super) fn new(client: Client, catalog: Arc<Catalog>, metrics: Metrics) -> Self {
        metrics.streams.inc();
        tracing::debug!(node = client.id, agent = client.agent, "an xDS client has connected");
        Self {
            client,
            catalog,
            metrics,
            subscriptions: Default::default(),
            updates: StreamMap::new(),
            snapshots: HashMap::new(),
            has_warned_of_name: false,
            has_warned_of_tls: false,
        }
    }

    /// Nothing is queued: a client that reads slowly gets the latest state when it does read.
    pub(super) fn serve(
        self,
        first: DiscoveryRequest,
        rest: Streaming<DiscoveryRequest>,
        revoked: BoxFuture<'static, Error>,
    ) -> impl Stream<Item = Result<DiscoveryResponse, Error>> {
        let requests = stream::iter([Ok(first)]).chain(rest).boxed();
        stream::try_unfold((self, requests, revoked), |(mut this, mut requests, mut revoked)| async {
            let response = tokio::select! {
                biased;
                error = &mut revoked => Err(error),
                response = this.next_response(&mut requests) => response,
            };
            response.map(|response| Some((response?, (this, requests, revoked))))
        })
    }

    async fn next_response(
        &mut self,
        requests: &mut BoxStream<'static, Result<DiscoveryRequest, Status>>,
    ) -> Result<Option<DiscoveryResponse>, Error> {
        loop {
            if let Some(response) = Kind::ALL.into_iter().find_map(|kind| self.news(kind)) {
                return Ok(Some(response));
            }
            let next_due = self.next_handover();
            tokio::select! {
                () = time::sleep_until(next_due.unwrap_or_else(Instant::now)), if next_due.is_some() => {}
                request = requests.next() => match request {
                    Some(request) => self.take(request.map_err(|status| Error::from(&status))?)?,
                    None => return Ok(None),
                },
                Some(update) = self.updates.next() => self.note(update),
            }
            while let Some(Some(update)) = self.updates.next().now_or_never() {
                self.note(update);
            }
        }
    }

    /// When the next [`Handover`] is due, given what the client has by now.
    fn next_handover(&mut self) -> Option<Instant> {
        let [_, endpoints, _, routes] = &mut self.subscriptions;
        let has_addresses = |cluster: &str| {
            !endpoints.is_unanswered && endpoints.resources.get(cluster).is_some_and(|own| own.sent.is_some())
        };
        let handovers = routes.resources.values_mut().filter_map(|resource| resource.handover.as_mut());
        let times = handovers.map(|handover| {
            handover.hasten(has_addresses);
            handover.due
        });
        times.min()
    }

    fn note(&mut self, (service, latest): (ServiceName, Latest)) {
        let all = self.subscriptions.iter_mut().flat_map(|subscription| subscription.resources.values_mut());
        all.filter(|resource| *resource.name.service() == service)
            .for_each(|resource| resource.may_differ = true);
        self.snapshots.insert(service, latest);
    }

    /// A request's names count whatever its nonce, since requests come in order and each has them all.
    fn take(&mut self, request: DiscoveryRequest) -> Result<(), Error> {
        let Some(kind) = Kind::ALL.into_iter().find(|kind| kind.type_url() == request.type_url) else {
            return Ok(());
        };
        if let Some(rejection) = &request.error_detail {
            self.report_rejection(kind, &request.response_nonce, &rejection.message);
        }
        if request.resource_names.len() > MAX_NAMES {
            return Err(
                ErrorKind::OutOfCapacity.because(format!("a stream takes {MAX_NAMES} names of each type"))
            );
        }
        let subscription = &mut self.subscriptions[kind as usize];
        subscription.is_unanswered &= request.response_nonce != subscription.version.to_string();
        let mut before = std::mem::take(&mut subscription.resources);
        let (mut after, mut has_new) = (BTreeMap::new(), false);
        for text in request.resource_names {
            if let Some(resource) = before.remove(&text) {
                after.insert(text, resource);
            } else if let Some(name) = Name::parse(kind, &text) {
                after.entry(text).or_insert(Subscribed {
                    name,
                    sent: None,
                    may_differ: true,
                    handover: None,
                });
                has_new = true;
            } else if !std::mem::replace(&mut self.has_warned_of_name, true) {
                let (node, name) = (&self.client.id, shorten(&text, MAX_QUOTED_CHARS));
                tracing::warn!(node, name, "an xDS client asks for what is not the name of a service");
            }
        }
        self.subscriptions[kind as usize].resources = after;
        if has_new || !before.is_empty() { self.follow_services() } else { Ok(()) }
    }

    /// Once for each response, so that a client cannot fill the log.
    fn report_rejection(&mut self, kind: Kind, nonce: &str, reason: &str) {
        let subscription = &mut self.subscriptions[kind as usize];
        let unreported = subscription.last_rejected + 1..=subscription.version;
        let Some(version) = nonce.parse().ok().filter(|version| unreported.contains(version)) else { return };
        subscription.last_rejected = version;
        self.metrics.rejections.get_or_create(&[("type", kind.label())]).inc();
        tracing::warn!(
            node = self.client.id,
            agent = self.client.agent,
            address = %self.client.address,
            "type" = kind.label(),
            reason = shorten(reason, MAX_QUOTED_CHARS),
            "an xDS client rejected an update"
        );
    }

    fn follow_services(&mut self) -> Result<(), Error> {
        let all = self.subscriptions.iter().flat_map(|subscription| subscription.resources.values());
        let wanted: HashSet<_> = all.map(|resource| resource.name.service()).collect();
        for (service, _) in self.snapshots.extract_if(|service, _| !wanted.contains(service)) {
            self.updates.remove(&service);
        }
        for service in wanted {
            if !self.snapshots.contains_key(service) {
                self.updates.insert(service.clone(), WatchStream::new(self.catalog.subscribe(service)?));
                self.snapshots.insert(service.clone(), None);
            }
        }
        Ok(())
    }

    /// A response, if the client has not been sent all that it subscribes to as it is now.
    fn news(&mut self, kind: Kind) -> Option<DiscoveryResponse> {
        let subscription = &mut self.subscriptions[kind as usize];
        let snapshot_of =
            |name: &Name| -> Option<&Snapshot> { self.snapshots.get(name.service())?.as_deref() };
        // A client that has reconnected would delete what a response leaves out.
        let is_unready =
            |resource: &Subscribed| resource.sent.is_none() && snapshot_of(&resource.name).is_none();
        if kind.is_sent_whole() && subscription.resources.values().any(is_unready) {
            return None;
        }
        let mut changed = Vec::new();
        let is_pending = |resource: &&mut Subscribed| resource.may_differ || resource.handover.is_some();
        for resource in subscription.resources.values_mut().filter(is_pending) {
            let Some(snapshot) = snapshot_of(&resource.name) else { continue };
            changed.extend(resource.advance(snapshot, &self.client));
            if let Name::Endpoints(cluster) = &resource.name
                && snapshot.refusal(cluster, &self.client) == Some(Refusal::NoCertificates)
                && !std::mem::replace(&mut self.has_warned_of_tls, true)
            {
                let (node, service) = (&self.client.id, &*cluster.service);
                tracing::warn!(
                    node,
                    service,
                    "an xDS client without --backend-tls asks for a service with TLS"
                );
            }
        }
        if changed.is_empty() {
            return None;
        }
        if kind.is_sent_whole() {
            changed = subscription.resources.values().filter_map(|resource| resource.sent.clone()).collect();
        }
        subscription.version += 1;
        subscription.is_unanswered = true;
        self.metrics.responses.get_or_create(&[("type", kind.label())]).inc();
        Some(DiscoveryResponse {
            version_info: subscription.version.to_string(),
            nonce: subscription.version.to_string(),
            type_url: kind.type_url().to_owned(),
            resources: changed.into_iter().map(Arc::unwrap_or_clone).collect(),
            ..Default::default()
        })
    }
}

impl Drop for AdsStream {
    fn drop(&mut self) {
        self.metrics.streams.dec();
    }
}
