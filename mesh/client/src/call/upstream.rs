//! The way of a call to a service: `deadline( balance → forward )`.

use std::{pin::pin, sync::Arc};

use arc_swap::ArcSwap;
use http::Response;
use weft_proto::{Error, ErrorKind};

use super::{Call, Deadline, Failure, Reach, Reply, Target};
use crate::transport::Endpoint;

/// How often a call that no backend has seen is sent again.
const MAX_RESENDS: usize = 8;
/// An instance that only recycled its connection gets the call again, this often in all.
const MAX_SENDS_TO_ONE: usize = 3;

/// A service as its callers see it.
pub struct Upstream {
    name: String,
    target: ArcSwap<Target>,
}

impl Upstream {
    /// `name` appears in errors.
    pub fn new(name: &str, target: Target) -> Self {
        Self { name: name.to_owned(), target: ArcSwap::from_pointee(target) }
    }

    /// Replaces the snapshot. Calls in flight end where they are.
    pub fn swap(&self, target: Target) {
        self.target.store(Arc::new(target));
    }

    /// Sends a call, and gives its reply as soon as that begins.
    pub async fn send(&self, call: &mut Call) -> Result<Response<Reply>, Error> {
        call.check()?;
        if !call.is_grpc && self.target.load().takes_only_grpc {
            return Err(
                ErrorKind::NotGrpc.because("call this over HTTP/2, with the content type application/grpc")
            );
        }
        let result = Deadline::limit(call.deadline, pin!(self.balance(call))).await;
        result.flatten().map_err(|failure| failure.error)
    }

    /// Tries instances until one has seen the call.
    async fn balance(&self, call: &mut Call) -> Result<Response<Reply>, Failure> {
        let mut missed: Vec<(Endpoint, Failure)> = Vec::new();
        while let Some(endpoint) = self.pick(call, &missed) {
            match endpoint.forward(call).await {
                Err(failure) if failure.reach != Reach::Sent && call.upload.is_replayable() => {
                    missed.push((endpoint, failure));
                }
                result => return result,
            }
        }
        Err(missed.pop().map_or_else(|| self.no_instance(), |(_, failure)| failure))
    }

    fn pick(&self, call: &Call, missed: &[(Endpoint, Failure)]) -> Option<Endpoint> {
        let balancer = &self.target.load().balancer;
        if missed.is_empty() {
            return balancer.pick(call.started, |_| true).cloned();
        }
        let misses = |endpoint: &Endpoint| {
            let own = missed.iter().filter(|(missed, _)| missed == endpoint);
            own.map(|(_, failure)| if failure.reach == Reach::Unreachable { MAX_SENDS_TO_ONE } else { 1 })
                .sum::<usize>()
        };
        let now = tokio::time::Instant::now();
        let untried = balancer.pick(now, |endpoint| misses(endpoint) == 0);
        let any = untried.or_else(|| balancer.pick(now, |endpoint| misses(endpoint) < MAX_SENDS_TO_ONE));
        any.filter(|_| missed.len() <= MAX_RESENDS).cloned()
    }

    fn no_instance(&self) -> Failure {
        let error = ErrorKind::NoInstance.because(format!("no instance of {} is serving", self.name));
        Failure { error, outcome: weft_resilience::Outcome::Unknown, reach: Reach::Unreachable }
    }
}
