//! Adding jobs.

use weft_proto::{
    Error, ErrorKind,
    queue::{NewJob, PushOutcome, PushedJob},
};

use super::{Engine, Topic, by_bucket};
use crate::{
    job::{self, timestamp},
    name::TopicName,
    storage::{Bucket, Inserted, Insertion, State},
};

impl Engine {
    /// Stores nothing unless every job is valid.
    pub(crate) async fn push(&self, jobs: Vec<(TopicName, NewJob)>) -> Result<Vec<PushedJob>, Error> {
        let (now, last) = (job::wall_clock(), jobs.len().saturating_sub(1));
        let check = |(index, (topic, job)): (usize, (TopicName, NewJob))| {
            let replace = job.replace;
            let checked = job::insertion(job, now, (index, last - index));
            checked
                .map(|job| (topic, replace, job))
                .map_err(|error| Error { message: format!("jobs[{index}].{error}").into(), ..error })
        };
        let jobs = jobs.into_iter().enumerate().map(check).collect::<Result<Vec<_>, _>>()?;
        let room = self.pushing.try_acquire_many(jobs.iter().map(|(.., job)| job.body.len() as u32).sum());
        let _room =
            room.map_err(|_| ErrorKind::OutOfCapacity.because("256 MiB of jobs are waiting for the store"))?;

        let (mut placed, mut topic) = (Vec::with_capacity(jobs.len()), None::<Topic>);
        for (name, replace, job) in jobs {
            let topic = match &mut topic {
                Some(topic) if topic.name == name => topic,
                other => other.insert(self.make_topic(&name).await?),
            };
            placed.push(((topic.bucket_of(&job.id), replace), job));
        }
        by_bucket(placed, |job| &job.id, |(bucket, replace), jobs| self.insert(bucket, jobs, replace)).await
    }

    async fn insert(
        &self,
        bucket: Bucket,
        jobs: Vec<Insertion>,
        replace: bool,
    ) -> Result<Vec<PushedJob>, Error> {
        let ids = Vec::from_iter(jobs.iter().map(|job| String::from_utf8_lossy(&job.id).into_owned()));
        let results = self.store_jobs(&bucket, jobs, replace).await?;
        let stored = results.iter().flatten();
        self.metrics.pushed.inc_by(stored.clone().count() as u64);
        if let Some(earliest) = stored.map(|job| job.due).min() {
            self.dispatchers.expect(&bucket, earliest);
        }

        let taken = Vec::from_iter(
            ids.iter().zip(&results).filter(|(_, result)| result.is_none()).map(|(id, _)| id.clone().into()),
        );
        let mut dead =
            if taken.is_empty() { Vec::new() } else { self.current(&bucket, taken, false).await?.1 };
        dead.retain(|job| job.state == State::Dead);
        let each = ids.into_iter().zip(results).map(|(id, result)| {
            let outcome = match result {
                Some(Inserted { has_replaced: false, .. }) => PushOutcome::Created,
                Some(_) => PushOutcome::Replaced,
                None if dead.iter().any(|job| job.id == id.as_bytes()) => PushOutcome::Dead,
                None => PushOutcome::Duplicate,
            };
            PushedJob { id, outcome: outcome.into(), due_time: result.map(|job| timestamp(job.due)) }
        });
        Ok(each.collect())
    }
}
