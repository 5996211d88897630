//! A consumer's side of its wait for jobs.

use std::sync::Arc;

use tokio::{runtime::Handle, sync::oneshot};
use weft_proto::queue::Job;

use super::{Taken, stopping};
use crate::{engine::Engine, name::TopicName};

/// Dropping it gives back the jobs that came too late for the consumer, so that they lose no attempt.
pub(crate) struct Taking {
    pub(super) engine: Arc<Engine>,
    pub(super) topic: TopicName,
    pub(super) taken: oneshot::Receiver<Taken>,
}

impl Taking {
    /// It can be cancelled and called again, until it has returned.
    pub(crate) async fn jobs(&mut self) -> Taken {
        (&mut self.taken).await.map_err(|_| stopping())?
    }

    /// Gives what was handed over before this. The dispatcher gives the rest back.
    pub(crate) fn stop(&mut self) -> Option<Vec<Job>> {
        self.taken.close();
        self.taken.try_recv().ok()?.ok().filter(|jobs| !jobs.is_empty())
    }
}

impl Drop for Taking {
    fn drop(&mut self) {
        if let Some(jobs) = self.stop()
            && let Ok(runtime) = Handle::try_current()
        {
            let (engine, name) = (self.engine.clone(), self.topic.clone());
            runtime.spawn(async move {
                if let Ok(Some(topic)) = engine.find_topic(&name).await {
                    engine.give_back(&topic, jobs).await;
                }
            });
        }
    }
}
