//! Jobs whose retries are used up.

use bytes::Bytes;
use futures_util::future::try_join_all;
use weft_proto::{Error, queue::Job};

use super::{Engine, Topic};
use crate::{
    name::TopicName,
    storage::{Bucket, Edit, Guard, MAX_BATCH, Move, Position, START, State, Stored, When, weight},
};

const MAX_PAGE_BYTES: usize = 2 << 20;
/// For one call, so that it ends in seconds.
const MAX_CLEARED: usize = 100_000;

pub(crate) enum Choice {
    Ids(Vec<Bytes>),
    All,
}

impl Engine {
    /// One page, and where the next starts.
    pub(crate) async fn list_dead(
        &self,
        name: &TopicName,
        after: Option<Position>,
        size: usize,
    ) -> Result<(Vec<Job>, Option<Position>), Error> {
        let Some(topic) = self.settled_topic(name).await? else { return Ok((Vec::new(), None)) };
        let after = after.unwrap_or(START);
        let scan = async |bucket| self.storage.scan(&bucket, State::Dead, after.clone(), size + 1).await;
        let mut positions = try_join_all(topic.buckets().map(scan)).await?.concat();
        positions.sort_unstable();
        let mut has_more = positions.len() > size;
        positions.truncate(size);

        // First without the bodies, to see how many fit.
        let mut room = MAX_PAGE_BYTES;
        for job in self.dead_jobs(&topic, &positions, false).await? {
            if room == 0 {
                positions.retain(|(at, id)| (*at, id) < (job.at, &job.id));
                has_more = true;
                break;
            }
            room = room.saturating_sub(weight(&job.id, &job.reason, job.header().body_bytes as usize));
        }
        let jobs = self.dead_jobs(&topic, &positions, true).await?;
        Ok((
            jobs.into_iter().map(|job| job.into_job(name, 0)).collect(),
            positions.pop().filter(|_| has_more),
        ))
    }

    /// Each gives the number of jobs, and whether there are more.
    pub(crate) async fn requeue_dead(
        &self,
        topic: &TopicName,
        choice: Choice,
    ) -> Result<(usize, bool), Error> {
        self.clear(
            topic,
            choice,
            Some(Move { state: State::Waiting, when: When::In(0), forgiven: i32::MAX, reason: None }),
        )
        .await
    }

    pub(crate) async fn purge_dead(&self, topic: &TopicName, choice: Choice) -> Result<(usize, bool), Error> {
        self.clear(topic, choice, None).await
    }

    async fn dead_jobs(
        &self,
        topic: &Topic,
        positions: &[Position],
        with_bodies: bool,
    ) -> Result<Vec<Stored>, Error> {
        let get = async |bucket: Bucket| {
            let ids = Vec::from_iter(
                positions.iter().map(|(_, id)| id).filter(|id| topic.bucket_of(id) == bucket).cloned(),
            );
            if ids.is_empty() {
                Ok(Vec::new())
            } else {
                self.storage.get(&bucket, ids, with_bodies).await.map(|found| found.1)
            }
        };
        let mut jobs = Vec::from_iter(try_join_all(topic.buckets().map(get)).await?.into_iter().flatten());
        jobs.retain(|job| {
            job.state == State::Dead && positions.last().is_some_and(|(last, _)| job.at <= *last)
        });
        jobs.sort_unstable_by(|a, b| (a.at, &a.id).cmp(&(b.at, &b.id)));
        Ok(jobs)
    }

    async fn clear(
        &self,
        name: &TopicName,
        choice: Choice,
        to: Option<Move>,
    ) -> Result<(usize, bool), Error> {
        let Some(topic) = self.settled_topic(name).await? else { return Ok((0, false)) };
        let apply = async |ids: Vec<Bytes>| {
            let edit = |id: Bytes| {
                (topic.bucket_of(&id), Edit { id, guard: Guard::In(&[State::Dead]), to: to.clone() })
            };
            Ok::<_, Error>(self.edit(ids.into_iter().map(edit).collect()).await?.iter().flatten().count())
        };
        if let Choice::Ids(ids) = choice {
            return Ok((apply(ids).await?, false));
        }
        let mut count = 0;
        for bucket in topic.buckets() {
            // Only as many as are dead now, or jobs that die again at once would go round for ever.
            let mut left = self.storage.count(&bucket).await?.dead as usize;
            while left > 0 {
                if count >= MAX_CLEARED {
                    return Ok((count, true));
                }
                let batch = left.min(MAX_BATCH);
                let ids = self
                    .storage
                    .scan(&bucket, State::Dead, START, batch)
                    .await?
                    .into_iter()
                    .map(|(_, id)| id.into());
                count += apply(ids.collect()).await?;
                left -= batch;
            }
        }
        Ok((count, false))
    }
}
