//! Keeps a channel's target current: with the registry, and with what the instances offer.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::{
    sync::watch,
    task::{AbortHandle, JoinSet},
    time,
};
use tonic::Code;
use weft_proto::{
    Error, ServiceName,
    discovery::{Instance, Protocol, TlsPolicy},
};
use weft_tls::Connector;
use weft_wire::AddressGuard;

use crate::{
    Channel, Mesh,
    call::{Blueprint, Target, Upstream},
    directory::{Directory, Listing},
    schema::{Schema, learn},
    transport::Transport,
};

const LEARNING_PAUSE: Duration = Duration::from_secs(2);
const LEARNING_TIME: Duration = Duration::from_secs(10);

/// Nothing until the registry first answers or fails. Once it has answered, later failures are ignored.
pub(crate) type Resolved = Option<Result<(), Error>>;

/// Learns which methods are idempotent, from one instance of each version.
#[derive(Default)]
struct Schemas {
    by_version: BTreeMap<String, Asked>,
    /// How they were asked.
    tls: Option<TlsPolicy>,
    asking: JoinSet<Option<Schema>>,
}

struct Asked {
    instance: Instance,
    task: AbortHandle,
    schema: Option<Arc<Schema>>,
}

impl Schemas {
    fn follow(&mut self, listing: &Listing, connector: &Connector) {
        let has_new_tls = std::mem::replace(&mut self.tls, listing.policy.tls.clone()) != self.tls;
        let outdated = self.by_version.extract_if(.., |_, asked| {
            has_new_tls || listing.instances.get(&asked.instance.id) != Some(&asked.instance)
        });
        outdated.for_each(|(_, asked)| asked.task.abort());
        for instance in listing.serving() {
            if !self.by_version.contains_key(&instance.version) {
                let task = self.asking.spawn(ask(instance.clone(), self.tls.clone(), connector.clone()));
                self.by_version.insert(
                    instance.version.clone(),
                    Asked { instance: instance.clone(), task, schema: None },
                );
            }
        }
    }
}

/// Asks until the instance answers, if only to refuse.
async fn ask(instance: Instance, tls: Option<TlsPolicy>, connector: Connector) -> Option<Schema> {
    let endpoint =
        Transport::for_checks(AddressGuard::default(), connector).endpoint_of(&instance, None, tls.as_ref());
    let channel =
        Channel::to_endpoints(vec![endpoint.filter(|endpoint| endpoint.protocol() == Protocol::Grpc)?]);
    loop {
        match time::timeout(LEARNING_TIME, learn(channel.clone())).await {
            Ok(Err(status)) if status.code() == Code::Unavailable => time::sleep(LEARNING_PAUSE).await,
            Ok(learned) => return learned.ok(),
            Err(_) => {}
        }
    }
}

pub(crate) async fn follow(
    mesh: Mesh,
    service: ServiceName,
    upstream: Arc<Upstream>,
    resolve: watch::Sender<Resolved>,
) {
    let (mut updates, mut directory) = (mesh.watch(Some(&service)), Directory::default());
    let (mut schemas, unlisted, mut has_answer) = (Schemas::default(), Listing::default(), false);
    loop {
        tokio::select! {
            Some(update) = updates.recv() => match update {
                Ok(update) => {
                    directory.apply(update);
                    has_answer = true;
                    // What has piled up is built for once.
                    for _ in 0..updates.len() {
                        updates.try_recv().into_iter().flatten().for_each(|update| drop(directory.apply(update)));
                    }
                }
                Err(status) => {
                    if !has_answer {
                        let mut error = Error::from(&status);
                        error.message = format!("cannot resolve {service}: {}", error.message).into();
                        resolve.send_replace(Some(Err(error)));
                    }
                    continue;
                }
            },
            Some(answer) = schemas.asking.join_next_with_id() => {
                let Ok((task, schema)) = answer else { continue };
                if let Some(asked) = schemas.by_version.values_mut().find(|asked| asked.task.id() == task) {
                    asked.schema = schema.map(Arc::new);
                }
            }
            else => return,
        }
        let listing = directory.services.get(&service).unwrap_or(&unlisted);
        schemas.follow(listing, &mesh.transport().tls);
        let known: Vec<_> = schemas.by_version.values().filter_map(|asked| asked.schema.clone()).collect();
        let plan = Blueprint {
            name: &service,
            policy: Some(&listing.policy),
            forced: &listing.forced,
            schemas: &known,
            ..Blueprint::default()
        };
        upstream.swap(Target::new(listing.serving(), plan, mesh.transport()));
        resolve.send_replace(Some(Ok(())));
    }
}
