//! Holds many watches open, and notes when each gets a message.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

use anyhow::{Context, Error, Result, anyhow, ensure};
use bytes::Bytes;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::topic::Topic;
use crate::grpc::{self, Method};
use crate::load::PATIENCE;
use crate::message::Reader;

pub const WATCHERS: usize = 1_000;

pub struct Arrival {
    pub time: Instant,
    pub message: Bytes,
    watcher: usize,
}

pub struct Watchers {
    inbox: Rc<Inbox>,
    tasks: JoinSet<Error>,
}

#[derive(Default)]
struct Inbox {
    arrivals: RefCell<Vec<Arrival>>,
    full: Notify,
}

impl Watchers {
    pub async fn open(topic: Topic, port: u16, connections: usize) -> Result<Self> {
        let (path, request) = topic.watch();
        let method = Method::new(port, path)?;
        let mut channels = Vec::new();
        let (inbox, mut tasks) = (Rc::<Inbox>::default(), JoinSet::new());
        for watcher in 0..WATCHERS {
            let open = async {
                if watcher < connections {
                    channels.push(grpc::connect(port).await?);
                }
                method.start(&mut channels[watcher % connections], request.clone()).await
            };
            let (_, replies) = timeout(PATIENCE, open).await.context("a watch did not start")??;
            tasks.spawn_local(inbox.clone().collect(watcher, replies));
        }
        Ok(Self { inbox, tasks })
    }

    /// Waits for one message at every watcher, and gives them in the order of arrival.
    pub async fn arrivals(&mut self) -> Result<Vec<Arrival>> {
        tokio::select! {
            () = self.inbox.full.notified() => Ok(self.inbox.arrivals.replace(Vec::with_capacity(WATCHERS))),
            Some(ended) = self.tasks.join_next() => Err(ended?),
        }
    }
}

impl Inbox {
    /// Decodes nothing, so that a message costs the same whichever server sent it.
    async fn collect(self: Rc<Self>, watcher: usize, mut replies: Reader) -> Error {
        loop {
            let message = match replies.next().await {
                Ok(Some(message)) => message,
                Ok(None) => return anyhow!("a watch ended"),
                Err(error) => return error,
            };
            let mut arrivals = self.arrivals.borrow_mut();
            arrivals.push(Arrival { time: Instant::now(), message, watcher });
            if arrivals.len() == WATCHERS {
                self.full.notify_one();
            }
        }
    }
}

pub fn ensure_one_each(arrivals: &[Arrival]) -> Result<()> {
    let mut watchers: Vec<_> = arrivals.iter().map(|arrival| arrival.watcher).collect();
    watchers.sort_unstable();
    ensure!(watchers.into_iter().eq(0..WATCHERS), "a watcher got a change twice");
    Ok(())
}
