//! Weft's queue through gRPC.

use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, ensure};
use uuid::Uuid;

use super::client::{Body, Client};
use super::proto::{self, NewJob, PopRequest, PopResponse, PushRequest, PushResponse, Receipts};
use crate::grpc::{self, Channel, Method};
use crate::message;

const WAIT: Duration = Duration::from_secs(5);

/// Clones share a connection, as those of `weft-client` do.
#[derive(Clone)]
pub struct Weft {
    pub topic: &'static str,
    pub new_id: fn() -> Uuid,
    channel: Channel,
    methods: Rc<Methods>,
}

struct Methods {
    push: Method,
    pop: Method,
    finish: Method,
}

impl Weft {
    /// Succeeds once the queue answers.
    pub async fn connect(port: u16) -> Result<Self> {
        let method = |path| Method::new(port, path);
        let methods =
            Methods { push: method(proto::PUSH)?, pop: method(proto::POP)?, finish: method(proto::FINISH)? };
        let channel = grpc::connect(port).await?;
        let mut weft = Self { topic: "bench", new_id: Uuid::now_v7, channel, methods: methods.into() };
        weft.pop(1, Duration::ZERO).await?;
        Ok(weft)
    }

    pub fn on_topic(&self, topic: &'static str) -> Self {
        Self { topic, ..self.clone() }
    }

    async fn pop(&mut self, most: usize, wait: Duration) -> Result<PopResponse> {
        let request = PopRequest { topic: self.topic.into(), count: most as i32, wait: wait.into() };
        message::decode(&self.methods.pop.unary(&mut self.channel, message::encode(&request)).await?)
    }
}

impl Client for Weft {
    type Receipt = String;

    async fn another(&self) -> Result<Self> {
        Ok(self.clone())
    }

    async fn push(&mut self, serials: Range<u64>, due: Option<Duration>) -> Result<()> {
        let job = |serial| NewJob {
            topic: self.topic.into(),
            id: (self.new_id)().to_string(),
            due_time: due.map(Into::into),
            data: Body { serial, due }.encode().into(),
        };
        let request = PushRequest { jobs: serials.map(job).collect() };
        let reply = self.methods.push.unary(&mut self.channel, message::encode(&request)).await?;
        let jobs = message::decode::<PushResponse>(&reply)?.jobs;
        let created = jobs.iter().filter(|job| job.outcome == proto::CREATED).count();
        ensure!(created == request.jobs.len(), "a pushed job was not stored");
        Ok(())
    }

    async fn take(&mut self, most: usize) -> Result<Vec<(Body, String)>> {
        let jobs = self.pop(most, WAIT).await?.jobs;
        jobs.into_iter().map(|job| Ok((Body::decode(&job.data)?, job.receipt))).collect()
    }

    async fn finish(&mut self, receipts: Vec<String>) -> Result<()> {
        let request = message::encode(&Receipts { receipts });
        let stale: Receipts = message::decode(&self.methods.finish.unary(&mut self.channel, request).await?)?;
        ensure!(stale.receipts.is_empty(), "a receipt was stale");
        Ok(())
    }
}
