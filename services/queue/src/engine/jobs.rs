//! One job, by its id.

use bytes::Bytes;
use weft_proto::{Error, ErrorKind, queue::Job};

use super::Engine;
use crate::{
    name::TopicName,
    storage::{Bucket, Edit, Guard, Micros, Move, State, When},
};

/// A job can change its state between an edit that misses and the look at why.
const TRIES: usize = 5;

fn unknown(topic: &str) -> Error {
    ErrorKind::NotFound
        .because(format!("{topic} has no job with this id: it is finished or cancelled, or was never pushed"))
}

impl Engine {
    pub(crate) async fn get(&self, topic: &TopicName, id: Bytes) -> Result<Job, Error> {
        let (now, mut jobs) = self.current(&self.bucket(topic, &id).await?, vec![id.into()], true).await?;
        Ok(jobs.pop().ok_or_else(|| unknown(topic))?.into_job(topic, now))
    }

    pub(crate) async fn cancel(&self, topic: &TopicName, id: Bytes, force: bool) -> Result<(), Error> {
        let states: &[_] = if force {
            &[State::Waiting, State::Dead, State::Reserved]
        } else {
            &[State::Waiting, State::Dead]
        };
        self.edit_one(topic, id, states, None).await.map(drop)
    }

    pub(crate) async fn reschedule(&self, topic: &TopicName, id: Bytes, when: When) -> Result<Micros, Error> {
        self.edit_one(
            topic,
            id,
            &[State::Waiting],
            Some(Move { state: State::Waiting, when, forgiven: 0, reason: None }),
        )
        .await
    }

    async fn bucket(&self, topic: &TopicName, id: &[u8]) -> Result<Bucket, Error> {
        Ok(self.find_topic(topic).await?.ok_or_else(|| unknown(topic))?.bucket_of(id))
    }

    async fn edit_one(
        &self,
        topic: &TopicName,
        id: Bytes,
        states: &'static [State],
        to: Option<Move>,
    ) -> Result<Micros, Error> {
        let bucket = self.bucket(topic, &id).await?;
        for _ in 0..TRIES {
            let edit = Edit { id: id.clone(), guard: Guard::In(states), to: to.clone() };
            if let Some(time) = self.edit(vec![(bucket.clone(), edit)]).await?.pop().flatten() {
                return Ok(time);
            }
            let (_, mut jobs) = self.current(&bucket, vec![id.to_vec()], false).await?;
            match jobs.pop().ok_or_else(|| unknown(topic))?.state {
                state if states.contains(&state) => {}
                State::Dead => return Err(ErrorKind::JobDead.because("the job is dead: requeue it first")),
                _ => break,
            }
        }
        Err(ErrorKind::JobReserved.because("a consumer holds the job"))
    }
}
