//! Keeps a channel's target current: with the registry, and with what the instances offer.

use std::sync::Arc;

use tokio::sync::watch;
use weft_proto::{Error, ServiceName};
use weft_wire::AddressGuard;

use crate::{
    Mesh,
    call::{Blueprint, Target, Upstream},
    directory::{Directory, Listing},
    schema::Schemas,
};

/// Nothing until the registry first answers or fails. Once it has answered, later failures are ignored.
pub(crate) type Resolved = Option<Result<(), Error>>;

pub(crate) async fn follow(
    mesh: Mesh,
    service: ServiceName,
    upstream: Arc<Upstream>,
    resolve: watch::Sender<Resolved>,
) {
    let (mut updates, mut directory) = (mesh.watch(Some(&service)), Directory::default());
    let mut schemas = Schemas::new(AddressGuard::default(), mesh.transport().tls.clone());
    let (unlisted, mut has_answer) = (Listing::default(), false);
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
            Some(()) = schemas.learned() => {}
            else => return,
        }
        let listing = directory.services.get(&service).unwrap_or(&unlisted);
        schemas.follow(listing.serving(), listing.policy.tls.as_ref());
        let known: Vec<_> = schemas.known().cloned().collect();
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
