//! The gateway's routes: those of the settings file, and then those from the config service.

use std::{path::Path, sync::Arc};

use serde::{Deserialize, de::IgnoredAny};
use tokio::sync::{Mutex, watch};
use weft_client::Mesh;
use weft_config::GATEWAY_APPLICATION;
use weft_gateway::{
    Gateway,
    settings::{ExtraRoutes, GatewaySettings},
};
use weft_proto::units;

const LOCAL_COPY: &str = "gateway-routes.bin";
/// How many slips of the finger away from `routes` a key is taken for a typo.
const NEAR_MISS: usize = 2;

/// The config holds every application's shared keys too, so unknown ones are no fault.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Published {
    #[serde(deserialize_with = "units::section")]
    gateway: ExtraRoutes,
    routes: Option<IgnoredAny>,
}

impl Published {
    fn check_spelling(&self) -> Result<(), String> {
        if self.routes.is_some() && self.gateway.is_empty() {
            return Err("routes: these belong under `gateway`".to_owned());
        }
        let is_near = |key: &&str| strsim::osa_distance(&key.to_lowercase(), "routes") <= NEAR_MISS;
        match self.gateway.other_keys().find(is_near) {
            Some(key) if !self.gateway.is_stated() => Err(format!("gateway.{key}: did you mean `routes`?")),
            _ => Ok(()),
        }
    }

    /// Any typo above the list, or a deleted document, would otherwise drop every route.
    fn check_successor(&self, next: &Self) -> Result<(), String> {
        if self.gateway.is_empty() || next.gateway.is_stated() {
            return Ok(());
        }
        Err("gateway.routes is missing: write `routes: []` to remove all published routes".to_owned())
    }
}

pub(super) struct Routes {
    gateway: Arc<Gateway>,
    from_file: watch::Sender<GatewaySettings>,
    /// Locked while the gateway takes a change over.
    from_config: Mutex<Arc<Published>>,
    is_complete: watch::Sender<bool>,
}

impl Routes {
    pub(super) fn new(gateway: Arc<Gateway>, settings: &GatewaySettings) -> Self {
        let is_complete = watch::Sender::new(settings.config_profiles().is_none());
        Self {
            gateway,
            from_file: watch::Sender::new(settings.clone()),
            from_config: Mutex::default(),
            is_complete,
        }
    }

    /// Until then no call may come in, since a learned route would take those that a missing one guards.
    pub(super) fn complete(&self) -> impl Future<Output = ()> + use<> {
        let mut is_complete = self.is_complete.subscribe();
        async move { drop(is_complete.wait_for(|is_complete| *is_complete).await) }
    }

    pub(super) async fn set_from_file(&self, settings: GatewaySettings) -> Result<(), String> {
        let from_config = self.from_config.lock().await;
        self.gateway.reload(settings.with(&from_config.gateway)?).await;
        self.from_file.send_replace(settings);
        Ok(())
    }

    pub(super) fn follow(
        self: Arc<Self>,
        mesh: &Mesh,
        profiles: &[String],
        data: &Path,
    ) -> impl Future<Output = ()> + use<> {
        let from_file = self.from_file.subscribe();
        let config = mesh.config(GATEWAY_APPLICATION).profiles(profiles).local_copy(data.join(LOCAL_COPY));
        let config = config.wait().check(move |published: &Published| {
            published.check_spelling()?;
            from_file.borrow().with(&published.gateway).map(drop)
        });
        let config = config.check_change(Published::check_successor);
        async move {
            let Ok(mut config) = config.load().await else { return };
            let mut published = config.get();
            loop {
                self.set_from_config(published).await;
                published = config.changed().await;
            }
        }
    }

    async fn set_from_config(&self, published: Arc<Published>) {
        let mut from_config = self.from_config.lock().await;
        let settings = self.from_file.borrow().with(&published.gateway);
        match settings {
            Ok(settings) => {
                self.gateway.reload(settings).await;
                tracing::info!(routes = published.gateway.len(), "took the routes from the config service");
                *from_config = published;
                self.is_complete.send_replace(true);
            }
            Err(cause) => tracing::error!(cause, "kept the last good routes"),
        }
    }
}
