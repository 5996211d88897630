//! Reads applications' settings in rotation, and checks every reply.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use serde_json::Value;

use super::proto;
use super::repository::{self, PROFILE, Values};
use super::server::Server;
use crate::grpc::{self, Channel, Method};
use crate::load::Load;
use crate::{http1, message};

#[derive(Clone, Copy)]
pub enum Protocol {
    Http,
    Grpc,
}

#[derive(Clone, Copy)]
pub struct Pattern {
    pub protocol: Protocol,
    pub applications: usize,
    /// Each read also names a profile that no file has and no read has named.
    pub uncached: bool,
}

pub struct Reader {
    port: u16,
    prefix: &'static str,
    pattern: Pattern,
    /// For each application, the last reply that was parsed and found right.
    verified: RefCell<Vec<Option<Bytes>>>,
}

enum Connection {
    Http(http1::Connection),
    Grpc(Box<Method>, Channel),
}

impl Reader {
    pub fn new(server: &Server, pattern: Pattern) -> Rc<Self> {
        let verified = RefCell::new(vec![None; pattern.applications]);
        Rc::new(Self { port: server.port, prefix: server.kind.http_prefix(), pattern, verified })
    }

    /// Reads the first `count` applications, once each.
    pub async fn read_first(&self, count: usize) -> Result<()> {
        let mut connection = self.connect().await?;
        for index in 0..count {
            self.read(&mut connection, index, vec![PROFILE.into()]).await?;
        }
        Ok(())
    }

    /// Keeps one read in flight on each connection.
    pub async fn load(self: &Rc<Self>, connections: usize) -> Result<Load> {
        let mut load = Load::new()?;
        for _ in 0..connections {
            let (reader, mut connection) = (self.clone(), self.connect().await?);
            load.repeat(async move |progress| {
                let serial = progress.next_serial() as usize;
                let unused = reader.pattern.uncached.then(|| format!("unused{serial}"));
                let profiles = [PROFILE.into()].into_iter().chain(unused).collect();
                let index = serial % reader.pattern.applications;
                progress.succeed(reader.read(&mut connection, index, profiles).await?);
                Ok(())
            });
        }
        Ok(load)
    }

    async fn connect(&self) -> Result<Connection> {
        let port = self.port;
        Ok(match self.pattern.protocol {
            Protocol::Http => Connection::Http(http1::Connection::open(port).await?),
            Protocol::Grpc => {
                Connection::Grpc(Method::new(port, proto::GET)?.into(), grpc::connect(port).await?)
            }
        })
    }

    /// Gives the time that the reply took, without the check.
    async fn read(
        &self,
        connection: &mut Connection,
        index: usize,
        profiles: Vec<String>,
    ) -> Result<Duration> {
        let application = repository::application(index);
        let started = Instant::now();
        let reply = match connection {
            Connection::Http(connection) => {
                let path = format!("{}/{application}/{}", self.prefix, profiles.join(","));
                connection.get(&http1::request(self.port, &path)).await?
            }
            Connection::Grpc(method, channel) => {
                method.unary(channel, message::encode(&proto::Query { application, profiles })).await?
            }
        };
        let took = started.elapsed();
        self.check(index, &reply)?;
        Ok(took)
    }

    /// Parsing every reply would cost more than serving it, so a repeated one is only compared.
    fn check(&self, index: usize, reply: &[u8]) -> Result<()> {
        let verified = &mut self.verified.borrow_mut()[index];
        if verified.as_deref() != Some(reply) {
            let values = match self.pattern.protocol {
                Protocol::Http => merge(&serde_json::from_slice(reply)?).context("no property sources")?,
                Protocol::Grpc => message::decode::<proto::Config>(reply)?.properties,
            };
            let is_right = values == repository::expected(index);
            ensure!(is_right, "wrong values for {}: {values:?}", repository::application(index));
            *verified = Some(Bytes::copy_from_slice(reply));
        }
        Ok(())
    }
}

/// As a Spring client does it: the first source wins.
fn merge(environment: &Value) -> Option<Values> {
    let mut values = Values::new();
    for source in environment["propertySources"].as_array()?.iter().rev() {
        for (key, value) in source["source"].as_object()? {
            values.insert(key.clone(), value.as_str().map_or_else(|| value.to_string(), str::to_owned));
        }
    }
    Some(values)
}
