//! The services that streams subscribe to. Each has a follower for as long as it has a subscriber.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::{Notify, watch};
use weft_proto::{Error, ErrorKind, ServiceName};
use weft_store::Feed;

use super::{follower::Follower, snapshot::Snapshot};
use crate::{
    record::{Record, instance_group},
    registry::Registry,
    watch::service_of,
};

/// Past it only registered services are added, so that made-up names cannot crowd them out.
const MAX_SERVICES: usize = 10_000;

/// Nothing until the first is made.
pub(super) type Latest = Option<Arc<Snapshot>>;

pub(super) struct Catalog {
    registry: Arc<Registry>,
    topics: Mutex<HashMap<ServiceName, Arc<Topic>>>,
    size: Gauge,
}

#[derive(Default)]
struct Topic {
    changed: Notify,
    snapshots: watch::Sender<Latest>,
}

impl Catalog {
    pub(super) fn new(registry: Arc<Registry>, size: Gauge) -> Self {
        Self { registry, topics: Mutex::default(), size }
    }

    /// Wakes the followers of the services that change.
    pub(super) async fn run(self: Arc<Self>, mut feed: Feed<Record>) {
        loop {
            let update = feed.next().await;
            let topics = self.topics.lock();
            match update {
                Some(update) => (update.changes.iter())
                    .filter_map(|(key, _)| topics.get(service_of(key)?))
                    .for_each(|topic| topic.changed.notify_one()),
                None => topics.values().for_each(|topic| topic.changed.notify_one()),
            }
        }
    }

    pub(super) fn subscribe(
        self: &Arc<Self>,
        service: &ServiceName,
    ) -> Result<watch::Receiver<Latest>, Error> {
        let is_registered = self.registry.ledger.read().count(&instance_group(service)) > 0;
        let mut topics = self.topics.lock();
        if let Some(topic) = topics.get(service) {
            return Ok(topic.snapshots.subscribe());
        }
        if topics.len() >= MAX_SERVICES && !is_registered {
            return Err(ErrorKind::OutOfCapacity.because(format!(
                "clients subscribe to {MAX_SERVICES} services, and {service} has no instance"
            )));
        }
        let topic = Arc::<Topic>::default();
        let receiver = topic.snapshots.subscribe();
        topics.insert(service.clone(), topic.clone());
        self.size.inc();
        tokio::spawn(self.clone().follow(service.clone(), topic));
        Ok(receiver)
    }

    async fn follow(self: Arc<Self>, service: ServiceName, topic: Arc<Topic>) {
        let abandoned = async {
            loop {
                topic.snapshots.closed().await;
                let mut topics = self.topics.lock();
                // A stream may have subscribed in between.
                if topic.snapshots.is_closed() {
                    topics.remove(&service);
                    return;
                }
            }
        };
        let follower = Follower::new(self.registry.clone(), service.clone());
        tokio::select! {
            () = abandoned => {}
            () = follower.run(&topic.changed, &topic.snapshots) => {}
        }
        self.size.dec();
    }
}
