//! A job on its way into the store and out of it.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use prost::Message;
use prost_types::Timestamp;
use weft_proto::{
    Error,
    queue::{Job, JobState, NewJob, job, new_job},
};
use weft_wire::trace::TraceParent;

use crate::{
    name::{Receipt, bad, job_id},
    storage::{Insertion, Micros, State, Stored, When},
};

const SECOND: Micros = 1_000_000;
const DAY: Micros = 86_400 * SECOND;
const MAX_DELAY: Micros = 3653 * DAY;
const DEFAULT_TTR: Micros = 30 * SECOND;
const MIN_TTR: Micros = 10_000;
const MAX_TTR: Micros = 7 * DAY;
const DEFAULT_RETRIES: i32 = 3;
pub(crate) const MAX_TRACESTATE_BYTES: usize = 512;
const MAX_RETRIES: i32 = 10_000;
pub(crate) const MAX_BODY_BYTES: usize = 1 << 20;

/// What never changes of a job, and means nothing to its store. The tags are a stored format.
#[derive(Message)]
pub(crate) struct Header {
    #[prost(int32, tag = "1")]
    pub(crate) retries: i32,
    #[prost(int64, tag = "2")]
    pub(crate) delay: Micros,
    #[prost(int64, tag = "3")]
    created: Micros,
    #[prost(bool, tag = "4")]
    is_binary: bool,
    #[prost(uint32, tag = "5")]
    pub(crate) body_bytes: u32,
    #[prost(string, tag = "6")]
    traceparent: String,
    #[prost(string, tag = "7")]
    tracestate: String,
}

/// This process's clock. It decides when a job is due only on SQLite, where it is the store's too.
pub(crate) fn wall_clock() -> Micros {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, micros)
}

pub(crate) fn micros(span: Duration) -> Micros {
    span.as_micros().try_into().unwrap_or(Micros::MAX)
}

pub(crate) fn timestamp(time: Micros) -> Timestamp {
    Timestamp { seconds: time.div_euclid(SECOND), nanos: time.rem_euclid(SECOND) as i32 * 1000 }
}

/// Rounds up, so that nothing is early.
fn from_parts(seconds: i64, nanos: i32) -> Micros {
    seconds.saturating_mul(SECOND).saturating_add((i64::from(nanos) + 999).div_euclid(1000))
}

pub(crate) fn span(field: &str, given: prost_types::Duration) -> Result<Micros, Error> {
    if given.seconds < 0 || given.nanos < 0 {
        return Err(bad(format!("{field}: it is negative")));
    }
    Ok(from_parts(given.seconds, given.nanos))
}

pub(crate) fn delay(given: prost_types::Duration) -> Result<Micros, Error> {
    Some(span("delay", given)?)
        .filter(|&delay| delay <= MAX_DELAY)
        .ok_or_else(|| bad("delay: at most ten years"))
}

pub(crate) fn due_time(given: Timestamp) -> Result<When, Error> {
    match from_parts(given.seconds, given.nanos) {
        time if time > wall_clock() + MAX_DELAY => Err(bad("due_time: at most ten years ahead")),
        time => Ok(When::At(time.max(0))),
    }
}

/// Zero is the same as none.
pub(crate) fn ttr(given: Option<prost_types::Duration>) -> Result<Option<Micros>, Error> {
    match given.map(|given| span("ttr", given)).transpose()? {
        None | Some(0) => Ok(None),
        Some(ttr @ MIN_TTR..=MAX_TTR) => Ok(Some(ttr)),
        Some(_) => Err(bad("ttr: from 10 ms to 7 days")),
    }
}

/// Checks a job. `before` and `after` count the jobs around it in its batch.
pub(crate) fn insertion(
    job: NewJob,
    now: Micros,
    (before, after): (usize, usize),
) -> Result<Insertion, Error> {
    let id = job_id(if job.id.is_empty() { uuid::Uuid::now_v7().to_string() } else { job.id })?;
    let (due, delay) = match job.when.unwrap_or(new_job::When::Delay(Default::default())) {
        // A microsecond apart, equal delays keep the order of their batch. None becomes early, or must wait.
        new_job::When::Delay(given) => match delay(given)? {
            0 => (When::In(-(after as Micros)), 0),
            delay => (When::In(delay + before as Micros), delay),
        },
        new_job::When::DueTime(given) => {
            (due_time(given)?, from_parts(given.seconds, given.nanos).saturating_sub(now).max(0))
        }
    };
    let retries =
        Some(job.retries.unwrap_or(DEFAULT_RETRIES)).filter(|retries| (0..=MAX_RETRIES).contains(retries));
    let retries = retries.ok_or_else(|| bad("retries: from 0 to 10,000"))?;
    let (body, is_binary): (Bytes, _) = match job.content {
        None => (Bytes::new(), false),
        Some(new_job::Content::Body(text)) => (text.into(), false),
        Some(new_job::Content::Data(bytes)) => (bytes.into(), true),
    };
    if body.len() > MAX_BODY_BYTES {
        return Err(bad(format!("body: at most 1 MiB, not {} bytes", body.len())));
    }
    // A trace is no reason to refuse a job.
    let parent = TraceParent::parse(job.traceparent.as_bytes());
    let traceparent =
        parent.and_then(|parent| Some(parent.header().to_str().ok()?.to_owned())).unwrap_or_default();
    let keeps_state = parent.is_some() && job.tracestate.len() <= MAX_TRACESTATE_BYTES;
    let (tracestate, body_bytes) =
        (if keeps_state { job.tracestate } else { String::new() }, body.len() as u32);
    let header = Header { retries, delay, created: now, is_binary, body_bytes, traceparent, tracestate }
        .encode_to_vec();
    Ok(Insertion { id, due, ttr: ttr(job.ttr)?.unwrap_or(DEFAULT_TTR), header, body })
}

impl Stored {
    pub(crate) fn header(&self) -> Header {
        Header::decode(&*self.header).unwrap_or_default()
    }

    /// As it stands at `now`.
    pub(crate) fn into_job(self, topic: &str, now: Micros) -> Job {
        let (header, at) = (self.header(), Some(timestamp(self.at)));
        let (state, due_time, end_time) = match self.state {
            State::Waiting if self.at > now => (JobState::Delayed, at, None),
            State::Waiting => (JobState::Ready, at, None),
            State::Reserved => (JobState::Reserved, None, at),
            State::Dead => (JobState::Dead, None, at),
        };
        let content = match header.is_binary {
            true => job::Content::Data(self.body),
            false => job::Content::Body(String::from_utf8(self.body).unwrap_or_default()),
        };
        let Timestamp { seconds, nanos } = timestamp(self.ttr);
        Job {
            topic: topic.to_owned(),
            id: String::from_utf8(self.id).unwrap_or_default(),
            content: Some(content),
            receipt: String::new(),
            state: state.into(),
            due_time,
            end_time,
            attempt: self.attempt,
            retries: header.retries,
            ttr: Some(prost_types::Duration { seconds, nanos }),
            create_time: Some(timestamp(header.created)),
            reason: self.reason,
            traceparent: header.traceparent,
            tracestate: header.tracestate,
        }
    }

    /// For a job as it was before it was reserved at `now`.
    pub(crate) fn into_delivery(self, topic: &str, now: Micros, token: i64) -> Job {
        let end_time = Some(timestamp(now + self.ttr));
        let job = self.into_job(topic, now);
        let receipt = Receipt { topic, token, id: &job.id }.to_string();
        Job { receipt, state: JobState::Reserved.into(), end_time, attempt: job.attempt + 1, ..job }
    }
}
