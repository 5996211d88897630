//! The handle on a mesh's control plane.

use std::{collections::HashMap, convert::Infallible, env, path::PathBuf, sync::Arc};

use http::{HeaderValue, Request, Response};
use parking_lot::Mutex;
use tower::{Service, util::BoxCloneSyncService};
use weft_proto::{
    ServiceName, config::config_service_client::ConfigServiceClient,
    discovery::discovery_service_client::DiscoveryServiceClient,
};
use weft_tls::{ClientFiles, Connector};
use weft_wire::{Address, AddressGuard};

use crate::{
    Channel, Error,
    channel::WeakChannel,
    failover::{self, Door},
    transport::Transport,
};

/// Where `weft up` listens for the mesh's own services.
pub const DEFAULT_MESH: &str = "127.0.0.1:7400";

/// Resolving a service with thousands of instances takes more than gRPC's default of 4 MiB.
const MAX_REPLY_BYTES: usize = 256 << 20;

/// A channel to the mesh's own services, for their generated clients. It adds the token.
pub type Control = BoxCloneSyncService<Request<tonic::body::Body>, Response<tonic::body::Body>, Infallible>;

/// A handle on a mesh. It connects when first used, and clones share everything.
#[derive(Clone)]
pub struct Mesh(Arc<Shared>);

struct Shared {
    control: Control,
    transport: Transport,
    channels: Mutex<HashMap<ServiceName, WeakChannel>>,
}

/// Says how to reach a mesh.
#[derive(Clone)]
pub struct MeshBuilder {
    addresses: String,
    token: String,
    zone: String,
    tls_files: ClientFiles,
    connector: Option<Connector>,
}

impl MeshBuilder {
    /// Sends this token with each call to the mesh.
    pub fn token(self, token: impl Into<String>) -> Self {
        Self { token: token.into(), ..self }
    }

    /// Prefers instances in this zone, and registers in it.
    pub fn zone(self, zone: impl Into<String>) -> Self {
        Self { zone: zone.into(), ..self }
    }

    /// Trusts only the authorities in this PEM file, for the mesh and for services. The default is the system's.
    pub fn tls_ca(mut self, ca: impl Into<PathBuf>) -> Self {
        self.tls_files.ca = Some(ca.into());
        self
    }

    /// Shows this certificate to the mesh and to services that ask for one. Both files are PEM.
    pub fn tls_identity(mut self, cert: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        (self.tls_files.cert, self.tls_files.key) = (Some(cert.into()), Some(key.into()));
        self
    }

    /// For a process that has loaded its files already.
    #[doc(hidden)]
    pub fn connector(self, connector: Connector) -> Self {
        Self { connector: Some(connector), ..self }
    }

    /// Checks the settings and gives the handle.
    pub fn build(self) -> Result<Mesh, Error> {
        let tls = self.connector.map_or_else(|| Connector::new(&self.tls_files), Ok).map_err(Error::Tls)?;
        let transport = Transport::new(1, AddressGuard::default(), tls.clone(), self.zone);
        let addresses = parse_mesh_addresses(&self.addresses)?;
        let authorization = match self.token.trim() {
            "" => None,
            token => {
                let mut value = HeaderValue::try_from(format!("Bearer {token}")).map_err(|_| Error::Token)?;
                value.set_sensitive(true);
                Some(value)
            }
        };
        let doors = addresses.into_iter().map(|(address, is_tls)| Door {
            address,
            is_tls,
            tls: tls.clone(),
            authorization: authorization.clone(),
        });
        Ok(Mesh::new(failover::control(doors.collect()), transport))
    }
}

/// Each address of [`Mesh::at`], and whether it asks for TLS.
pub fn parse_mesh_addresses(addresses: &str) -> Result<Vec<(Address, bool)>, Error> {
    let parse = |text: &str| {
        let text = text.trim().trim_end_matches('/').to_ascii_lowercase();
        match text.strip_prefix("https://") {
            Some(rest) => Address::with_default_port(rest, 443).map(|address| (address, true)),
            None => text.trim_start_matches("http://").parse().map(|address| (address, false)),
        }
    };
    addresses.split(',').map(parse).collect::<Result<_, _>>().map_err(Error::Address)
}

impl Mesh {
    /// A mesh at `HOST:PORT` or `https://HOST:PORT`, or at several such addresses between commas.
    /// They may run different roles. Each service is called on a healthy one that has it.
    pub fn at(addresses: impl Into<String>) -> MeshBuilder {
        MeshBuilder {
            addresses: addresses.into(),
            token: String::new(),
            zone: String::new(),
            tls_files: ClientFiles::default(),
            connector: None,
        }
    }

    /// The mesh that `WEFT_MESH`, `WEFT_TOKEN`, `WEFT_ZONE`, `WEFT_TLS_CA`, `WEFT_TLS_CERT` and
    /// `WEFT_TLS_KEY` describe. By default, that of `weft up`.
    pub fn from_env() -> Result<Self, Error> {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let builder = Self::at(variable("WEFT_MESH").unwrap_or_else(|| DEFAULT_MESH.to_owned()));
        MeshBuilder { tls_files: ClientFiles::from_env(), ..builder }
            .token(variable("WEFT_TOKEN").unwrap_or_default())
            .zone(variable("WEFT_ZONE").unwrap_or_default())
            .build()
    }

    /// A mesh whose services run in this process.
    pub fn in_process<S>(services: S) -> Self
    where
        S: Service<Request<tonic::body::Body>, Response = Response<tonic::body::Body>, Error = Infallible>,
        S: Clone + Send + Sync + 'static,
        S::Future: Send,
    {
        Self::new(
            Control::new(services),
            Transport::new(1, AddressGuard::default(), Connector::default(), String::new()),
        )
    }

    fn new(control: Control, transport: Transport) -> Self {
        Self(Arc::new(Shared { control, transport, channels: Mutex::default() }))
    }

    /// A channel to the instances of `service`, for any generated tonic client.
    ///
    /// It follows the registry, and goes on with the last state while the mesh is down.
    /// Call this within a tokio runtime.
    pub fn channel(&self, service: &str) -> Result<Channel, Error> {
        let service: ServiceName = service.parse()?;
        let mut channels = self.0.channels.lock();
        if let Some(channel) = channels.get(&service).and_then(WeakChannel::upgrade) {
            return Ok(channel);
        }
        channels.retain(|_, channel| channel.upgrade().is_some());
        let channel = Channel::watching(self, service.clone());
        channels.insert(service, channel.downgrade());
        Ok(channel)
    }

    /// A channel to the mesh's own services.
    pub fn control(&self) -> Control {
        self.0.control.clone()
    }

    /// A client of the registry.
    pub fn discovery(&self) -> DiscoveryServiceClient<Control> {
        DiscoveryServiceClient::new(self.control()).max_decoding_message_size(MAX_REPLY_BYTES)
    }

    /// A client of the config service. [`Mesh::config`] is the easy way to read from it.
    pub fn config_service(&self) -> ConfigServiceClient<Control> {
        ConfigServiceClient::new(self.control()).max_decoding_message_size(MAX_REPLY_BYTES)
    }

    pub(crate) fn transport(&self) -> &Transport {
        &self.0.transport
    }
}
