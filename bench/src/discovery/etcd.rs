//! etcd as a registry: a lease and a key for each instance. The value is what Weft is sent.

use anyhow::{Context, Result};
use bytes::Bytes;
use h2::SendStream;
use prost::Message;

use super::client::{Listed, Renewal};
use super::instance::Instance;
use super::proto;
use crate::etcd;
use crate::grpc::{self, Channel, Method};
use crate::message::{self, Reader};

pub struct Client {
    channel: Channel,
    methods: Methods,
    /// As in etcd's own client, one stream carries all renewals.
    keep_alive: Option<(SendStream<Bytes>, Reader)>,
}

#[derive(Clone)]
struct Methods {
    grant: Method,
    put: Method,
    keep_alive: Method,
    range: Method,
}

impl Client {
    pub fn new(port: u16, channel: Channel) -> Result<Self> {
        let methods = Methods {
            grant: Method::new(port, etcd::GRANT)?,
            put: Method::new(port, etcd::PUT)?,
            keep_alive: Method::new(port, etcd::KEEP_ALIVE)?,
            range: Method::new(port, etcd::RANGE)?,
        };
        Ok(Self { channel, methods, keep_alive: None })
    }

    pub fn share(&self) -> Self {
        Self { channel: self.channel.clone(), methods: self.methods.clone(), keep_alive: None }
    }

    pub async fn grant(&mut self, instance: &Instance) -> Result<()> {
        let request = etcd::GrantRequest { ttl: instance.lease.as_secs() as i64, id: lease_id(instance) };
        self.methods.grant.unary(&mut self.channel, message::encode(&request)).await.map(drop)
    }

    pub async fn put(&mut self, instance: &Instance) -> Result<()> {
        let request = etcd::PutRequest {
            key: format!("{}/{}", instance.service, instance.id()),
            value: proto::Instance::from(instance).encode_to_vec(),
            lease: lease_id(instance),
        };
        self.methods.put.unary(&mut self.channel, message::encode(&request)).await.map(drop)
    }

    pub async fn keep_alive(&mut self, instance: &Instance) -> Result<Renewal> {
        let request = message::encode(&etcd::KeepAliveRequest { id: lease_id(instance) });
        let replies = match &mut self.keep_alive {
            Some((requests, replies)) => {
                requests.send_data(request, false)?;
                replies
            }
            unopened => {
                let (response, mut requests) =
                    grpc::open(&mut self.channel, self.methods.keep_alive.request()).await?;
                requests.send_data(request, false)?;
                &mut unopened.insert((requests, grpc::accept(response).await?.1)).1
            }
        };
        let reply = replies.next().await?.context("the stream of renewals ended")?;
        let ttl = message::decode::<etcd::KeepAliveResponse>(&reply)?.ttl;
        Ok(if ttl > 0 { Renewal::Extended } else { Renewal::Evicted })
    }

    pub async fn range(&mut self, service: &str) -> Result<Vec<Listed>> {
        let reply = self.methods.range.unary(&mut self.channel, message::encode(&keys(service))).await?;
        message::decode::<etcd::RangeResponse>(&reply)?.kvs.iter().map(listed).collect()
    }
}

/// Zero would ask etcd to choose.
fn lease_id(instance: &Instance) -> i64 {
    instance.number as i64 + 1
}

/// `0` is the character after `/`.
fn keys(service: &str) -> etcd::Keys {
    etcd::Keys { key: format!("{service}/"), range_end: format!("{service}0") }
}

fn listed(stored: &etcd::KeyValue) -> Result<Listed> {
    Ok(proto::Instance::decode(&stored.value[..])?.into())
}

pub fn watch(service: &str) -> (&'static str, Bytes) {
    (etcd::WATCH, message::encode(&etcd::WatchRequest { create_request: keys(service) }))
}

pub fn read_news(message: &[u8]) -> Result<Vec<Listed>> {
    message::decode::<etcd::WatchResponse>(message)?.events.iter().map(|event| listed(&event.kv)).collect()
}
