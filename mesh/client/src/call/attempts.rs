//! The attempts at one call: which instance gets each, and whether there is another.

use std::{future::poll_fn, pin::pin, task::Poll, time::Duration};

use http::{HeaderMap, HeaderName, Response, header::RETRY_AFTER};
use tokio::time::{self, Instant};
use weft_proto::ErrorKind;
use weft_resilience::Outcome;
use weft_wire::grpc;

use super::{Alarm, Backend, Call, Failure, Reach, Record, Reply, Target, Upstream, target::Arm};

/// How often in a row a call that no backend has seen is sent again.
const MAX_RESENDS: usize = 8;
/// An instance that only recycled its connection gets the call again, this often in all.
const MAX_SENDS_TO_ONE: usize = 3;

// From gRFC A6.
static PREVIOUS_ATTEMPTS: HeaderName = HeaderName::from_static("grpc-previous-rpc-attempts");
const PUSHBACK: &str = "grpc-retry-pushback-ms";

type Tried = Result<Response<Reply>, Failure>;

#[derive(Default)]
pub(super) struct Attempts {
    /// Each instance that was tried, and how far the call got.
    tried: Vec<(Backend, Reach)>,
    /// The attempts that count. One that no backend saw does not.
    failures: u32,
}

impl Attempts {
    pub(super) async fn run(upstream: &Upstream, target: &Target, arm: &Arm, call: &mut Call) -> Tried {
        let retry = &target.policy.retry.config;
        target.budget.earn(retry.budget);
        let (mut attempts, mut unseen) = (Self::default(), None::<Box<Failure>>);
        loop {
            let wait = {
                poll_fn(|cx| Poll::Ready(call.upload.read_ahead(cx)))
                    .await
                    .map_err(|_| Failure::caller_left())?;
                let endpoint = attempts.pick(upstream, arm, call);
                let result = match &endpoint {
                    Some(endpoint) => {
                        let alarm = Alarm::of_attempt(call, retry.attempt_timeout);
                        let record = Record::begin(endpoint, &upstream.name, retry.attempt_timeout, call);
                        let result = alarm.limit(pin!(endpoint.forward(call, record))).await;
                        result.unwrap_or_else(|timeout| Err(judge_timeout(timeout, target, call)))
                    }
                    None => Err(unseen.take().map_or_else(|| upstream.no_instance(), |failure| *failure)),
                };
                match (result, endpoint) {
                    (Ok(response), _) if !response.body().has_failed() => return Ok(response),
                    (Err(failure), Some(endpoint))
                        if failure.reach != Reach::Sent && call.upload.is_replayable() =>
                    {
                        attempts.tried.push((endpoint, failure.reach));
                        unseen = Some(Box::new(failure));
                        continue;
                    }
                    (result, endpoint) => {
                        let Some(wait) = attempts.next_wait(&result, target, call) else { return result };
                        attempts.tried.retain(|(_, reach)| *reach == Reach::Sent);
                        attempts.tried.extend(endpoint.map(|endpoint| (endpoint, Reach::Sent)));
                        wait
                    }
                }
            };
            if call.is_grpc {
                call.head.headers.insert(&PREVIOUS_ATTEMPTS, attempts.failures.into());
            }
            unseen = None;
            Box::pin(time::sleep(wait)).await;
        }
    }

    fn pick(&self, upstream: &Upstream, arm: &Arm, call: &Call) -> Option<Backend> {
        if self.tried.is_empty() && self.failures == 0 && call.admitted == call.started {
            return arm.balancer.pick(call.started, |_| true).cloned();
        }
        // Instances may have come and gone since the call began.
        let latest = upstream.target.load();
        let balancer =
            &latest.split.arms().find(|latest| latest.version == arm.version).unwrap_or(arm).balancer;
        let misses = |endpoint: Option<&Backend>| {
            let own =
                self.tried.iter().filter(|(tried, _)| endpoint.is_none_or(|endpoint| tried == endpoint));
            let weigh = |(_, reach): &(_, Reach)| match reach {
                Reach::Unreachable if endpoint.is_some() => MAX_SENDS_TO_ONE,
                Reach::Sent => 0,
                _ => 1,
            };
            own.map(weigh).sum::<usize>()
        };
        let now = Instant::now();
        let is_fresh = |endpoint: &Backend| {
            self.tried.iter().all(|(tried, _)| tried != endpoint) && !endpoint.as_ref().is_ejected(now)
        };
        let any = balancer
            .pick(now, is_fresh)
            .or_else(|| balancer.pick(now, |endpoint| misses(Some(endpoint)) < MAX_SENDS_TO_ONE));
        any.filter(|_| misses(None) <= MAX_RESENDS).cloned()
    }

    /// The wait before the next attempt, or nothing if this result is final.
    #[cold]
    fn next_wait(&mut self, result: &Tried, target: &Target, call: &Call) -> Option<Duration> {
        let retry = &target.policy.retry;
        let is_safe = || (call.is_grpc || retry.is_written) && target.is_idempotent(call);
        let is_retryable = match result {
            Err(failure) if failure.reach != Reach::Sent => retry.is_written,
            Err(failure) => match failure.error.kind {
                ErrorKind::BackendFailed if call.is_grpc => {
                    retry.codes.contains(&failure.error.grpc_code) && is_safe()
                }
                ErrorKind::BackendFailed | ErrorKind::TimedOut => is_safe(),
                _ => false,
            },
            Ok(response) if call.is_grpc => {
                let code = grpc::status(response.headers()).unwrap_or(grpc::code_of_http(response.status()));
                retry.codes.contains(&code) && is_safe()
            }
            Ok(response) => retry.statuses.contains(&response.status().as_u16().into()) && is_safe(),
        };
        if !is_retryable || !call.upload.is_replayable() {
            return None;
        }
        self.failures += 1;
        let now = Instant::now();
        let wait = retry.config.next_wait(
            self.failures,
            now - call.admitted,
            result.as_ref().ok().and_then(|response| pushback(response.headers())),
        )?;
        let is_in_time = call.deadline().is_none_or(|deadline| now + wait < deadline.at);
        (is_in_time && target.budget.spend(retry.config.budget, now)).then_some(wait)
    }
}

/// An attempt that timed out is the backend's fault only if it had the whole request for half of the time.
fn judge_timeout(timeout: Failure, target: &Target, call: &Call) -> Failure {
    let limit =
        target.policy.retry.config.attempt_timeout.into_iter().chain(target.policy.idle_timeout).min();
    let was_fair = call.ready_at().zip(limit).is_some_and(|(ready, limit)| ready.elapsed() >= limit / 2);
    if was_fair { timeout } else { Failure { outcome: Outcome::Unknown, ..timeout } }
}

/// The wait that the backend asks for. One that is not a number, such as -1, means never.
fn pushback(headers: &HeaderMap) -> Option<Duration> {
    let read = |name: &str, unit: fn(u64) -> Duration| {
        headers
            .get(name)
            .map(|value| value.to_str().ok().and_then(|text| text.parse().ok()).map_or(Duration::MAX, unit))
    };
    read(PUSHBACK, Duration::from_millis).or_else(|| read(RETRY_AFTER.as_str(), Duration::from_secs))
}
