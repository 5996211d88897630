//! Sends one shape of echo calls.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Instant;

use anyhow::{Context, Result};
use bytes::Bytes;
use tokio::time::timeout;

use super::client::{self, Client};
use super::shape::Shape;
use crate::grpc::{self, Channel};
use crate::load::{Load, PATIENCE, Progress};
use crate::message::Maker;

struct Caller {
    client: Client,
    shape: Shape,
    maker: Maker,
}

pub async fn start(client: Client, shape: Shape) -> Result<Load> {
    let mut channels = Vec::new();
    for _ in 0..shape.connections() {
        let connected = timeout(PATIENCE, client.connect()).await;
        channels.push(connected.context("the proxy stopped accepting connections")??);
    }
    let caller = Rc::new(Caller { client, shape, maker: Maker::new(shape.message_bytes()) });
    let mut load = Load::new()?;
    let per_connection = if shape == Shape::Stream { 1 } else { shape.in_flight() };
    for mut channel in channels.into_iter().flat_map(|channel| std::iter::repeat_n(channel, per_connection)) {
        let caller = caller.clone();
        load.repeat(async move |progress| match shape {
            Shape::Stream => caller.stream(&mut channel, progress).await,
            _ => caller.unary(&mut channel, progress).await,
        });
    }
    Ok(load)
}

impl Caller {
    async fn unary(&self, channel: &mut Channel, progress: &Progress) -> Result<()> {
        let message = self.maker.make(progress.next_serial());
        let started = Instant::now();
        self.client.echo(channel, message).await?;
        progress.succeed(started.elapsed());
        Ok(())
    }

    async fn stream(&self, channel: &mut Channel, progress: &Progress) -> Result<()> {
        let (response, mut request) = self.client.open(channel).await?;
        let mut send = || {
            let message = self.maker.make(progress.next_serial());
            request.send_data(message.clone(), false).map(|()| (message, Instant::now()))
        };
        let mut in_flight =
            (0..self.shape.in_flight()).map(|_| send()).collect::<Result<VecDeque<_>, _>>()?;
        let (_, mut replies) = grpc::accept(response).await?;
        while let Some((message, started)) = in_flight.pop_front() {
            client::expect_echo(&mut replies, &message).await?;
            progress.succeed(started.elapsed());
            if !progress.is_stopping() {
                in_flight.push_back(send()?);
            }
        }
        request.send_data(Bytes::new(), true)?;
        replies.expect_success().await
    }
}
