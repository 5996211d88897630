//! Holds many watches open, and notes when each gets a message.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, anyhow, ensure};
use bytes::Bytes;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{interval_at, timeout};

use crate::grpc::{self, Method};
use crate::http1;
use crate::load::PATIENCE;
use crate::message::Reader;

pub const WATCHERS: usize = 1_000;
/// A quiet watch gets messages without content. Their length gives them away, with no decoding.
const LONGEST_HEARTBEAT: usize = 64;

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
    /// The server must answer `request` once when the watch is in place.
    pub async fn open(port: u16, (path, request): (&str, Bytes), connections: usize) -> Result<Self> {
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

    /// For a server that cannot push. The watchers take even turns, on a connection each.
    pub async fn poll(port: u16, request: Bytes, period: Duration) -> Result<Self> {
        let mut pollers = Vec::new();
        for _ in 0..WATCHERS {
            let mut connection = http1::Connection::open(port).await?;
            let first =
                timeout(PATIENCE, connection.get(&request)).await.context("a poll got no reply")??;
            pollers.push((connection, first));
        }
        let (inbox, mut tasks, now) = (Rc::<Inbox>::default(), JoinSet::new(), Instant::now());
        for (watcher, (mut connection, mut known)) in pollers.into_iter().enumerate() {
            let (inbox, request) = (inbox.clone(), request.clone());
            let mut turns = interval_at((now + period * watcher as u32 / WATCHERS as u32).into(), period);
            tasks.spawn_local(async move {
                loop {
                    turns.tick().await;
                    match connection.get(&request).await {
                        Ok(reply) if reply == known => {}
                        Ok(reply) => {
                            known = reply.clone();
                            inbox.deliver(watcher, reply);
                        }
                        Err(error) => return error,
                    }
                }
            });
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
            match replies.next().await {
                Ok(Some(message)) if message.len() <= LONGEST_HEARTBEAT => {}
                Ok(Some(message)) => self.deliver(watcher, message),
                Ok(None) => return anyhow!("a watch ended"),
                Err(error) => return error,
            }
        }
    }

    fn deliver(&self, watcher: usize, message: Bytes) {
        let mut arrivals = self.arrivals.borrow_mut();
        arrivals.push(Arrival { time: Instant::now(), message, watcher });
        if arrivals.len() == WATCHERS {
            self.full.notify_one();
        }
    }
}

pub fn ensure_one_each(arrivals: &[Arrival]) -> Result<()> {
    let mut watchers: Vec<_> = arrivals.iter().map(|arrival| arrival.watcher).collect();
    watchers.sort_unstable();
    ensure!(watchers.into_iter().eq(0..WATCHERS), "a watcher got a change twice");
    Ok(())
}
