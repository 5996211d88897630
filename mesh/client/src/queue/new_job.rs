//! A job to push.

use std::time::{Duration, SystemTime};

use serde::Serialize;
use weft_proto::queue::{
    self as proto,
    new_job::{Content, When},
};

/// A job that is due at once, unless it is given a delay or a time.
#[derive(Clone, Debug)]
#[must_use]
pub struct NewJob(proto::NewJob);

/// The queue refuses what is too long for protobuf, and says why.
fn span(time: Duration) -> prost_types::Duration {
    time.try_into().unwrap_or(prost_types::Duration { seconds: i64::MAX, nanos: 0 })
}

impl NewJob {
    /// A job whose body is this value as JSON, for a typed handler.
    pub fn json(topic: impl Into<String>, body: &impl Serialize) -> serde_json::Result<Self> {
        Ok(Self::text(topic, serde_json::to_string(body)?))
    }

    /// A job with this text as its body.
    pub fn text(topic: impl Into<String>, body: impl Into<String>) -> Self {
        Self::new(topic.into(), Content::Body(body.into()))
    }

    /// A job that carries these bytes.
    pub fn bytes(topic: impl Into<String>, data: impl Into<Vec<u8>>) -> Self {
        Self::new(topic.into(), Content::Data(data.into()))
    }

    /// Its id, by which it can be cancelled. While a job with this id lives, another push changes nothing.
    pub fn id(self, id: impl Into<String>) -> Self {
        Self(proto::NewJob { id: id.into(), ..self.0 })
    }

    /// Makes it due after this time.
    pub fn delay(self, delay: Duration) -> Self {
        Self(proto::NewJob { when: Some(When::Delay(span(delay))), ..self.0 })
    }

    /// Makes it due at this time.
    pub fn at(self, time: SystemTime) -> Self {
        Self(proto::NewJob { when: Some(When::DueTime(time.into())), ..self.0 })
    }

    /// How long a consumer holds it without a sign of life: 30 s by default.
    pub fn ttr(self, ttr: Duration) -> Self {
        Self(proto::NewJob { ttr: Some(span(ttr)), ..self.0 })
    }

    /// How many deliveries may follow the first: 3 by default.
    pub fn retries(self, retries: u16) -> Self {
        Self(proto::NewJob { retries: Some(retries.into()), ..self.0 })
    }

    /// Lets it take the place of a job with its id.
    pub fn replace(self) -> Self {
        Self(proto::NewJob { replace: true, ..self.0 })
    }

    fn new(topic: String, content: Content) -> Self {
        Self(proto::NewJob { topic, content: Some(content), ..proto::NewJob::default() })
    }

    /// Also says whether the id is made up.
    pub(super) fn with_id(self) -> (proto::NewJob, bool) {
        // Ids in the order of time keep the store's index compact.
        if self.0.id.is_empty() {
            (self.id(uuid::Uuid::now_v7().to_string()).0, true)
        } else {
            (self.0, false)
        }
    }
}
