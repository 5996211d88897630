//! What a store must do. It knows three states and a clock; what to do when is decided above it.
//!
//! Each call is atomic, durable when it returns, and about at most [`MAX_BATCH`] distinct ids.

mod postgres;
mod redis;
mod sqlite;

use std::{fmt, sync::Arc};

use bytes::Bytes;
use weft_proto::{Error, ErrorKind};

pub(crate) use self::{
    postgres::Postgres,
    redis::{Redis, RedisAddress},
    sqlite::Sqlite,
};
use crate::name::TopicName;

pub(crate) const MAX_BATCH: usize = 1000;
pub(crate) const MAX_TOPICS: i64 = 100_000;

/// A span, or a time since 1970 on the store's clock.
pub(crate) type Micros = i64;

/// A part of a topic that has its own order.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Bucket {
    pub(crate) topic: TopicName,
    pub(crate) number: u32,
}

/// The numbers are a stored format.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum State {
    Waiting = 0,
    Reserved = 1,
    Dead = 2,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum When {
    At(Micros),
    In(Micros),
    /// The job's own ttr from now.
    InTtr,
}

pub(crate) struct Insertion {
    pub(crate) id: Bytes,
    pub(crate) due: When,
    pub(crate) ttr: Micros,
    pub(crate) header: Vec<u8>,
    pub(crate) body: Bytes,
}

#[derive(Clone, Copy)]
pub(crate) struct Inserted {
    pub(crate) due: Micros,
    pub(crate) has_replaced: bool,
}

pub(crate) struct Stored {
    pub(crate) id: Vec<u8>,
    pub(crate) state: State,
    /// When it is due, when its consumer's time runs out, or when it died.
    pub(crate) at: Micros,
    /// Names the last delivery.
    pub(crate) token: i64,
    pub(crate) attempt: i32,
    pub(crate) ttr: Micros,
    pub(crate) reason: String,
    pub(crate) header: Vec<u8>,
    pub(crate) body: Vec<u8>,
}

/// How much to reserve. The job that passes `bytes` is the last.
#[derive(Clone, Copy)]
pub(crate) struct Demand {
    pub(crate) jobs: usize,
    pub(crate) bytes: usize,
    /// Below 2^52, so that Lua can hold it.
    pub(crate) token: i64,
}

pub(crate) struct Reservation {
    /// As they were before, in due order. Each is held until `now` plus its ttr.
    pub(crate) jobs: Vec<Stored>,
    pub(crate) now: Micros,
    /// Of the jobs that still wait, unless the topic is paused.
    pub(crate) next_due: Option<Micros>,
    pub(crate) next_lapse: Option<Micros>,
}

/// What a job must be for an edit to apply.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Guard {
    /// Reserved under this token, with time left.
    Held(i64),
    /// Reserved under this token, with none left.
    Lapsed(i64),
    In(&'static [State]),
}

#[derive(Clone, Debug)]
pub(crate) struct Move {
    pub(crate) state: State,
    pub(crate) when: When,
    /// Taken off its attempts, down to none.
    pub(crate) forgiven: i32,
    /// Nothing keeps the old one.
    pub(crate) reason: Option<Arc<str>>,
}

pub(crate) struct Edit {
    pub(crate) id: Bytes,
    pub(crate) guard: Guard,
    /// Nothing removes the job.
    pub(crate) to: Option<Move>,
}

/// A job's place in the order of its state.
pub(crate) type Position = (Micros, Vec<u8>);
/// Comes before every job.
pub(crate) const START: Position = (-1, Vec::new());

/// One step of a walk over a bucket.
pub(crate) struct Listing {
    /// Each job's id, and the size of its body.
    pub(crate) jobs: Vec<(Vec<u8>, usize)>,
    /// Where the walk goes on, unless it is over.
    pub(crate) next: Option<Vec<u8>>,
}

#[derive(Default)]
pub(crate) struct Counts {
    pub(crate) delayed: i64,
    pub(crate) ready: i64,
    pub(crate) reserved: i64,
    pub(crate) dead: i64,
    pub(crate) is_paused: bool,
}

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Failure {
    /// Says what is full.
    #[error("{0}")]
    Full(&'static str),
    /// The store could lose a job. Says which setting to change.
    #[error("{0}")]
    Unsafe(String),
    #[error("{0}")]
    Other(String),
}

pub(crate) type Outcome<T> = Result<T, Failure>;

#[tonic::async_trait]
pub(crate) trait Storage: Send + Sync + 'static {
    /// The number of a topic's buckets. With `create`, a missing topic is made, unless there are too many.
    async fn topic(&self, name: &TopicName, create: bool) -> Outcome<Option<u32>>;

    async fn topics(&self) -> Outcome<Vec<String>>;

    async fn set_paused(&self, bucket: &Bucket, is_paused: bool) -> Outcome<()>;

    /// Gives nothing for an id that is taken, unless `replace` is set.
    async fn insert(
        &self,
        bucket: &Bucket,
        jobs: Vec<Insertion>,
        replace: bool,
    ) -> Outcome<Vec<Option<Inserted>>>;

    /// Moves due jobs to reserved, and counts an attempt for each.
    async fn reserve(&self, bucket: &Bucket, demand: Demand) -> Outcome<Reservation>;

    /// Gives each job's new `at`, or nothing if its guard does not hold.
    async fn edit(&self, bucket: &Bucket, edits: Vec<Edit>) -> Outcome<Vec<Option<Micros>>>;

    /// The store's time, and those of the jobs that exist, in any order.
    async fn get(
        &self,
        bucket: &Bucket,
        ids: Vec<Vec<u8>>,
        with_bodies: bool,
    ) -> Outcome<(Micros, Vec<Stored>)>;

    /// The first jobs in a state that come after a position and whose `at` has come.
    async fn scan(
        &self,
        bucket: &Bucket,
        state: State,
        after: Position,
        limit: usize,
    ) -> Outcome<Vec<Position>>;

    async fn count(&self, bucket: &Bucket) -> Outcome<Counts>;

    /// A walk starts at the empty cursor. It meets each job that exists all the while at least once, whatever
    /// happens to it. A step has about [`MAX_BATCH`] jobs at most, and can have none.
    async fn list(&self, bucket: &Bucket, cursor: Vec<u8>) -> Outcome<Listing>;

    /// Stores jobs exactly as they are, but for those whose id is taken.
    async fn put(&self, bucket: &Bucket, jobs: Vec<Stored>) -> Outcome<()>;

    /// Whether other processes use it too. Only then are the next two called.
    fn is_shared(&self) -> bool;

    /// Sends a line to every process that listens. It may be lost.
    async fn announce(&self, message: String) -> Outcome<()>;

    /// Passes announcements on until the connection is lost.
    async fn listen(&self, hear: &(dyn for<'a> Fn(&'a str) + Sync)) -> Outcome<()>;
}

impl Listing {
    /// Of a store that walks by id, [`MAX_BATCH`] jobs a step.
    fn in_order(jobs: Vec<(Vec<u8>, usize)>) -> Self {
        Self { next: jobs.get(MAX_BATCH - 1).map(|(id, _)| id.clone()), jobs }
    }
}

impl State {
    pub(crate) fn from_number(number: i64) -> Self {
        match number {
            0 => Self::Waiting,
            1 => Self::Reserved,
            _ => Self::Dead,
        }
    }
}

impl When {
    /// The time is the first number, plus now times the second, plus the job's ttr times the third.
    fn terms(self) -> [i64; 3] {
        match self {
            Self::At(time) => [time, 0, 0],
            Self::In(span) => [span, 1, 0],
            Self::InTtr => [0, 1, 1],
        }
    }

    /// For a new job, whose time does not depend on its ttr.
    fn seen_from(self, now: Micros) -> Micros {
        let [time, nows, _] = self.terms();
        time + nows * now
    }
}

impl Edit {
    /// The numbers that every store's statement takes. The guard: a bit for each allowed state, the token
    /// or 0, and 1 if `at` must be ahead or -1 if it must have come. Then the new state or -1, the three
    /// terms of its time, and the attempts to forgive.
    fn numbers(&self) -> [i64; 8] {
        let bit = |state: State| 1 << state as i64;
        let (states, token, side) = match self.guard {
            Guard::Held(token) => (bit(State::Reserved), token, 1),
            Guard::Lapsed(token) => (bit(State::Reserved), token, -1),
            Guard::In(states) => (states.iter().copied().map(bit).sum(), 0, 0),
        };
        let (state, [time, nows, ttrs], forgiven) = self
            .to
            .as_ref()
            .map_or((-1, [0; 3], 0), |to| (to.state as i64, to.when.terms(), to.forgiven.into()));
        [states, token, side, state, time, nows, ttrs, forgiven]
    }

    fn reason(&self) -> Option<&str> {
        self.to.as_ref()?.reason.as_deref()
    }
}

/// What a job adds to a reply, besides a few fixed fields. Its id is in its receipt too.
pub(crate) fn weight(id: &[u8], reason: &str, body: usize) -> usize {
    2 * id.len() + reason.len() + body
}

impl Failure {
    fn other(cause: impl fmt::Display) -> Self {
        Self::Other(cause.to_string())
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Full(what) => ErrorKind::OutOfCapacity.because(what),
            Failure::Unsafe(cause) => ErrorKind::StoreFailed.because(cause),
            // The cause can name hosts and users.
            Failure::Other(cause) => {
                crate::trouble::log(&cause);
                ErrorKind::StoreFailed.because("the queue's store failed; the server's log has the cause")
            }
        }
    }
}
