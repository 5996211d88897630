//! One caller of a registry, in that registry's protocol.

use anyhow::Result;

use super::instance::Instance;
use super::{etcd, eureka, proto, weft};
use crate::grpc;

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Weft,
    Etcd,
    Eureka,
}

pub enum Client {
    Weft(Box<weft::Client>),
    Etcd(Box<etcd::Client>),
    Eureka(eureka::Client),
}

pub enum Renewal {
    Extended,
    Evicted,
}

/// An instance as a server reports it.
#[derive(PartialEq)]
pub struct Listed {
    pub id: String,
    pub version: String,
}

impl From<proto::Instance> for Listed {
    fn from(instance: proto::Instance) -> Self {
        Self { id: instance.id, version: instance.version }
    }
}

impl Protocol {
    pub fn multiplexes(self) -> bool {
        self != Self::Eureka
    }

    /// The instances in a message that a watcher got.
    pub fn read_news(self, message: &[u8]) -> Result<Vec<Listed>> {
        match self {
            Self::Weft => weft::read_news(message),
            Self::Etcd => etcd::read_news(message),
            Self::Eureka => eureka::read_application(message),
        }
    }
}

impl Client {
    pub async fn connect(protocol: Protocol, port: u16) -> Result<Self> {
        Ok(match protocol {
            Protocol::Weft => Self::Weft(weft::Client::new(port, grpc::connect(port).await?)?.into()),
            Protocol::Etcd => Self::Etcd(etcd::Client::new(port, grpc::connect(port).await?)?.into()),
            Protocol::Eureka => Self::Eureka(eureka::Client::connect(port).await?),
        })
    }

    /// Another caller on the same connection, if the protocol multiplexes.
    pub fn share(&self) -> Option<Self> {
        match self {
            Self::Weft(client) => Some(Self::Weft(client.clone())),
            Self::Etcd(client) => Some(Self::Etcd(client.share().into())),
            Self::Eureka(_) => None,
        }
    }

    pub async fn register(&mut self, instance: &Instance) -> Result<()> {
        if let Self::Etcd(client) = self {
            client.grant(instance).await?;
        }
        self.store(instance).await
    }

    /// Enough for an instance that has registered before.
    pub async fn store(&mut self, instance: &Instance) -> Result<()> {
        match self {
            Self::Weft(client) => client.register(instance).await,
            Self::Etcd(client) => client.put(instance).await,
            Self::Eureka(client) => client.register(instance).await,
        }
    }

    pub async fn renew(&mut self, instance: &Instance) -> Result<Renewal> {
        match self {
            Self::Weft(client) => client.renew(instance).await,
            Self::Etcd(client) => client.keep_alive(instance).await,
            Self::Eureka(client) => client.renew(instance).await,
        }
    }

    pub async fn list(&mut self, service: &str) -> Result<Vec<Listed>> {
        match self {
            Self::Weft(client) => client.resolve(service).await,
            Self::Etcd(client) => client.range(service).await,
            Self::Eureka(client) => client.list(service).await,
        }
    }
}
