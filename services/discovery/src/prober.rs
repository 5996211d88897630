//! Keeps a health check running for every instance in this replica's share that wants one.

use std::{collections::HashMap, sync::Arc, time::Duration};

use prometheus_client::metrics::gauge::Gauge;
use tokio::time;
use tokio_util::task::AbortOnDropHandle;
use weft_client::{Channel, transport::Transport};
use weft_proto::discovery::{CheckKind, InstanceStatus};
use weft_store::Key;

use crate::{
    probe::probe,
    record::{self, Entry},
    registry::Registry,
};

const INTERVAL: Duration = Duration::from_secs(1);
/// A server that has just begun or failed is checked this soon, then less and less often.
const FIRST_INTERVAL: Duration = Duration::from_millis(50);
const SILENCE_STEP: Duration = Duration::from_millis(250);

struct Prober {
    registry: Arc<Registry>,
    transport: Arc<Transport>,
    running: HashMap<Key, (Arc<Entry>, AbortOnDropHandle<()>)>,
}

pub(crate) async fn run(registry: Arc<Registry>, checked: Gauge) {
    let (mut feed, mut share) = (registry.ledger.feed(), registry.leases.share.subscribe());
    let transport =
        Arc::new(Transport::for_checks(registry.options.guard.clone(), registry.options.tls.clone()));
    let mut prober = Prober { registry: registry.clone(), transport, running: HashMap::new() };
    loop {
        {
            let view = registry.ledger.read();
            prober.running.retain(|key, _| view.get(key).is_some());
            record::entries(&view).for_each(|entry| prober.follow(&entry.key(), Some(entry)));
        }
        loop {
            checked.set(prober.running.len() as i64);
            let update = tokio::select! {
                update = feed.next() => update,
                _ = share.changed() => None,
            };
            let Some(update) = update else { break };
            for (key, record) in &update.changes {
                prober.follow(key, record.as_ref().and_then(|record| record.entry()));
            }
        }
    }
}

impl Prober {
    fn follow(&mut self, key: &Key, entry: Option<&Entry>) {
        let is_checked = |entry: &&Entry| {
            entry.instance.check.as_ref().is_some_and(|check| check.kind() != CheckKind::None)
                && self.registry.leases.share.borrow().has(&entry.instance.service, &key.name)
        };
        let Some(entry) = entry.filter(is_checked) else { return drop(self.running.remove(key)) };
        let is_current = |(running, _): &(Arc<Entry>, _)| {
            running.lease_id == entry.lease_id && running.is_checked_like(&entry.instance)
        };
        if !self.running.get(key).is_some_and(is_current) {
            // The copy lives as long as the instance, and metadata can be most of it.
            let mut entry = entry.clone();
            entry.instance.metadata.clear();
            let entry = Arc::new(entry);
            let task =
                tokio::spawn(keep_checking(self.registry.clone(), self.transport.clone(), entry.clone()));
            self.running.insert(key.clone(), (entry, AbortOnDropHandle::new(task)));
        }
    }
}

async fn keep_checking(registry: Arc<Registry>, transport: Arc<Transport>, entry: Arc<Entry>) {
    let check = entry.instance.check.clone().unwrap_or_default();
    let dial = || {
        let tls = registry.tls_of(&entry.instance.service);
        transport.endpoint_of(&entry.instance, Some(&check.port), tls.as_ref())
    };
    let Some(mut endpoint) = dial() else { return };
    let (mut channel, key) = (Channel::to_endpoints(vec![endpoint.clone()]), entry.key());
    let mut interval = FIRST_INTERVAL;
    loop {
        // The service's policy may have turned TLS on or off.
        if let Some(other) = dial().filter(|other| *other != endpoint) {
            (channel, endpoint) = (Channel::to_endpoints(vec![other.clone()]), other);
        }
        let stored = registry.ledger.read().get(&key).and_then(|record| record.entry()).map(Entry::health);
        // A healthy server gets a second chance, since it may only have closed a connection.
        let verdict = async {
            match probe(&channel, &check).await {
                Err(_) if stored == Some(InstanceStatus::Serving) => probe(&channel, &check).await,
                verdict => verdict,
            }
        };
        let verdict = tokio::select! {
            biased;
            verdict = Box::pin(verdict) => verdict,
            () = silence(entry.lease()) => Err(format!("no answer to a health check in {:?}", entry.lease())),
        };
        let health = if verdict.is_ok() { InstanceStatus::Serving } else { InstanceStatus::Unhealthy };
        if stored != Some(health) {
            interval = FIRST_INTERVAL;
            let reason = verdict.err().unwrap_or_default();
            let (service, id) = (&*entry.instance.service, &*key.name);
            match registry.set_health(&entry, health, reason.clone()).await.map(|()| stored) {
                Ok(Some(InstanceStatus::Serving)) => {
                    tracing::warn!(service, id, reason, "an instance is unhealthy")
                }
                Ok(Some(InstanceStatus::Unhealthy)) => tracing::info!(service, id, "an instance is healthy"),
                _ => {}
            }
        }
        interval = if health == InstanceStatus::Serving { INTERVAL } else { (interval * 2).min(INTERVAL) };
        time::sleep(FIRST_INTERVAL).await;
        let rest = (interval - FIRST_INTERVAL).mul_f32(0.8 + fastrand::f32() / 5.0);
        let _ = time::timeout(rest, endpoint.disconnected()).await;
    }
}

/// Waits in steps, so that time in which this process was frozen is not held against the instance.
async fn silence(limit: Duration) {
    for _ in 0..limit.as_millis().div_ceil(SILENCE_STEP.as_millis()) {
        time::sleep(SILENCE_STEP).await;
    }
}
