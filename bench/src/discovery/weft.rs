//! Weft's registry through gRPC.

use anyhow::{Context, Result};
use bytes::Bytes;
use uuid::Uuid;

use super::client::{Listed, Renewal};
use super::instance::Instance;
use super::proto;
use crate::grpc::{self, Channel, Method};
use crate::message::{self, Reader};

const NOT_FOUND: &str = "5";

#[derive(Clone)]
pub struct Client {
    channel: Channel,
    register: Method,
    renew: Method,
    resolve: Method,
}

impl Client {
    pub fn new(port: u16, channel: Channel) -> Result<Self> {
        Ok(Self {
            channel,
            register: Method::new(port, proto::REGISTER)?,
            renew: Method::new(port, proto::RENEW)?,
            resolve: Method::new(port, proto::RESOLVE)?,
        })
    }

    pub async fn register(&mut self, instance: &Instance) -> Result<()> {
        let request = proto::RegisterRequest { instance: instance.into(), lease_id: lease_id(instance) };
        self.register.unary(&mut self.channel, message::encode(&request)).await.map(drop)
    }

    pub async fn renew(&mut self, instance: &Instance) -> Result<Renewal> {
        let (service, id) = (instance.service.clone(), instance.id());
        let (response, mut request) = grpc::open(&mut self.channel, self.renew.request()).await?;
        request.send_data(
            message::encode(&proto::RenewRequest { service, id, lease_id: lease_id(instance) }),
            true,
        )?;
        let (head, body) = response.await?.into_parts();
        if head.headers.get("grpc-status").is_some_and(|status| status == NOT_FOUND) {
            return Ok(Renewal::Evicted);
        }
        let mut reply = Reader::new(body);
        reply.next().await?.with_context(|| format!("refused with {:?}", head.headers))?;
        reply.expect_success().await.map(|()| Renewal::Extended)
    }

    pub async fn resolve(&mut self, service: &str) -> Result<Vec<Listed>> {
        let reply = self.resolve.unary(&mut self.channel, query(service)).await?;
        Ok(message::decode::<proto::ResolveResponse>(&reply)?
            .instances
            .into_iter()
            .map(Listed::from)
            .collect())
    }
}

/// As long as one that Weft makes up.
fn lease_id(instance: &Instance) -> String {
    Uuid::from_u128(instance.number as u128).to_string()
}

fn query(service: &str) -> Bytes {
    message::encode(&proto::Query { service: service.into() })
}

pub fn watch(service: &str) -> (&'static str, Bytes) {
    (proto::WATCH, query(service))
}

pub fn read_news(message: &[u8]) -> Result<Vec<Listed>> {
    let changes = message::decode::<proto::WatchResponse>(message)?.changes;
    Ok(changes.into_iter().map(|change| change.instance.into()).collect())
}
