//! Topics and jobs in a backup. Both ways go in small steps, between which the store serves other calls.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use futures_util::TryStreamExt;
use tokio::sync::mpsc;
use weft_proto::{
    Error, ErrorKind,
    backup::{Count, Head, ImportResponse, Job, Jobs, Part, Piece, piece::Kind},
};
use weft_server::control::{
    Caller,
    backup::{Batches, Role},
};

use super::{Engine, Topic};
use crate::{
    MIGRATIONS,
    job::MAX_BODY_BYTES,
    name::{MAX_ID_BYTES, TopicName},
    storage::{Bucket, Counts, Edit, Guard, MAX_BATCH, State, Stored},
};

const SCHEMA_VERSION: u32 = MIGRATIONS.len() as u32;
const ANY_STATE: Guard = Guard::In(&[State::Waiting, State::Reserved, State::Dead]);

pub(crate) struct Backup(pub(crate) Arc<Engine>);

struct Standing {
    topic: Topic,
    is_paused: bool,
    jobs: u64,
}

impl From<Stored> for Job {
    fn from(Stored { id, state, at, token, attempt, ttr, reason, header, body }: Stored) -> Self {
        Self { id, state: state as u32, at, token, attempt, ttr, reason, header, body }
    }
}

impl TryFrom<Job> for Stored {
    type Error = Error;

    fn try_from(
        Job { id, state, at, token, attempt, ttr, reason, header, body }: Job,
    ) -> Result<Self, Error> {
        let fits_every_store = (1..=MAX_ID_BYTES).contains(&id.len())
            && state <= State::Dead as u32
            && [at, token, attempt.into(), ttr].iter().all(|number| (0..1 << 53).contains(number))
            && reason.len() <= u16::MAX.into()
            && body.len() <= MAX_BODY_BYTES;
        let state = State::from_number(state.into());
        let job = Self { id, state, at, token, attempt, ttr, reason, header, body };
        fits_every_store.then_some(job).ok_or_else(|| Piece::refusal("a job is damaged"))
    }
}

/// Splits items, each with its size, into batches that a store and a piece can take.
fn batched<T>(items: impl IntoIterator<Item = (T, usize)>) -> Vec<Vec<T>> {
    let (mut batches, mut bytes) = (Vec::<Vec<T>>::new(), 0);
    for (item, size) in items {
        match batches.last_mut().filter(|batch| batch.len() < MAX_BATCH && bytes < Piece::FULL_BYTES) {
            Some(batch) => {
                batch.push(item);
                bytes += size;
            }
            None => {
                batches.push(vec![item]);
                bytes = size;
            }
        }
    }
    batches
}

fn by_body(jobs: Vec<Stored>) -> Vec<Vec<Stored>> {
    batched(jobs.into_iter().map(|job| {
        let size = job.body.len();
        (job, size)
    }))
}

async fn send(pieces: &mpsc::Sender<Piece>, kind: Kind) -> Result<(), Error> {
    pieces.send(kind.into()).await.map_err(|_| ErrorKind::Cancelled.because("nobody reads the backup"))
}

impl Backup {
    async fn topics(&self) -> Result<Vec<Standing>, Error> {
        let mut topics = Vec::new();
        for name in self.0.topic_names().await? {
            let Some(topic) = self.0.find_topic(&name).await? else { continue };
            let (mut is_any_paused, mut jobs) = (false, 0);
            for bucket in Vec::from_iter(topic.buckets()) {
                let Counts { delayed, ready, reserved, dead, is_paused } =
                    self.0.storage.count(&bucket).await?;
                is_any_paused |= is_paused;
                jobs += (delayed + ready + reserved + dead).unsigned_abs();
            }
            topics.push(Standing { topic, is_paused: is_any_paused, jobs });
        }
        Ok(topics)
    }

    /// Gives the number of jobs. It goes by id, since a job can move past a walk by state or by time.
    async fn export_bucket(
        &self,
        bucket: &Bucket,
        of: &Jobs,
        pieces: &mpsc::Sender<Piece>,
    ) -> Result<u64, Error> {
        let (mut next, mut count) = (Some(Vec::new()), 0);
        while let Some(cursor) = next {
            let listing = self.0.storage.list(bucket, cursor).await?;
            for ids in batched(listing.jobs) {
                // Split again, since a job may have been replaced by a larger one.
                for jobs in by_body(self.0.storage.get(bucket, ids, true).await?.1) {
                    count += jobs.len() as u64;
                    let jobs = jobs.into_iter().map(Job::from).collect();
                    send(pieces, Kind::Jobs(Jobs { jobs, ..of.clone() })).await?;
                }
            }
            next = listing.next;
        }
        Ok(count)
    }

    async fn empty(&self, bucket: &Bucket) -> Result<(), Error> {
        let mut next = Some(Vec::new());
        while let Some(cursor) = next {
            let listing = self.0.storage.list(bucket, cursor).await?;
            for ids in batched(listing.jobs) {
                let removals = ids.into_iter().map(|id| Edit { id: id.into(), guard: ANY_STATE, to: None });
                self.0.storage.edit(bucket, removals.collect()).await?;
            }
            next = listing.next;
        }
        Ok(())
    }

    /// The topic may have another number of buckets here.
    async fn put(&self, topic: &Topic, jobs: Vec<Job>) -> Result<(), Error> {
        let (mut buckets, mut ids) = (HashMap::<Bucket, Vec<Stored>>::default(), HashSet::default());
        for job in jobs.into_iter().filter(|job| ids.insert(job.id.clone())) {
            buckets.entry(topic.bucket_of(&job.id)).or_default().push(job.try_into()?);
        }
        for (bucket, jobs) in buckets {
            for jobs in by_body(jobs) {
                self.0.storage.put(&bucket, jobs).await?;
            }
            self.0.dispatchers.expect(&bucket, 0);
        }
        Ok(())
    }
}

#[tonic::async_trait]
impl Role for Backup {
    fn part(&self) -> Part {
        Part::Queue
    }

    async fn export(&self, pieces: mpsc::Sender<Piece>) -> Result<Vec<Count>, Error> {
        let (topics, mut jobs) = (self.topics().await?, 0);
        let head = Head {
            part: self.part().into(),
            schema_version: SCHEMA_VERSION,
            expected_entries: topics.iter().map(|topic| topic.jobs).sum(),
            ..Head::default()
        };
        send(&pieces, Kind::Head(head)).await?;
        for Standing { topic, is_paused, .. } in &topics {
            let empty = Jobs { topic: topic.name.to_string(), paused: *is_paused, jobs: Vec::new() };
            send(&pieces, Kind::Jobs(empty.clone())).await?;
            for bucket in Vec::from_iter(topic.buckets()) {
                jobs += self.export_bucket(&bucket, &empty, &pieces).await?;
            }
        }
        Ok(vec![Count::new(topics.len() as u64, "topic"), Count::new(jobs, "job")])
    }

    async fn schema_version(&self) -> Result<u32, Error> {
        Ok(SCHEMA_VERSION)
    }

    async fn check_import(&self, _: &Head, _: &Caller) -> Result<Vec<Count>, Error> {
        Ok(vec![Count::new(self.topics().await?.iter().map(|topic| topic.jobs).sum(), "job")])
    }

    async fn import(&self, mut batches: Batches, _: &Caller) -> Result<ImportResponse, Error> {
        // Replicas count on a topic never being removed, so it is left as a new one would be.
        for Standing { topic, .. } in self.topics().await? {
            for bucket in Vec::from_iter(topic.buckets()) {
                self.empty(&bucket).await?;
            }
            self.0.set_paused(&topic.name, false).await?;
        }
        let mut seen = HashSet::<TopicName>::default();
        while let Some(batch) = batches.try_next().await? {
            let Some(Kind::Jobs(Jobs { topic, paused, jobs })) = batch.kind else {
                return Err(Piece::refusal("a piece does not belong in its part"));
            };
            let topic = self.0.make_topic(&topic.parse()?).await?;
            if seen.insert(topic.name.clone()) && paused {
                self.0.set_paused(&topic.name, true).await?;
            }
            self.put(&topic, jobs).await?;
        }
        Ok(ImportResponse::default())
    }
}
