//! No acknowledged publish is lost, and every watcher ends with the latest.

use futures_util::future::join_all;
use serde::Deserialize;
use tokio::sync::Mutex;
use weft_client::Config;
use weft_proto::config::{GetDocumentRequest, PublishRequest, config_service_client::ConfigServiceClient};

use super::{Complaint, SHOP, SIDES, Scene, converges, same};
use crate::{faults::journal::Work, support::*};

const DOCUMENT: &str = "shop.yml";
const LATEST: u32 = 0;

#[derive(Deserialize)]
struct Settings {
    number: u64,
}

pub struct Publishes<'a> {
    scene: &'a Scene,
    watchers: Vec<Config<Settings>>,
    /// Each version with its number. An audit holds it, so no later write nudges the watchers.
    acknowledged: Mutex<Vec<(u32, u64)>>,
}

fn content(number: u64) -> String {
    format!("number: {number}\n")
}

async fn publish(scene: &Scene, number: u64) -> Result<u32, Status> {
    let request = PublishRequest { name: DOCUMENT.into(), content: content(number), ..Default::default() };
    Ok(scene.operator.config_service().publish(request).await?.into_inner().document.unwrap().version)
}

async fn read(replica: &Client, version: u32) -> Result<String, Complaint> {
    let request = GetDocumentRequest { name: DOCUMENT.into(), version };
    Ok(ConfigServiceClient::new(replica.clone()).get_document(request).await?.into_inner().content)
}

impl<'a> Publishes<'a> {
    pub async fn prepare(scene: &'a Scene) -> Self {
        let version = publish(scene, 0).await.unwrap();
        let loads = scene.watchers.iter().map(async |mesh| mesh.config(SHOP).wait().load().await.unwrap());
        Self { scene, watchers: soon(join_all(loads)).await, acknowledged: Mutex::new(vec![(version, 0)]) }
    }

    pub async fn run(&self) {
        for number in 1.. {
            sleep(ms(250)).await;
            let mut acknowledged = self.acknowledged.lock().await;
            if let Ok(version) = self.scene.journal.attempt(Work::Publish, publish(self.scene, number)).await
            {
                assert!(
                    version > acknowledged.last().unwrap().0,
                    "version {version} follows {acknowledged:?}"
                );
                acknowledged.push((version, number));
            }
        }
    }

    pub async fn audit(&self) {
        let mut acknowledged = self.acknowledged.lock().await;
        let replicas = SIDES.map(|side| self.scene.as_admin(side));
        for (&(version, number), replica) in acknowledged.iter().zip(replicas.iter().cycle()) {
            let stored =
                converges("an acknowledged version is stored", async || read(replica, version).await);
            assert_eq!(stored.await, content(number), "version {version}");
        }
        // A publish that failed may have been stored after the last that was acknowledged.
        converges("replicas and watchers have the latest config", async || {
            let latest = read(&replicas[0], LATEST).await?;
            same(&read(&replicas[1], LATEST).await?, &latest)?;
            let seen = Vec::from_iter(self.watchers.iter().map(|watcher| content(watcher.get().number)));
            same(seen, vec![latest; self.watchers.len()])
        })
        .await;
        let audited = acknowledged.len() - 1;
        acknowledged.drain(..audited);
    }
}
