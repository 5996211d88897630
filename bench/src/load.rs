//! Closed-loop load: each reply sets off the next call or message.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::client::{self, Channel, Client};
use crate::message::Maker;
use crate::shape::Shape;
use crate::tally::Tally;

/// A call that is still unanswered this long after the load stops has failed.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Load {
    shared: Rc<Shared>,
    callers: JoinSet<()>,
}

struct Shared {
    client: Client,
    shape: Shape,
    maker: Maker,
    serial: Cell<u64>,
    stopping: Cell<bool>,
    tally: RefCell<Tally>,
}

impl Load {
    pub async fn start(client: Client, shape: Shape) -> Result<Self> {
        let mut channels = Vec::new();
        for _ in 0..shape.connections() {
            let connected = timeout(PATIENCE, client.connect()).await;
            channels.push(connected.context("the proxy stopped accepting connections")??);
        }
        let shared = Rc::new(Shared {
            client,
            shape,
            maker: Maker::new(shape.message_bytes()),
            serial: Cell::new(0),
            stopping: Cell::new(false),
            tally: RefCell::new(Tally::new()?),
        });
        let mut callers = JoinSet::new();
        let per_connection = if shape == Shape::Stream { 1 } else { shape.in_flight() };
        for channel in channels.into_iter().flat_map(|channel| std::iter::repeat_n(channel, per_connection)) {
            callers.spawn_local(shared.clone().keep_calling(channel));
        }
        Ok(Self { shared, callers })
    }

    pub fn tally(&self) -> &RefCell<Tally> {
        &self.shared.tally
    }

    /// Lets the calls in flight end, and counts those that hang as failed.
    pub async fn finish(&mut self) {
        self.shared.stopping.set(true);
        let _ = timeout(PATIENCE, async { while self.callers.join_next().await.is_some() {} }).await;
        for _ in 0..self.callers.len() {
            self.tally().borrow_mut().fail(anyhow!("a call was never answered"));
        }
        self.callers.shutdown().await;
    }
}

impl Shared {
    async fn keep_calling(self: Rc<Self>, mut channel: Channel) {
        while !self.stopping.get() {
            let outcome = match self.shape {
                Shape::Stream => self.stream(&mut channel).await,
                _ => self.unary(&mut channel).await,
            };
            if let Err(error) = outcome {
                self.tally.borrow_mut().fail(error);
                // A dead connection fails at once, and would never let another task run.
                sleep(Duration::from_millis(10)).await;
            }
        }
    }

    async fn unary(&self, channel: &mut Channel) -> Result<()> {
        let message = self.next_message();
        let started = Instant::now();
        self.client.echo(channel, message).await?;
        self.tally.borrow_mut().succeed(started);
        Ok(())
    }

    async fn stream(&self, channel: &mut Channel) -> Result<()> {
        let (response, mut request) = self.client.open(channel).await?;
        let mut send = || {
            let message = self.next_message();
            request.send_data(message.clone(), false).map(|()| (message, Instant::now()))
        };
        let mut in_flight =
            (0..self.shape.in_flight()).map(|_| send()).collect::<Result<VecDeque<_>, _>>()?;
        let (_, mut replies) = client::accept(response).await?;
        while let Some((message, started)) = in_flight.pop_front() {
            client::expect_echo(&mut replies, &message).await?;
            self.tally.borrow_mut().succeed(started);
            if !self.stopping.get() {
                in_flight.push_back(send()?);
            }
        }
        request.send_data(Bytes::new(), true)?;
        replies.expect_success().await
    }

    fn next_message(&self) -> Bytes {
        self.maker.make(self.serial.replace(self.serial.get() + 1))
    }
}
