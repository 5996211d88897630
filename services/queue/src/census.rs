//! Gauges of what the queue holds. Counting reads every job's index entry, so it runs only for a scraper.

use std::{
    fmt,
    sync::{Arc, Weak},
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use prometheus_client::{
    collector::Collector, encoding::DescriptorEncoder, metrics::MetricType, registry::Unit,
};
use tokio::{
    sync::Notify,
    time::{self, Instant},
};
use weft_proto::Error;

use crate::engine::Engine;

const SHORTEST_REST: Duration = Duration::from_secs(1);
/// Counting takes at most this fraction of the time.
const REST_PER_WORK: u32 = 20;

/// A scrape shows the last count, and asks for the next.
#[derive(Debug, Default)]
pub(crate) struct Census {
    latest: Mutex<Option<Holdings>>,
    is_wanted: Notify,
}

#[derive(Clone, Copy, Debug, Default)]
struct Holdings {
    by_state: [i64; 4],
    longest_wait: Duration,
}

impl Census {
    pub(crate) async fn run(self: Arc<Self>, engine: Weak<Engine>) {
        loop {
            self.is_wanted.notified().await;
            let (Some(engine), started) = (engine.upgrade(), Instant::now()) else { return };
            *self.latest.lock() = count(engine).await.ok();
            time::sleep(SHORTEST_REST.max(REST_PER_WORK * started.elapsed())).await;
        }
    }
}

async fn count(engine: Arc<Engine>) -> Result<Holdings, Error> {
    let mut all = Holdings::default();
    for name in engine.topic_names().await? {
        let topic = engine.stats(&name).await?;
        let counts = [topic.delayed, topic.ready, topic.reserved, topic.dead];
        all.by_state.iter_mut().zip(counts).for_each(|(sum, count)| *sum += i64::from(count));
        let due =
            topic.oldest_due_time.filter(|_| !topic.paused).and_then(|due| SystemTime::try_from(due).ok());
        all.longest_wait = all.longest_wait.max(due.and_then(|due| due.elapsed().ok()).unwrap_or_default());
    }
    Ok(all)
}

impl Collector for Census {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        self.is_wanted.notify_one();
        let Some(Holdings { by_state, longest_wait }) = *self.latest.lock() else { return Ok(()) };
        let mut held =
            encoder.encode_descriptor("held_jobs", "Jobs in the queue.", None, MetricType::Gauge)?;
        for (state, count) in ["delayed", "ready", "reserved", "dead"].into_iter().zip(by_state) {
            held.encode_family(&[("state", state)])?.encode_gauge(&count)?;
        }
        let help = "How long the oldest ready job of a topic that is not paused has waited.";
        encoder
            .encode_descriptor("oldest_ready", help, Some(&Unit::Seconds), MetricType::Gauge)?
            .encode_gauge(&longest_wait.as_secs_f64())
    }
}
