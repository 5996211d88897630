//! The way of a call to a service: `deadline( split → breaker( bulkhead( retry( balance → forward ))))`.

use std::{pin::pin, sync::Arc};

use arc_swap::ArcSwap;
use http::Response;
use tokio::time::Instant;
use weft_proto::{Error, ErrorKind, discovery::ForcedState};
use weft_resilience::{BreakerChange, BreakerPermit, BreakerState, BulkheadPermit, Outcome, Refusal};

use super::{Alarm, Call, Failure, Reach, Reply, Target, attempts::Attempts, target::Arm};
use crate::schema::Schema;

/// A service as its callers see it.
pub struct Upstream {
    pub(super) name: Arc<str>,
    pub(super) target: ArcSwap<Target>,
}

impl Upstream {
    /// `name` appears in errors.
    pub fn new(name: &str, target: Target) -> Self {
        Self { name: name.into(), target: ArcSwap::from_pointee(target) }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Replaces the snapshot. Calls in flight end where they are.
    pub fn swap(&self, target: Target) {
        self.target.store(Arc::new(target));
    }

    /// Whether it has an instance that is not ejected.
    pub fn has_healthy(&self, now: Instant) -> bool {
        self.target.load().split.0.iter().any(|(weight, arm)| *weight > 0 && arm.balancer.has_healthy(now))
    }

    /// Whether the call's method is known to be idempotent here.
    pub fn is_idempotent(&self, call: &Call) -> bool {
        self.target.load().is_idempotent(call)
    }

    /// Whether it has instances, and they speak plain HTTP.
    pub fn speaks_http(&self) -> bool {
        let target = self.target.load();
        !target.takes_only_grpc && target.split.arms().any(|arm| !arm.balancer.is_empty())
    }

    /// What its instances offer, or last did.
    pub fn schemas(&self) -> Vec<Arc<Schema>> {
        self.target.load().schemas.clone()
    }

    /// A schema that describes this method.
    pub fn schema_of(&self, (service, method): (&str, &str)) -> Option<Arc<Schema>> {
        self.target.load().schemas.iter().find(|schema| schema.method(service, method).is_some()).cloned()
    }

    /// Sends a call, and gives its reply as soon as that begins.
    pub async fn send(&self, call: &mut Call) -> Result<Response<Reply>, Error> {
        let target = self.target.load_full();
        call.obey(&target.policy)?;
        if !call.is_grpc && target.takes_only_grpc {
            return Err(ErrorKind::NotGrpc.because(
                "the service takes gRPC, gRPC-Web, and JSON for the methods whose descriptors are known",
            ));
        }
        let mut unreachable = Vec::new();
        loop {
            let arm = target.choose(call, &unreachable);
            let arm = arm.ok_or_else(|| self.blame(self.no_instance(), call))?;
            match self.guarded(&target, arm, call).await {
                // A version whose instances have just died yields its share too.
                Err(failure) if failure.reach == Reach::Unreachable && call.is_unsent() => {
                    unreachable.push(arm);
                    let error = self.blame(failure, call);
                    target.choose(call, &unreachable).ok_or(error)?;
                }
                result => return result.map_err(|failure| self.blame(failure, call)),
            }
        }
    }

    #[cold]
    fn blame(&self, failure: Failure, call: &mut Call) -> Error {
        call.failed_service = Some(self.name.clone());
        failure.error
    }

    async fn guarded(&self, target: &Target, arm: &Arm, call: &mut Call) -> Result<Response<Reply>, Failure> {
        let mut permit = self.ask_breaker(target, arm, call)?;
        let place = match &target.bulkhead {
            Some(bulkhead) => Some(Box::pin(self.wait_for_place(bulkhead, call)).await?),
            None => None,
        };
        let alarm = Alarm::of(call);
        let result = alarm.limit(pin!(Attempts::run(self, target, arm, call))).await;
        // By now it is known whose fault a timeout is.
        let mut result = result
            .unwrap_or_else(|failure| Err(call.deadline().map_or(failure, |deadline| deadline.failure())));

        if let (Some(permit), Ok(_)) = (&mut permit, &result) {
            permit.answered(|| call.ready_at().map(|ready| ready.elapsed()).unwrap_or_default());
        }
        match &mut result {
            Ok(response) if permit.is_some() || place.is_some() => {
                let name = self.name.clone();
                response.body_mut().on_end(move |ending| {
                    drop(place);
                    record(permit, ending.outcome, ending.at, &name);
                });
            }
            Ok(_) => {}
            Err(failure) => record(permit, failure.outcome, Instant::now(), &self.name),
        }
        result
    }

    fn ask_breaker(&self, target: &Target, arm: &Arm, call: &Call) -> Result<Option<BreakerPermit>, Failure> {
        // Paths of plain HTTP hold ids, so they would each get a breaker of their own.
        let method = if call.is_grpc { call.head.uri.path() } else { call.head.method.as_str() };
        let (why, retry_after) = match target.forced(method) {
            Some((ForcedState::Open, left)) => ("forced open", left),
            Some((ForcedState::Closed, _)) => return Ok(None),
            _ => match arm.breakers.as_ref().map(|breakers| breakers.admit(method, call.clock_start)) {
                Some(Err(Refusal::BreakerOpen(left))) => ("open", Some(left)),
                admitted => return Ok(admitted.and_then(Result::ok)),
            },
        };
        let error = ErrorKind::BreakerOpen.because(format!("the breaker of {} is {why}", self.name));
        Err(Failure::new(Error { retry_after, ..error }, Outcome::Unknown))
    }

    /// Neither a refusal nor a timeout in the queue says anything about the service.
    async fn wait_for_place(
        &self,
        bulkhead: &weft_resilience::Bulkhead,
        call: &mut Call,
    ) -> Result<BulkheadPermit, Failure> {
        let full = |_| ErrorKind::OutOfCapacity.because(format!("the bulkhead of {} is full", self.name));
        let entered = call.in_time(bulkhead.enter()).await.and_then(|entered| entered.map_err(full));
        call.admitted = Instant::now();
        entered.map_err(|error| Failure::new(error, Outcome::Unknown))
    }

    pub(super) fn no_instance(&self) -> Failure {
        let error = ErrorKind::NoInstance.because(format!("no instance of {} is serving", self.name));
        Failure { error, outcome: Outcome::Unknown, reach: Reach::Unreachable }
    }
}

fn record(permit: Option<BreakerPermit>, outcome: Outcome, now: Instant, service: &str) {
    let Some(BreakerChange { state, name, cause }) =
        permit.and_then(|permit| permit.end_explained(outcome, now))
    else {
        return;
    };
    let method = &*name;
    match (state, cause.as_deref()) {
        (BreakerState::Open, Some(cause)) => tracing::warn!(service, method, cause, "a breaker opened"),
        (BreakerState::Open, None) => tracing::debug!(service, method, "a breaker's probe failed"),
        _ => tracing::info!(service, method, "a breaker closed"),
    }
}
