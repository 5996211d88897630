//! One port of one instance.

use std::sync::{Arc, OnceLock};

use http::Response;
use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};
use tokio_util::task::AbortOnDropHandle;
use weft_proto::discovery::Protocol;
use weft_resilience::{Outcome, Vitals};
use weft_wire::Address;

use super::{Transport, connection::Seat, dial::Dialer, http1, http2, pool::Pool};
use crate::call::{Call, Ending, Failure, Reach, Record, Reply};

/// An address with its connections, its load and its record of failures.
#[derive(Clone)]
pub struct Endpoint(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub(super) dialer: Arc<Dialer>,
    protocol: Protocol,
    pub(super) vitals: Vitals,
    /// The first service that it was an instance of.
    pub(super) service: OnceLock<Arc<str>>,
    logs_ejections: bool,
    /// h2 has one lock a connection, so each worker thread has connections of its own.
    pub(super) lanes: Box<[Lane]>,
}

#[derive(Default)]
pub(super) struct Lane {
    pub(super) http2: Mutex<Pool>,
    pub(super) http1: Arc<http1::Idle>,
}

/// One call's stay at an endpoint.
pub(crate) struct Attempt {
    endpoint: Endpoint,
    is_waiting: bool,
    pub(crate) record: Record,
    pub(super) seat: Option<Seat>,
    /// Sends the rest of the request once the reply has begun.
    pub(super) uploader: Option<AbortOnDropHandle<()>>,
}

impl Shared {
    pub(super) fn new(
        address: Address,
        protocol: Protocol,
        tls_name: Option<String>,
        transport: &Transport,
    ) -> Self {
        let tls = tls_name.map(|name| (transport.tls.clone(), name));
        let dialer = Arc::new(Dialer { address, tls, guard: transport.guard.clone(), closed: Notify::new() });
        let lanes = (0..transport.lanes).map(|_| Lane::default()).collect();
        Self {
            dialer,
            protocol,
            vitals: Vitals::default(),
            service: OnceLock::new(),
            logs_ejections: transport.logs_ejections,
            lanes,
        }
    }
}

impl Endpoint {
    /// Where it is.
    pub fn address(&self) -> &Address {
        &self.0.dialer.address
    }

    /// What it speaks.
    pub fn protocol(&self) -> Protocol {
        self.0.protocol
    }

    /// Waits until one of its HTTP/2 connections closes, which is the first sign of a killed server.
    pub async fn disconnected(&self) {
        self.0.dialer.closed.notified().await;
    }

    pub(crate) fn note_service(&self, service: &Arc<str>) {
        self.0.service.get_or_init(|| service.clone());
    }

    /// Makes one attempt, and gives the reply as soon as it begins.
    pub(crate) async fn forward(&self, call: &mut Call, record: Record) -> Result<Response<Reply>, Failure> {
        self.0.vitals.enter();
        let mut attempt =
            Attempt { endpoint: self.clone(), is_waiting: true, record, seat: None, uploader: None };
        call.upload.rewind();
        let was_sent = call.was_sent;
        let result = match self.0.protocol {
            Protocol::Http => Box::pin(http1::exchange(self, call)).await,
            _ => http2::exchange(self, call, &mut attempt).await,
        };
        match result {
            Ok(response) => {
                attempt.is_waiting = false;
                self.0.vitals.answered();
                Reply::begin(response, attempt, call)
            }
            Err(failure) => {
                call.was_sent = was_sent || failure.reach == Reach::Sent;
                Err(self.judge(attempt, failure, call))
            }
        }
    }

    #[cfg(test)]
    pub(crate) fn holders(&self) -> usize {
        Arc::strong_count(&self.0)
    }

    #[cold]
    fn judge(&self, mut attempt: Attempt, failure: Failure, call: &Call) -> Failure {
        tracing::debug!(backend = %self.address(), cause = %failure.error, "attempt failed");
        // A backend that was told the deadline resets the stream when it passes.
        if let Some(deadline) = call.deadline().filter(|deadline| deadline.has_passed()) {
            return deadline.failure();
        }
        attempt.is_waiting = false;
        attempt.record.end(Ending::of(&failure), &failure.error.message);
        if failure.reach == Reach::Unreachable {
            self.report(self.0.vitals.unreachable(Instant::now()), &failure.error.message);
        } else {
            attempt.end(failure.outcome, false);
        }
        failure
    }

    fn report(&self, is_ejected: bool, cause: &str) {
        if is_ejected && self.0.logs_ejections {
            let service = self.0.service.get().map(|service| &**service);
            tracing::warn!(service, backend = %self.address(), cause, "avoiding an instance for a while");
        }
    }
}

impl Attempt {
    /// `is_cut_short` says that the backend's stream is being reset.
    pub(crate) fn end(&mut self, outcome: Outcome, is_cut_short: bool) {
        let vitals = &self.endpoint.0.vitals;
        match outcome {
            Outcome::Success => vitals.succeeded(Instant::now),
            Outcome::Failure => self.endpoint.report(vitals.failed(Instant::now()), "its calls fail"),
            Outcome::Unknown => {}
        }
        if let Some(seat) = self.seat.as_ref().filter(|_| is_cut_short) {
            seat.connection.count_reset();
        }
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        let shared = &self.endpoint.0;
        shared.vitals.leave();
        if self.is_waiting && shared.vitals.abandoned(Instant::now()) {
            self.endpoint.report(true, "it does not answer");
            // The silence may be the connections' and not the instance's.
            shared.lanes.iter().for_each(|lane| *lane.http2.lock() = Pool::default());
        }
    }
}

impl AsRef<Vitals> for Endpoint {
    fn as_ref(&self) -> &Vitals {
        &self.0.vitals
    }
}

impl PartialEq for Endpoint {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
