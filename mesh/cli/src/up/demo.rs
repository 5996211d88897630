//! The instances of `weft up --demo`.

use std::net::Ipv4Addr;

use tokio::{net::TcpListener, task::JoinSet};
use tokio_util::sync::CancellationToken;
use weft_client::{Mesh, Registration};

use crate::demo::{SERVICE, router};

#[derive(Default)]
pub(super) struct Demo {
    stop: CancellationToken,
    instances: JoinSet<Result<(), weft_client::Error>>,
}

impl Demo {
    pub(super) async fn start(mesh: Mesh) -> anyhow::Result<Self> {
        let mut demo = Self::default();
        for version in ["v1", "v2"] {
            let (listener, router) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?, router(version)?);
            let registration = Registration::new(SERVICE).version(version).expose();
            let (mesh, stopped) = (mesh.clone(), demo.stop.clone().cancelled_owned());
            demo.instances.spawn(async move { mesh.serve(registration, router, listener, stopped).await });
        }
        Ok(demo)
    }

    pub(super) async fn stop(self) {
        self.stop.cancel();
        self.instances.join_all().await;
    }
}
