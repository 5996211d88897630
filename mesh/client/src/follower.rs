//! Keeps a channel's target current: with the registry, and with what the instances offer.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::{sync::watch, task::JoinSet};
use weft_proto::{Error, ServiceName, discovery::Instance};
use weft_wire::AddressGuard;

use crate::{
    Channel, Mesh,
    call::{Blueprint, Target, Upstream},
    directory::{Directory, Listing},
    schema::{Schema, learn},
    transport::Transport,
};

const LEARNING_TIME: Duration = Duration::from_secs(10);

/// Nothing until the registry first answers or fails. Once it has answered, later failures are ignored.
pub(crate) type Resolved = Option<Result<(), Error>>;

/// Learns which methods are idempotent, from one instance of each version.
#[derive(Default)]
struct Schemas {
    /// By version: the instance that was asked, and its answer.
    known: BTreeMap<String, (Instance, Option<Arc<Schema>>)>,
    asking: JoinSet<(String, Option<Schema>)>,
}

impl Schemas {
    fn follow(&mut self, listing: &Listing) {
        self.known.retain(|_, (asked, _)| listing.instances.get(&asked.id) == Some(asked));
        for instance in listing.serving() {
            if !self.known.contains_key(&instance.version) {
                self.known.insert(instance.version.clone(), (instance.clone(), None));
                let endpoint = Transport::for_checks(AddressGuard::default()).endpoint_of(instance, None);
                let (version, channel) =
                    (instance.version.clone(), Channel::to_endpoints(endpoint.into_iter().collect()));
                let learned = tokio::time::timeout(LEARNING_TIME, learn(channel));
                self.asking.spawn(async move { (version, learned.await.ok().and_then(Result::ok)) });
            }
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
            Some(Ok((version, schema))) = schemas.asking.join_next() => {
                schemas.known.entry(version).and_modify(|(_, known)| *known = schema.map(Arc::new));
            }
            else => return,
        }
        let listing = directory.services.get(&service).unwrap_or(&unlisted);
        schemas.follow(listing);
        let known: Vec<_> = schemas.known.values().filter_map(|(_, schema)| schema.clone()).collect();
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
