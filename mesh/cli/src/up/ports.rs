//! The ports of one process.

use std::{io::ErrorKind, net::SocketAddr};

use anyhow::anyhow;
use weft_server::listener::Listener;
use weft_tls::Acceptor;

use super::{Role, Up, certificates::Certificates};
use crate::settings::{ListenAddress, Settings};

/// Every process has an admin port, for its health and metrics.
#[derive(Clone, Copy)]
pub(super) struct Ports<T> {
    pub(super) gateway: Option<T>,
    pub(super) mesh: Option<T>,
    pub(super) admin: T,
}

impl Ports<Listener> {
    pub(super) fn bind(up: &Up, settings: &Settings, tls: &Certificates) -> anyhow::Result<Self> {
        let (listen, has_mesh) = (&settings.listen, up.runs_control());
        Ok(Self {
            gateway: up
                .runs(Role::Gateway)
                .then(|| bind("gateway", listen.gateway, &tls.gateway))
                .transpose()?,
            mesh: has_mesh.then(|| bind("mesh", listen.mesh, &tls.mesh)).transpose()?,
            admin: bind("admin", listen.admin, &tls.admin)?,
        })
    }

    pub(super) fn addresses(&self) -> Ports<SocketAddr> {
        let [gateway, mesh] =
            [&self.gateway, &self.mesh].map(|listener| listener.as_ref().map(Listener::address));
        Ports { gateway, mesh, admin: self.admin.address() }
    }
}

fn bind(
    name: &str,
    ListenAddress(address): ListenAddress,
    tls: &Option<Acceptor>,
) -> anyhow::Result<Listener> {
    let listener = Listener::bind(address).map(|listener| listener.with_tls(tls.clone()));
    listener.map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => {
            anyhow!("listen.{name}: {address} is in use. Stop the program that has it, or set listen.{name} in weft.yaml")
        }
        _ => anyhow!("listen.{name}: cannot listen on {address}: {error}"),
    })
}
