//! Cancels calls without provoking the backend into closing a connection that others share.
//!
//! An h2 or tonic server sends GOAWAY `too_many_resets` once 20 streams are reset before it has
//! accepted them. It accepts in order, so a reply on one stream proves every earlier one accepted.
//! A few resets go out without that proof. The rest wait for it, and a dummy call fetches it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use h2::{Reason, SendStream};
use http::Request;
use parking_lot::Mutex;
use weft_wire::Chunk;

use super::connection::{Connection, Seat};

const UNPROVEN_RESETS: usize = 12;
/// Every gRPC server answers an unknown method at once, however busy its handlers are.
const BARRIER: &str = "weft/weft.Barrier/Sync";
const BARRIER_TIME: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Resets {
    highest_answered: AtomicU32,
    waiting: Mutex<Waiting>,
}

#[derive(Default)]
struct Waiting {
    /// The ids of streams that were reset without proof.
    unproven: Vec<u32>,
    held: Vec<(SendStream<Chunk>, Seat)>,
    is_barrier_running: bool,
}

impl Resets {
    pub(super) fn answered(&self, stream_id: u32) {
        if stream_id > self.highest_answered.load(Relaxed) {
            self.highest_answered.store(stream_id, Relaxed);
        }
    }
}

/// Cancels a stream whose reply has not begun.
pub(super) fn cancel(mut stream: SendStream<Chunk>, seat: Seat) {
    let connection = seat.connection.clone();
    connection.count_reset();
    let (id, proven) = (stream.stream_id().as_u32(), connection.resets.highest_answered.load(Relaxed));
    let mut waiting = connection.resets.waiting.lock();
    waiting.unproven.retain(|&id| id > proven);
    if id <= proven {
        stream.send_reset(Reason::CANCEL);
    } else if waiting.unproven.len() < UNPROVEN_RESETS {
        waiting.unproven.push(id);
        stream.send_reset(Reason::CANCEL);
    } else {
        waiting.held.push((stream, seat));
        if !std::mem::replace(&mut waiting.is_barrier_running, true) {
            drop(waiting);
            connection.runtime.spawn(release_held(connection.clone()));
        }
    }
}

async fn release_held(connection: Arc<Connection>) {
    loop {
        let held = {
            let mut waiting = connection.resets.waiting.lock();
            waiting.is_barrier_running = !waiting.held.is_empty();
            std::mem::take(&mut waiting.held)
        };
        if held.is_empty() {
            return;
        }
        if !matches!(tokio::time::timeout(BARRIER_TIME, barrier(&connection)).await, Ok(Some(()))) {
            connection.retire();
        }
        for (mut stream, _seat) in held {
            stream.send_reset(Reason::CANCEL);
        }
    }
}

async fn barrier(connection: &Connection) -> Option<()> {
    let request = Request::post(format!("{}://{BARRIER}", connection.scheme))
        .header("content-type", "application/grpc")
        .header("te", "trailers");
    let (response, stream) = connection.sender()?.send_request(request.body(()).ok()?, true).ok()?;
    response.await.ok()?;
    connection.answered(stream.stream_id().as_u32());
    Some(())
}
