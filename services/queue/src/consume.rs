//! The server's side of a Consume stream.

use std::{sync::Arc, time::Duration};

use futures_util::{Stream, stream};
use tokio::time;
use tonic::{Status, Streaming};
use weft_proto::{
    Error,
    queue::{ConsumeRequest, ConsumeResponse},
};

use crate::{
    dispatch::Taking,
    engine::Engine,
    name::{TopicName, bad},
    storage::MAX_BATCH,
};

const HEARTBEAT: Duration = Duration::from_secs(5);
const MAX_CREDIT: usize = 100_000;

struct Consumer {
    engine: Arc<Engine>,
    topic: TopicName,
    /// Nothing once the caller has closed its side.
    requests: Option<Streaming<ConsumeRequest>>,
    /// Jobs that were asked for and not yet sent.
    credit: usize,
    heartbeats: bool,
    is_stopped: bool,
    taking: Option<Taking>,
}

/// Jobs are reserved only while the stream is polled, so a caller who does not read gets no more.
pub(crate) fn stream(
    engine: Arc<Engine>,
    topic: TopicName,
    first: &ConsumeRequest,
    requests: Streaming<ConsumeRequest>,
) -> Result<impl Stream<Item = Result<ConsumeResponse, Status>> + use<>, Error> {
    let (requests, heartbeats) = (Some(requests), first.heartbeats);
    let mut consumer =
        Consumer { engine, topic, requests, credit: 0, heartbeats, is_stopped: false, taking: None };
    consumer.obey(first)?;
    Ok(stream::try_unfold(consumer, async |mut consumer| {
        Ok(consumer.next().await?.map(|reply| (reply, consumer)))
    }))
}

impl Consumer {
    fn obey(&mut self, request: &ConsumeRequest) -> Result<(), Error> {
        self.credit += usize::try_from(request.count).map_err(|_| bad("count: it is negative"))?;
        self.is_stopped |= request.stop;
        if !request.topic.is_empty() && !request.topic.eq_ignore_ascii_case(&self.topic) {
            return Err(bad("topic: a stream has one topic"));
        }
        if self.credit > MAX_CREDIT {
            Err(bad("count: at most 100,000 jobs can be outstanding"))
        } else {
            Ok(())
        }
    }

    async fn next(&mut self) -> Result<Option<ConsumeResponse>, Status> {
        let silence = time::Instant::now() + HEARTBEAT;
        loop {
            if self.is_stopped || self.credit == 0 && self.requests.is_none() {
                let last = self.taking.take().and_then(|mut taking| taking.stop());
                return Ok(last.map(|jobs| ConsumeResponse { jobs }));
            }
            if self.credit > 0 && self.taking.is_none() {
                self.taking = Some(self.engine.take(&self.topic, self.credit.min(MAX_BATCH), None)?);
            }
            tokio::select! {
                biased;
                Some(request) = async { Some(self.requests.as_mut()?.message().await) } => match request? {
                    Some(request) => self.obey(&request)?,
                    None => self.requests = None,
                },
                Some(taken) = async { Some(self.taking.as_mut()?.jobs().await) } => {
                    self.taking = None;
                    let jobs = taken?;
                    self.credit -= jobs.len();
                    return Ok(Some(ConsumeResponse { jobs }));
                }
                () = time::sleep_until(silence), if self.heartbeats => return Ok(Some(ConsumeResponse::default())),
            }
        }
    }
}
