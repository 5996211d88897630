//! No acknowledged registration or deregistration is lost, every watcher ends with what the replicas hold,
//! and no live instance is evicted or taken for unhealthy.

use std::{cell::RefCell, collections::BTreeSet};

use futures_util::future::join_all;
use tokio::sync::Mutex;
use weft_client::{Mesh, Registered, Registration, directory::Directory};
use weft_proto::discovery::discovery_service_client::DiscoveryServiceClient;

use super::{Complaint, SHOP, SIDES, Scene, converges, same};
use crate::{faults::journal::Work, support::*};

/// The default.
pub const LEASE: Duration = secs(10);
const CHURN: &str = "churn";
const KEPT: usize = 20;

pub struct Registrations<'a> {
    scene: &'a Scene,
    /// The backends, as the registry had them when they began to serve.
    live: Vec<Instance>,
    _renewals: Vec<Registered>,
    directories: Vec<RefCell<Directory>>,
    /// An audit holds it, so watchers must converge with no later write to nudge them.
    book: Mutex<Book>,
}

#[derive(Default)]
struct Book {
    held: BTreeSet<String>,
    /// Registrations that failed, and so may or may not be stored.
    in_doubt: BTreeSet<String>,
}

fn ids<'a>(instances: impl IntoIterator<Item = &'a Instance>) -> BTreeSet<String> {
    instances.into_iter().map(|instance| instance.id.clone()).collect()
}

async fn list(scene: &Scene, replica: usize, service: &str) -> Result<Vec<Instance>, Complaint> {
    let request = ListInstancesRequest { service: service.into(), page_size: 1000, ..Default::default() };
    let mut registry = DiscoveryServiceClient::new(scene.as_admin(replica));
    Ok(registry.list_instances(request).await?.into_inner().instances)
}

impl<'a> Registrations<'a> {
    pub async fn prepare(scene: &'a Scene) -> Self {
        let mut renewals = Vec::new();
        for (program, backend) in scene.programs.iter().zip(&scene.backends) {
            let registration = Registration::new(SHOP).address(backend.address).expose();
            renewals.push(soon(program.register(registration)).await.unwrap());
        }
        assert_eq!(renewals[0].instance().lease, LEASE.try_into().ok());
        let never_renewed = Instance { lease: None, ..unchecked("dead", "1") };
        drop(soon(scene.operator.register(never_renewed.into())).await.unwrap());
        let live = converges("the backends serve", async || {
            let (live, serving) = (list(scene, 0, SHOP).await?, InstanceStatus::Serving);
            same(Vec::from_iter(live.iter().map(Instance::status)), vec![serving; 2])?;
            same(&list(scene, 1, SHOP).await?, &live)?;
            Ok(live)
        })
        .await;
        let directories = scene.watchers.iter().map(|_| RefCell::default()).collect();
        Self { scene, live, _renewals: renewals, directories, book: Mutex::default() }
    }

    pub async fn run(&self) {
        let watchers = self.scene.watchers.iter().zip(&self.directories);
        tokio::join!(self.churn(), join_all(watchers.map(|(mesh, directory)| self.watch(mesh, directory))));
    }

    async fn watch(&self, mesh: &Mesh, directory: &RefCell<Directory>) {
        let mut updates = mesh.watch(None);
        loop {
            let Ok(update) = updates.recv().await.unwrap() else { continue };
            let mut directory = directory.borrow_mut();
            directory.apply(update);
            let seen = directory.services.get(SHOP).into_iter().flat_map(|shop| shop.all());
            // An instance that was evicted and came back has another `status_time`.
            let phases = self.scene.journal.phases_since(Instant::now());
            assert_eq!(Vec::from_iter(seen.cloned()), self.live, "the live instances changed in {phases:?}");
        }
    }

    async fn churn(&self) {
        let (journal, mut registry) = (&self.scene.journal, self.scene.operator.discovery());
        for number in 0_u64.. {
            sleep(ms(200)).await;
            let (mut book, id) = (self.book.lock().await, format!("{number:08}"));
            let request = RegisterRequest { instance: Some(unchecked(CHURN, &id)), lease_id: id.clone() };
            match journal.attempt(Work::Registration, registry.register(request)).await {
                Ok(_) => book.held.insert(id),
                Err(_) => book.in_doubt.insert(id),
            };
            while book.held.len() > KEPT {
                self.deregister(book.held.pop_first().unwrap()).await;
            }
        }
    }

    async fn deregister(&self, id: String) {
        let request = DeregisterRequest { service: CHURN.into(), id: id.clone(), lease_id: id.clone() };
        let (journal, mut registry) = (&self.scene.journal, self.scene.operator.discovery());
        for attempt in 1.. {
            if let Ok(reply) =
                journal.attempt(Work::Deregistration, registry.deregister(request.clone())).await
            {
                return assert!(reply.get_ref().removed || attempt > 1, "the registration {id} was lost");
            }
            sleep(ms(200)).await;
        }
    }

    pub async fn audit(&self) {
        let mut book = self.book.lock().await;
        let stored = converges("replicas and watchers have the acknowledged registrations", async || {
            let stored = ids(&list(self.scene, 0, CHURN).await?);
            same(&(&stored - &book.in_doubt), &book.held)?;
            same(&ids(&list(self.scene, 1, CHURN).await?), &stored)?;
            for (watcher, directory) in self.directories.iter().enumerate() {
                let directory = directory.borrow();
                let churn = directory.services.get(CHURN);
                let seen = ids(churn.into_iter().flat_map(|churn| churn.all()));
                same((watcher, &seen), (watcher, &stored))?;
            }
            Ok(stored)
        })
        .await;
        book.in_doubt.retain(|id| !stored.contains(id));
        book.held = stored;
        for replica in SIDES {
            assert_eq!(list(self.scene, replica, SHOP).await.unwrap(), self.live);
        }
    }

    /// Without this, a registry that evicts nobody would pass.
    pub async fn assert_the_dead_is_evicted(&self) {
        assert_eq!(list(self.scene, 0, "dead").await.unwrap(), []);
    }
}
