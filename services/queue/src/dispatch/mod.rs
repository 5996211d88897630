//! Gets due jobs to the consumers who wait in this process. Each topic that has any has a task, which
//! sleeps until the next job's time and reserves for all of them at once.

mod announcer;
mod dispatcher;
mod lane;
mod taking;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::HashMap;
use parking_lot::RwLock;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use weft_proto::{Error, ErrorKind, queue::Job};

use self::{announcer::Announcer, dispatcher::Dispatcher};
pub(crate) use self::{announcer::exchange, taking::Taking};
use crate::{
    engine::Engine,
    name::TopicName,
    storage::{Bucket, Micros},
};

/// How often a topic with waiting consumers is looked at anyway, since announcements can be lost.
const POLL: Duration = Duration::from_secs(1);
const MAX_DISPATCHERS: usize = 10_000;

type Taken = Result<Vec<Job>, Error>;

pub(crate) struct Dispatchers {
    /// A dispatcher removes itself, once it has been idle for a while.
    running: RwLock<HashMap<TopicName, mpsc::UnboundedSender<Message>>>,
    announcer: Option<Announcer>,
    pub(crate) stopping: CancellationToken,
}

/// Each stands for a call in flight, so the listener's limits bound them.
enum Message {
    Waiter(Waiter),
    /// Something may be due in a bucket at this time.
    Expect(u32, Micros),
}

struct Waiter {
    count: usize,
    /// Nothing waits for ever.
    deadline: Option<Instant>,
    /// It cannot wait for an announcement, so the store is asked.
    is_hasty: bool,
    reply: oneshot::Sender<Taken>,
}

pub(crate) fn stopping() -> Error {
    ErrorKind::NotReady.because("the server is stopping")
}

impl Dispatchers {
    pub(crate) fn new(is_shared: bool) -> Self {
        Self {
            running: RwLock::default(),
            announcer: is_shared.then(Announcer::new),
            stopping: CancellationToken::new(),
        }
    }

    /// Tells the consumers of every replica that a job is due, or runs out of time, at `time`.
    pub(crate) fn expect(&self, bucket: &Bucket, time: Micros) {
        self.expect_here(&bucket.topic, bucket.number, time);
        if let Some(announcer) = &self.announcer {
            announcer.add(bucket, time);
        }
    }

    fn expect_here(&self, topic: &str, bucket: u32, time: Micros) {
        if let Some(dispatcher) = self.running.read().get(topic) {
            let _ = dispatcher.send(Message::Expect(bucket, time));
        }
    }
}

impl Engine {
    /// Asks for up to `count` jobs.
    pub(crate) fn take(
        self: &Arc<Self>,
        topic: &TopicName,
        count: usize,
        wait: Option<Duration>,
    ) -> Result<Taking, Error> {
        let (reply, taken) = oneshot::channel();
        let taking = Taking { engine: self.clone(), topic: topic.clone(), taken };
        let (deadline, is_hasty) =
            (wait.map(|wait| Instant::now() + wait), wait.is_some_and(|wait| wait <= POLL));
        let waiter = Message::Waiter(Waiter { count, deadline, is_hasty, reply });
        if let Some(dispatcher) = self.dispatchers.running.read().get(topic) {
            let _ = dispatcher.send(waiter);
            return Ok(taking);
        }
        let mut running = self.dispatchers.running.write();
        if running.len() >= MAX_DISPATCHERS {
            return Err(ErrorKind::OutOfCapacity.because("consumers are waiting for 10,000 topics"));
        }
        let dispatcher = running.entry(topic.clone()).or_insert_with(|| {
            let (sender, messages) = mpsc::unbounded_channel();
            tokio::spawn(Dispatcher::new(self.clone(), topic.clone(), messages).run());
            sender
        });
        let _ = dispatcher.send(waiter);
        Ok(taking)
    }
}
