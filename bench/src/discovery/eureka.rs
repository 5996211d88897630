//! Eureka's REST protocol, which the real server and Weft both speak.

use anyhow::{Context, Error, Result, anyhow};
use bytes::Bytes;
use serde_json::{Value, json};

use super::client::{Listed, Renewal};
use super::instance::{Instance, METADATA, PORT};
use crate::http1;

pub struct Client {
    port: u16,
    connection: http1::Connection,
}

impl Client {
    pub async fn connect(port: u16) -> Result<Self> {
        Ok(Self { port, connection: http1::Connection::open(port).await? })
    }

    pub async fn register(&mut self, instance: &Instance) -> Result<()> {
        let body = describe(instance).to_string();
        let request = http1::json_request(self.port, "POST", &path(&instance.service), &body);
        match self.connection.send(&request).await? {
            (204, _) => Ok(()),
            other => Err(unexpected(other)),
        }
    }

    pub async fn renew(&mut self, instance: &Instance) -> Result<Renewal> {
        let (application, id, changed) = (path(&instance.service), instance.id(), changed_at(instance));
        let path = format!("{application}/{id}?status=UP&lastDirtyTimestamp={changed}");
        match self.connection.send(&http1::json_request(self.port, "PUT", &path, "")).await? {
            (200, _) => Ok(Renewal::Extended),
            (404, _) => Ok(Renewal::Evicted),
            other => Err(unexpected(other)),
        }
    }

    pub async fn list(&mut self, service: &str) -> Result<Vec<Listed>> {
        match self.connection.send(&poll(self.port, service)).await? {
            (200, body) => read_application(&body),
            (404, _) => Ok(Vec::new()),
            other => Err(unexpected(other)),
        }
    }
}

fn unexpected((status, body): (u16, Bytes)) -> Error {
    anyhow!("HTTP {status}: {}", String::from_utf8_lossy(&body))
}

fn path(service: &str) -> String {
    format!("/eureka/apps/{}", service.to_uppercase())
}

/// Eureka keeps the registration with the later of these.
fn changed_at(instance: &Instance) -> usize {
    1_700_000_000_000 + instance.revision
}

fn describe(instance: &Instance) -> Value {
    let mut metadata =
        json!({"gRPC_port": PORT.to_string(), "zone": instance.zone(), "version": instance.version()});
    for (key, value) in METADATA {
        metadata[key] = value.into();
    }
    let lease = instance.lease.as_secs();
    json!({"instance": {
        "instanceId": instance.id(),
        "app": instance.service.to_uppercase(),
        "hostName": instance.host(),
        "ipAddr": instance.host(),
        "vipAddress": instance.service,
        "status": "UP",
        "port": {"$": PORT, "@enabled": "true"},
        "dataCenterInfo": {"@class": "com.netflix.appinfo.InstanceInfo$DefaultDataCenterInfo", "name": "MyOwn"},
        "leaseInfo": {"renewalIntervalInSecs": lease / 3, "durationInSecs": lease},
        "lastDirtyTimestamp": changed_at(instance).to_string(),
        "metadata": metadata,
    }})
}

pub fn poll(port: u16, service: &str) -> Bytes {
    http1::request(port, &path(service))
}

pub fn read_application(body: &[u8]) -> Result<Vec<Listed>> {
    let reply: Value = serde_json::from_slice(body)?;
    let listed = |instance: &Value| {
        let (id, version) = (instance["instanceId"].as_str()?, instance["metadata"]["version"].as_str()?);
        Some(Listed { id: id.into(), version: version.into() })
    };
    let instances = reply["application"]["instance"].as_array().context("the reply lists no instances")?;
    instances.iter().map(listed).collect::<Option<_>>().context("an instance lacks its id or version")
}
