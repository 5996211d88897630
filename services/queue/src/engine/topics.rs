//! A topic as a whole.

use futures_util::future::try_join_all;
use weft_proto::{Error, queue::TopicStats};

use super::{Engine, Topic};
use crate::{
    job::timestamp,
    name::TopicName,
    storage::{Bucket, Counts, START, State},
};

/// Batches of lapsed jobs that a look at a topic settles in each bucket.
const MAX_SETTLED: usize = 20;

impl Engine {
    pub(crate) async fn topic_names(&self) -> Result<Vec<TopicName>, Error> {
        let mut names: Vec<_> = self.storage.topics().await?.iter().flat_map(|name| name.parse()).collect();
        names.sort_unstable();
        Ok(names)
    }

    /// A topic that nothing was pushed to is empty, and has no buckets.
    pub(crate) async fn stats(&self, name: &TopicName) -> Result<TopicStats, Error> {
        let look = async |bucket: Bucket| {
            let oldest = self.storage.scan(&bucket, State::Waiting, START, 1).await?.pop();
            Ok::<_, Error>((self.storage.count(&bucket).await?, oldest))
        };
        let topic = self.settled_topic(name).await?;
        let (counts, oldest): (Vec<_>, Vec<_>) =
            try_join_all(topic.iter().flat_map(Topic::buckets).map(look).collect::<Vec<_>>())
                .await?
                .into_iter()
                .unzip();
        let sum =
            |field: fn(&Counts) -> i64| counts.iter().map(field).sum::<i64>().try_into().unwrap_or(u32::MAX);
        let (oldest_due_time, oldest_due_id) = oldest.into_iter().flatten().min().unzip();
        Ok(TopicStats {
            topic: name.to_string(),
            delayed: sum(|counts| counts.delayed),
            ready: sum(|counts| counts.ready),
            reserved: sum(|counts| counts.reserved),
            dead: sum(|counts| counts.dead),
            oldest_due_id: String::from_utf8(oldest_due_id.unwrap_or_default()).unwrap_or_default(),
            oldest_due_time: oldest_due_time.map(timestamp),
            paused: counts.iter().any(|counts| counts.is_paused),
            buckets: counts.len() as u32,
        })
    }

    /// A topic can be paused before its first job.
    pub(crate) async fn set_paused(&self, name: &TopicName, is_paused: bool) -> Result<(), Error> {
        let topic =
            if is_paused { Some(self.make_topic(name).await?) } else { self.find_topic(name).await? };
        for bucket in Vec::from_iter(topic.iter().flat_map(Topic::buckets)) {
            self.storage.set_paused(&bucket, is_paused).await?;
            self.dispatchers.expect(&bucket, 0);
        }
        Ok(())
    }

    pub(super) async fn settled_topic(&self, name: &TopicName) -> Result<Option<Topic>, Error> {
        let topic = self.find_topic(name).await?;
        for bucket in Vec::from_iter(topic.iter().flat_map(Topic::buckets)) {
            for _ in 0..MAX_SETTLED {
                if !self.settle_lapsed(&bucket).await? {
                    break;
                }
            }
        }
        Ok(topic)
    }
}
