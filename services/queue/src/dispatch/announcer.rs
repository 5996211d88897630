//! Tells other replicas when a job is due. A message is `REPLICA TOPIC:BUCKET:TIME…`.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::{sync::Notify, time};

use crate::{
    engine::Engine,
    job::wall_clock,
    name::TopicName,
    storage::{Bucket, Micros},
};

/// The poll finds a later job in time. This leaves room for a clock that differs from the store's.
const HORIZON: Micros = 10_000_000;
/// Keeps a message under PostgreSQL's 8,000 bytes.
const PER_MESSAGE: usize = 40;
/// Under load, pushes share an announcement.
const PAUSE: Duration = Duration::from_millis(1);
const RECONNECT: Duration = Duration::from_millis(500);

pub(super) struct Announcer {
    replica: String,
    earliest: Mutex<HashMap<(TopicName, u32), Micros>>,
    has_news: Notify,
}

impl Announcer {
    pub(super) fn new() -> Self {
        Self {
            replica: uuid::Uuid::new_v4().simple().to_string(),
            earliest: Mutex::default(),
            has_news: Notify::new(),
        }
    }

    pub(super) fn add(&self, bucket: &Bucket, time: Micros) {
        if time < wall_clock() + HORIZON {
            let mut earliest = self.earliest.lock();
            earliest
                .entry((bucket.topic.clone(), bucket.number))
                .and_modify(|known| *known = time.min(*known))
                .or_insert(time);
            self.has_news.notify_one();
        }
    }
}

/// Sends this replica's announcements and passes the others' on, for ever.
pub(crate) async fn exchange(engine: Arc<Engine>) {
    let Some(announcer) = &engine.dispatchers.announcer else { return };
    let sending = async {
        loop {
            announcer.has_news.notified().await;
            let news = std::mem::take(&mut *announcer.earliest.lock());
            let news = Vec::from_iter(
                news.into_iter().map(|((topic, bucket), time)| format!("{topic}:{bucket}:{time}")),
            );
            for some in news.chunks(PER_MESSAGE) {
                let _ = engine.storage.announce(format!("{} {}", announcer.replica, some.join(" "))).await;
            }
            time::sleep(PAUSE).await;
        }
    };
    let hear = |message: &str| {
        let Some((_, news)) = message.split_once(' ').filter(|(from, _)| *from != announcer.replica) else {
            return;
        };
        for entry in news.split(' ') {
            if let [topic, bucket, time] = Vec::from_iter(entry.split(':'))[..]
                && let (Ok(bucket), Ok(time)) = (bucket.parse(), time.parse())
            {
                engine.dispatchers.expect_here(topic, bucket, time);
            }
        }
    };
    let listening = async {
        loop {
            if let Err(failure) = engine.storage.listen(&hear).await {
                tracing::debug!(%failure, "cannot listen for other replicas' jobs");
            }
            time::sleep(RECONNECT).await;
        }
    };
    tokio::join!(sending, listening);
}
