//! Tells Spring applications to read their config again, since they cannot watch it.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures_util::{StreamExt, stream};
use http::{Request, header::CONTENT_TYPE};
use prometheus_client::metrics::{counter::Counter, family::Family};
use tokio::{sync::watch, time};
use tokio_util::task::AbortOnDropHandle;
use tower::ServiceExt;
use weft_client::{Channel, directory::Listing, transport::Transport};
use weft_proto::{
    Error, ServiceName,
    discovery::{Instance, Protocol, TlsPolicy},
};
use weft_store::{Key, View};
use weft_wire::Body;

use crate::{
    catalog::Catalog,
    query::Asked,
    records::{Record, Records, SPRING_READS},
    reply::{Read, Shape},
};

const DEFAULT_PATH: &str = "/actuator/refresh";
const MAX_READS: usize = 20_000;
const MAX_READS_OF_ONE: usize = 100;
const AT_ONCE: usize = 16;
const CALL_TIME: Duration = Duration::from_secs(60);
const PAUSES: [u64; 4] = [0, 1, 5, 30];

pub(crate) struct Refresher {
    catalog: Arc<Catalog>,
    transport: Arc<Transport>,
    pub(crate) results: Family<[(&'static str, &'static str); 1], Counter>,
    services: BTreeMap<ServiceName, (watch::Sender<Known>, AbortOnDropHandle<()>)>,
}

/// A service's instances, and how to reach them.
struct Known {
    instances: Vec<Instance>,
    tls: Option<TlsPolicy>,
}

/// Notes what a client has read, so that only a change to that refreshes it, also after a restart.
pub(super) fn remember(records: &Arc<Records>, asked: &Asked) {
    let Ok(query) = asked.check() else { return };
    let rest =
        format!("{}:{}:{}", query.applications.join(","), query.profiles.join(","), query.labels.join(","));
    let owners = asked.reader.as_ref().map_or(query.applications, |service| vec![service.to_string()]);
    for owner in owners {
        let (view, name) = (records.ledger.read(), format!("{owner}:{rest}"));
        if view.get(&Key::new(SPRING_READS, &name)).is_none()
            && reads_of(&view, &owner).count() < MAX_READS_OF_ONE
        {
            let records = records.clone();
            tokio::spawn(async move { records.remember(SPRING_READS, name, MAX_READS).await });
        }
    }
}

fn reads_of(view: &View<Record>, service: &str) -> impl Iterator<Item = Asked> + use<> {
    let prefix = format!("{service}:");
    let names = view.group(SPRING_READS, &prefix).map_while(|(name, _)| name.strip_prefix(&prefix));
    let asked = names.filter_map(|name| {
        let [application, profiles, label] =
            Vec::from_iter(name.splitn(3, ':').map(String::from)).try_into().ok()?;
        Some(Asked { application, profiles, label, reader: None })
    });
    Vec::from_iter(asked).into_iter()
}

/// The port named `management`, or else the first that is not gRPC.
fn port(instance: &Instance) -> Option<&str> {
    let ports = instance.ports.iter().filter(|port| port.protocol() != Protocol::Grpc);
    ports.min_by_key(|port| port.name != "management").map(|port| &*port.name)
}

impl Refresher {
    pub(crate) fn new(catalog: Arc<Catalog>, transport: Transport) -> Self {
        Self {
            catalog,
            transport: Arc::new(transport),
            results: Family::default(),
            services: BTreeMap::new(),
        }
    }

    /// Takes note of a service's instances.
    pub(crate) fn follow(&mut self, service: &ServiceName, listing: Option<&Listing>) {
        let instances = listing.into_iter().flat_map(|listing| listing.all());
        let instances: Vec<_> = instances.filter(|instance| port(instance).is_some()).cloned().collect();
        let tls = listing.and_then(|listing| listing.policy.tls.clone());
        if instances.is_empty() {
            self.services.remove(service);
        } else if let Some((known, _)) = self.services.get(service) {
            known.send_replace(Known { instances, tls });
        } else {
            let (sender, known) = watch::channel(Known { instances, tls });
            let (catalog, transport, results) =
                (self.catalog.clone(), self.transport.clone(), self.results.clone());
            let task =
                tokio::spawn(Service { name: service.clone(), catalog, transport, results, known }.run());
            self.services.insert(service.clone(), (sender, AbortOnDropHandle::new(task)));
        }
    }
}

struct Service {
    name: ServiceName,
    catalog: Arc<Catalog>,
    transport: Arc<Transport>,
    results: Family<[(&'static str, &'static str); 1], Counter>,
    known: watch::Receiver<Known>,
}

impl Service {
    async fn run(self) {
        let (mut changes, service) = (self.catalog.changes.subscribe(), Arc::new(self));
        let (mut versions, mut _round) = (foldhash::HashMap::default(), None);
        loop {
            let mut has_changed = false;
            for read in service.reads() {
                if let Ok(reply) = service.catalog.read(&read).await {
                    has_changed |=
                        versions.insert(read, reply.version.clone()).is_some_and(|old| old != reply.version);
                }
            }
            if has_changed {
                // A newer round takes over from one that still waits for a slow instance.
                _round = Some(AbortOnDropHandle::new(tokio::spawn(service.clone().refresh_all())));
            }
            if changes.changed().await.is_err() {
                return;
            }
        }
    }

    fn reads(&self) -> Vec<Read> {
        let by_name = Asked { application: self.name.to_string(), ..Asked::default() };
        let asked = reads_of(&self.catalog.owners.records.ledger.read(), &self.name).chain([by_name]);
        asked
            .map(|asked| Read { asked, shape: Shape::Version, keep_encrypted: true, keep_placeholders: true })
            .collect()
    }

    async fn refresh_all(self: Arc<Self>) {
        let mut left = self.known.borrow().instances.clone();
        for pause in PAUSES {
            time::sleep(Duration::from_secs(pause)).await;
            left.retain(|instance| {
                self.known.borrow().instances.iter().any(|current| current.id == instance.id)
            });
            let calls =
                stream::iter(left).map(|instance| self.clone().refresh(instance)).buffer_unordered(AT_ONCE);
            left = calls.collect::<Vec<_>>().await.into_iter().flatten().collect();
        }
    }

    /// Gives the instance back if it is worth another try.
    async fn refresh(self: Arc<Self>, instance: Instance) -> Option<Instance> {
        let endpoint =
            self.transport.endpoint_of(&instance, port(&instance), self.known.borrow().tls.as_ref())?;
        let channel = Channel::to_endpoints(vec![endpoint]);
        let path =
            instance.metadata.get("refresh_path").map(String::as_str).filter(|path| path.starts_with('/'));
        let request = Request::post(path.unwrap_or(DEFAULT_PATH)).header(CONTENT_TYPE, "application/json");
        let (cause, is_final) =
            match time::timeout(CALL_TIME, channel.oneshot(request.body(Body::default()).ok()?)).await {
                Ok(Ok(reply)) => match (reply.extensions().get::<Error>(), reply.status()) {
                    (Some(error), _) => (Some(error.to_string()), false),
                    (None, status) if status.is_success() => (None, true),
                    (None, status) => (Some(format!("it answered {status}")), !status.is_server_error()),
                },
                Err(_) => (Some("it does not answer".to_owned()), false),
            };
        self.results.get_or_create(&[("result", if cause.is_none() { "ok" } else { "failed" })]).inc();
        if let Some(cause) = cause {
            tracing::warn!(
                service = &*self.name,
                id = instance.id,
                cause,
                "cannot refresh a Spring application"
            );
        }
        (!is_final).then_some(instance)
    }
}
