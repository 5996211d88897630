//! Follows the registry: for the names of applications, and for the instances to refresh.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use tokio::time;
use weft_client::{Mesh, directory::Directory};

use crate::{
    records::{REGISTERED, Records},
    spring::Refresher,
};

const MAX_NAMES: usize = 100_000;
const RETRY: Duration = Duration::from_secs(1);

pub(crate) async fn follow(mesh: Mesh, records: Arc<Records>, mut refresher: Option<Refresher>) {
    let (mut updates, mut directory, mut unsaved) = (mesh.watch(None), Directory::default(), BTreeSet::new());
    loop {
        tokio::select! {
            update = updates.recv() => {
                let Some(update) = update else { return };
                for service in update.into_iter().flat_map(|update| directory.apply(update)).collect::<Vec<_>>() {
                    let listing = directory.services.get(&service);
                    refresher.iter_mut().for_each(|refresher| refresher.follow(&service, listing));
                    if listing.is_some_and(|listing| !listing.instances.is_empty()) && !records.was_registered(&service) {
                        unsaved.insert(service.to_string());
                    }
                }
                // The copy is needed only for refreshing.
                if refresher.is_none() {
                    directory.services.clear();
                }
            }
            () = time::sleep(RETRY), if !unsaved.is_empty() => {}
        }
        let saving = std::mem::take(&mut unsaved)
            .into_iter()
            .map(async |name| (!records.remember(REGISTERED, name.clone(), MAX_NAMES).await).then_some(name));
        unsaved = futures_util::future::join_all(saving).await.into_iter().flatten().collect();
    }
}
