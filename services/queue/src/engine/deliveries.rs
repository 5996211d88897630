//! How a delivery ends: it is finished, it fails, its time runs out, or it never reached anybody.
//!
//! No task looks for jobs whose time has run out. Whoever would see one settles it first, and its next
//! time counts from the end of its ttr, so that it does not matter when that happens.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use foldhash::HashMap;
use weft_proto::{Error, queue::Job};

use super::{Engine, by_bucket};
use crate::{
    job::micros,
    name::{Receipt, TopicName},
    storage::{Bucket, Edit, Guard, MAX_BATCH, Micros, Move, START, State, Stored, When},
};

const LAPSED: &str = "its ttr ran out";
const MAX_REASON_BYTES: usize = 1000;

/// A receipt that was checked.
pub(crate) struct Claim {
    pub(crate) topic: TopicName,
    pub(crate) token: i64,
    pub(crate) id: Bytes,
}

pub(crate) struct Failed {
    pub(crate) reason: String,
    pub(crate) delay: Option<Micros>,
    pub(crate) give_up: bool,
}

impl Engine {
    /// Each of these three says for each claim whether its delivery was still going on.
    pub(crate) async fn finish(&self, claims: Vec<Claim>) -> Result<Vec<bool>, Error> {
        let applied = self.move_held(claims, None).await?;
        self.metrics.finished.inc_by(applied.iter().filter(|&&applied| applied).count() as u64);
        Ok(applied)
    }

    pub(crate) async fn extend(&self, claims: Vec<Claim>, ttr: Option<Micros>) -> Result<Vec<bool>, Error> {
        let when = ttr.map_or(When::InTtr, When::In);
        self.move_held(claims, Some(Move { state: State::Reserved, when, forgiven: 0, reason: None })).await
    }

    pub(crate) async fn fail(&self, claims: Vec<Claim>, failed: Failed) -> Result<Vec<bool>, Error> {
        // PostgreSQL's text cannot hold NUL.
        let reason: Arc<str> =
            failed.reason[..failed.reason.floor_char_boundary(MAX_REASON_BYTES)].replace('\0', " ").into();
        let call = async |bucket: Option<Bucket>, claims: Vec<Claim>| {
            let Some(bucket) = bucket else { return Ok(vec![false; claims.len()]) };
            let ids = claims.iter().map(|claim| claim.id.to_vec()).collect();
            let (_, jobs) = self.storage.get(&bucket, ids, false).await?;
            let jobs: HashMap<&[u8], _> = jobs.iter().map(|job| (&*job.id, job)).collect();
            let edits = claims.into_iter().map(|claim| {
                let wait =
                    jobs.get(&*claim.id).filter(|_| !failed.give_up).and_then(|job| self.wait(&bucket, job));
                let to = after_failure(wait.map(|wait| failed.delay.unwrap_or(wait)), When::In, &reason);
                Edit { id: claim.id, guard: Guard::Held(claim.token), to: Some(to) }
            });
            self.apply_failures(&bucket, edits.collect()).await
        };
        by_bucket(self.place(claims).await?, |claim| &claim.id, call).await
    }

    /// Undoes deliveries that nobody took. If that fails, their ttr brings them back.
    pub(crate) async fn give_back(&self, topic: &super::Topic, jobs: Vec<Job>) {
        let edits = jobs.iter().filter_map(|job| {
            let (Receipt { token, .. }, due) = (Receipt::parse(&job.receipt).ok()?, job.due_time?);
            let when = When::At(due.seconds * 1_000_000 + i64::from(due.nanos) / 1000);
            let to = Some(Move { state: State::Waiting, when, forgiven: 1, reason: None });
            Some((
                topic.bucket_of(job.id.as_bytes()),
                Edit { id: job.id.clone().into(), guard: Guard::Held(token), to },
            ))
        });
        let _ = self.edit(edits.collect()).await;
    }

    /// Settles one batch of the jobs whose time has run out, and says whether there may be more.
    pub(crate) async fn settle_lapsed(&self, bucket: &Bucket) -> Result<bool, Error> {
        let lapsed = self.storage.scan(bucket, State::Reserved, START, MAX_BATCH).await?;
        let has_more = lapsed.len() == MAX_BATCH;
        if !lapsed.is_empty() {
            let (now, jobs) =
                self.storage.get(bucket, lapsed.into_iter().map(|(_, id)| id).collect(), false).await?;
            self.settle(bucket, now, &jobs).await?;
        }
        Ok(has_more)
    }

    /// The store's time and these jobs, after those whose time has run out are settled.
    pub(super) async fn current(
        &self,
        bucket: &Bucket,
        ids: Vec<Vec<u8>>,
        with_bodies: bool,
    ) -> Result<(Micros, Vec<Stored>), Error> {
        let (now, jobs) = self.storage.get(bucket, ids.clone(), with_bodies).await?;
        Ok(if self.settle(bucket, now, &jobs).await? {
            self.storage.get(bucket, ids, with_bodies).await?
        } else {
            (now, jobs)
        })
    }

    /// Says whether any of the jobs had run out of time.
    async fn settle(&self, bucket: &Bucket, now: Micros, jobs: &[Stored]) -> Result<bool, Error> {
        let reason = LAPSED.into();
        let edits = Vec::from_iter(
            jobs.iter().filter(|job| job.state == State::Reserved && job.at <= now).map(|job| {
                let to = after_failure(self.wait(bucket, job), |wait| When::At(job.at + wait), &reason);
                Edit { id: job.id.clone().into(), guard: Guard::Lapsed(job.token), to: Some(to) }
            }),
        );
        Ok(!self.apply_failures(bucket, edits).await?.is_empty())
    }

    /// Nothing if its retries are used up.
    fn wait(&self, bucket: &Bucket, job: &Stored) -> Option<Micros> {
        let (header, backoff) = (job.header(), self.settings.backoff(&bucket.topic));
        let delay = Duration::from_micros(header.delay.unsigned_abs());
        (job.attempt <= header.retries).then(|| micros(backoff.after(delay, job.attempt.unsigned_abs())))
    }

    async fn apply_failures(&self, bucket: &Bucket, edits: Vec<Edit>) -> Result<Vec<bool>, Error> {
        let deaths = Vec::from_iter(
            edits.iter().map(|edit| edit.to.as_ref().is_some_and(|to| to.state == State::Dead)),
        );
        let times = self.edit(edits.into_iter().map(|edit| (bucket.clone(), edit)).collect()).await?;
        let deaths = times.iter().zip(deaths).filter(|(time, dies)| time.is_some() && *dies).count();
        self.metrics.failed.inc_by(times.iter().flatten().count() as u64);
        if deaths > 0 {
            self.metrics.died.inc_by(deaths as u64);
            tracing::warn!(topic = &*bucket.topic, jobs = deaths, "jobs are dead: see `weft queue dead`");
        }
        Ok(times.iter().map(Option::is_some).collect())
    }

    async fn move_held(&self, claims: Vec<Claim>, to: Option<Move>) -> Result<Vec<bool>, Error> {
        let placed = self.place(claims).await?;
        let is_placed = Vec::from_iter(placed.iter().map(|(bucket, _)| bucket.is_some()));
        let edit = |claim: Claim| Edit { id: claim.id, guard: Guard::Held(claim.token), to: to.clone() };
        let edits = placed.into_iter().filter_map(|(bucket, claim)| Some((bucket?, edit(claim))));
        let mut times = self.edit(edits.collect()).await?.into_iter();
        Ok(is_placed.into_iter().map(|is_placed| is_placed && times.next().flatten().is_some()).collect())
    }

    /// Each claim with its bucket, if its topic exists.
    async fn place(&self, claims: Vec<Claim>) -> Result<Vec<(Option<Bucket>, Claim)>, Error> {
        let (mut placed, mut name, mut topic) = (Vec::with_capacity(claims.len()), None, None);
        for claim in claims {
            if name.as_ref() != Some(&claim.topic) {
                topic = self.find_topic(name.insert(claim.topic.clone())).await?;
            }
            placed.push((topic.as_ref().map(|topic| topic.bucket_of(&claim.id)), claim));
        }
        Ok(placed)
    }
}

/// Without a wait the job is dead. `after` turns a span from the failure into a time.
fn after_failure(wait: Option<Micros>, after: impl Fn(Micros) -> When, reason: &Arc<str>) -> Move {
    let state = if wait.is_some() { State::Waiting } else { State::Dead };
    Move { state, when: after(wait.unwrap_or(0)), forgiven: 0, reason: Some(reason.clone()) }
}
