//! A Consume stream that reconnects, and asks for as many jobs as the worker has room for.

use std::time::Duration;

use futures_util::stream;
use tokio::{sync::mpsc, time};
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status};
use weft_proto::{
    ErrorKind,
    queue::{ConsumeRequest, Job},
};

use super::{FIRST_PAUSE, Queue};
use crate::{backoff::Backoff, error::silence};

/// Three of the stream's heartbeats.
const SILENCE: Duration = Duration::from_secs(15);

pub(super) struct Feed {
    pub(super) queue: Queue,
    pub(super) topic: String,
    /// Room that the worker has gained.
    pub(super) room: mpsc::UnboundedReceiver<usize>,
    /// The room bounds it.
    pub(super) jobs: mpsc::UnboundedSender<Vec<Job>>,
    pub(super) stop: CancellationToken,
}

impl Feed {
    /// Ends after a stop, or with a refusal that no retry can mend.
    pub(super) async fn run(mut self) -> Result<(), Status> {
        let (mut credit, mut backoff) = (0, Backoff::new(FIRST_PAUSE));
        while !self.stop.is_cancelled() {
            let Err(status) = self.consume(&mut credit, &mut backoff).await else { continue };
            if matches!(
                status.code(),
                Code::InvalidArgument | Code::Unauthenticated | Code::PermissionDenied | Code::Unimplemented
            ) {
                return Err(status);
            }
            if backoff.is_second_failure() {
                tracing::warn!(
                    topic = self.topic,
                    cause = status.message(),
                    "cannot take jobs; trying again"
                );
            }
            self.stop.run_until_cancelled(backoff.wait()).await;
        }
        Ok(())
    }

    /// `credit` is the room that no job has filled yet.
    async fn consume(&mut self, credit: &mut usize, backoff: &mut Backoff) -> Result<(), Status> {
        let silent = || Status::from(silence());
        let (requests, mut unsent) = mpsc::unbounded_channel();
        let ask = |count: usize| ConsumeRequest { count: count as i32, ..ConsumeRequest::default() };
        let _ = requests.send(ConsumeRequest { topic: self.topic.clone(), heartbeats: true, ..ask(*credit) });
        let mut client = self.queue.service();
        let opening = time::timeout(SILENCE, client.consume(stream::poll_fn(move |cx| unsent.poll_recv(cx))));
        let mut replies = opening.await.map_err(|_| silent())??.into_inner();
        let (mut heard, mut is_stopping, mut gained) = (time::Instant::now(), false, Vec::new());
        loop {
            tokio::select! {
                reply = replies.message() => {
                    let Some(reply) = reply? else {
                        return if is_stopping { Ok(()) } else { Err(ErrorKind::NotReady.because("the mesh ended the stream").into()) };
                    };
                    heard = time::Instant::now();
                    backoff.reset();
                    *credit = credit.saturating_sub(reply.jobs.len());
                    let _ = self.jobs.send(reply.jobs);
                }
                1.. = self.room.recv_many(&mut gained, usize::MAX), if !is_stopping => {
                    let count: usize = gained.drain(..).sum();
                    *credit += count;
                    let _ = requests.send(ask(count));
                }
                // Hanging up would leave the jobs that are on their way to their ttr.
                () = self.stop.cancelled(), if !is_stopping => {
                    is_stopping = true;
                    let _ = requests.send(ConsumeRequest { stop: true, ..ask(0) });
                }
                () = time::sleep_until(heard + SILENCE) => return Err(silent()),
            }
        }
    }
}
