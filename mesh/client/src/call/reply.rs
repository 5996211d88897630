//! A reply's body, which tells whoever asked how the call ended.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Response};
use http_body::{Body as _, Frame};
use smallvec::SmallVec;
use tonic::Code;
use weft_proto::{Error, ErrorKind};
use weft_resilience::Outcome;
use weft_wire::{Body, BodyError, Source, grpc, request_id};

use super::{Alarm, Call, Deadline, Ending, Failure, Observer};
use crate::transport::Attempt;

/// A status, and what it says about the service.
type Verdict = (Code, Outcome);

fn judge_grpc(code: Code, caller_has_deadline: bool) -> Verdict {
    let outcome = match code {
        Code::Unknown | Code::Internal | Code::Unavailable | Code::DataLoss => Outcome::Failure,
        Code::DeadlineExceeded if !caller_has_deadline => Outcome::Failure,
        Code::Cancelled | Code::DeadlineExceeded => Outcome::Unknown,
        _ => Outcome::Success,
    };
    (code, outcome)
}

fn judge_http(status: http::StatusCode) -> Verdict {
    (grpc::code_of_http(status), if status.is_server_error() { Outcome::Failure } else { Outcome::Success })
}

/// The body of a reply. Dropping it cancels the call.
pub struct Reply(Box<State>);

struct State {
    body: Body,
    /// How the call ends unless trailers or a fault say otherwise.
    expected: Verdict,
    /// Whether the head has already said so.
    is_decided: bool,
    /// Nothing once the call has ended.
    live: Option<Live>,
    /// What is left to say of a call that broke off.
    last: Option<Box<Result<HeaderMap, BodyError>>>,
    unwanted_trailers: Option<Arc<[HeaderName]>>,
}

struct Live {
    attempt: Attempt,
    is_grpc: bool,
    caller_has_deadline: bool,
    id: HeaderValue,
    alarm: Alarm,
    cut_off: Option<Pin<Box<dyn Future<Output = Error> + Send>>>,
    observers: SmallVec<[Box<dyn Observer>; 2]>,
}

impl Reply {
    /// A reply that comes from no backend.
    pub fn complete(body: Body, code: Code) -> Self {
        Self::new(body, (code, Outcome::Unknown), true, None)
    }

    fn new(body: Body, expected: Verdict, is_decided: bool, live: Option<Live>) -> Self {
        Self(Box::new(State { body, expected, is_decided, live, last: None, unwanted_trailers: None }))
    }

    /// Takes over an attempt whose reply has begun.
    pub(crate) fn begin(
        response: Response<Body>,
        attempt: Attempt,
        call: &Call,
    ) -> Result<Response<Self>, Failure> {
        let (head, body) = response.into_parts();
        let (status, caller_has_deadline) =
            (grpc::status(&head.headers).filter(|_| call.is_grpc), call.caller_deadline.is_some());
        let has_trailers = call.is_grpc && status.is_none() && head.status == http::StatusCode::OK;
        let expected = match status {
            Some(code) => judge_grpc(code, caller_has_deadline),
            // Unless they come, the call has failed.
            None if has_trailers => (Code::Unknown, Outcome::Failure),
            None => judge_http(head.status),
        };
        let alarm = Alarm::of_reply(call);
        if let Some(deadline) = expired(alarm.deadline(), expected.0) {
            return Err(deadline.failure());
        }
        let has_ended = !has_trailers && body.is_end_stream();
        let live = Live {
            attempt,
            is_grpc: call.is_grpc,
            caller_has_deadline,
            id: call.id.clone(),
            alarm,
            cut_off: None,
            observers: SmallVec::new(),
        };
        let mut reply = Self::new(body, expected, !has_trailers, Some(live));
        if has_ended {
            reply.0.end(expected);
        }
        Ok(Response::from_parts(head, reply))
    }

    /// Whether the reply's head is an error of any kind.
    pub(crate) fn has_failed(&self) -> bool {
        self.0.is_decided && self.0.expected.0 != Code::Ok
    }

    /// The status, if the reply's head says that the service is at fault.
    pub fn failure(&self) -> Option<Code> {
        (self.0.is_decided && self.0.expected.1 == Outcome::Failure).then_some(self.0.expected.0)
    }

    /// Takes these out of the trailers.
    pub fn drop_trailers(&mut self, names: Arc<[HeaderName]>) {
        self.0.unwanted_trailers = Some(names);
    }

    /// Ends the call with the error that `cause` gives, if that comes before the call's own end.
    pub fn cut_off(&mut self, cause: impl Future<Output = Error> + Send + 'static) {
        if let Some(live) = &mut self.0.live {
            live.cut_off = Some(Box::pin(cause));
        }
    }

    /// Calls `observer` when the call ends, or now if it has.
    pub fn on_end(&mut self, observer: impl FnOnce(Ending) + Send + 'static) {
        self.observe(Box::new(observer));
    }

    /// The same, for an observer that is boxed already.
    pub fn observe(&mut self, observer: Box<dyn Observer>) {
        match (&mut self.0.live, self.0.expected) {
            (Some(live), _) => live.observers.push(observer),
            (None, (code, outcome)) => observer.end(Ending { outcome, ..Ending::now(code) }),
        }
    }
}

impl State {
    fn end(&mut self, verdict: Verdict) {
        self.end_by(verdict, None);
    }

    fn end_by(&mut self, (code, outcome): Verdict, error: Option<&Error>) {
        if let Some(live) = &mut self.live {
            self.expected = (code, outcome);
            live.attempt.end(outcome, code == Code::Cancelled || code == Code::DeadlineExceeded);
            if !live.observers.is_empty() || live.attempt.record.is_open() {
                let ending = Ending { outcome, error: error.map(|error| error.kind), ..Ending::now(code) };
                live.attempt.record.end(ending, error.map_or("", |error| &error.message));
                live.observers.drain(..).for_each(|observer| observer.end(ending));
            }
            self.live = None;
        }
    }

    /// Lets go of the backend's stream. A gRPC caller gets a status; any other sees the body break off.
    #[cold]
    fn break_off(&mut self, failure: Failure) {
        let last = match &self.live {
            Some(live) if live.is_grpc => {
                let mut trailers = HeaderMap::new();
                let status = failure.error.to_status(request_id::text(&live.id));
                status.add_header(&mut trailers).map(|()| trailers).map_err(Into::into)
            }
            _ => Err(failure.error.clone().into()),
        };
        (self.body, self.last) = (Body::default(), Some(Box::new(last)));
        self.end_by((failure.error.grpc_code, failure.outcome), Some(&failure.error));
    }

    fn poll_alarm(&mut self, cx: &mut Context<'_>) -> Poll<Failure> {
        let Some(live) = &mut self.live else { return Poll::Pending };
        match live.cut_off.as_mut().map(|cause| cause.as_mut().poll(cx)) {
            Some(Poll::Ready(error)) => Poll::Ready(Failure::new(error, Outcome::Unknown)),
            _ => live.alarm.poll(cx),
        }
    }

    /// Notes a frame, and says whether it may be passed on.
    fn inspect(&mut self, mut frame: Option<&mut Frame<Bytes>>) -> Result<(), Failure> {
        if let (Some(names), Some(trailers)) =
            (&self.unwanted_trailers, frame.as_mut().and_then(|frame| frame.trailers_mut()))
        {
            trailers
                .keys()
                .filter(|name| names.contains(name))
                .cloned()
                .collect::<Vec<_>>()
                .iter()
                .for_each(|name| drop(trailers.remove(name)));
        }
        let Some(live) = &self.live else { return Ok(()) };
        live.alarm.beat();
        match frame.map(|frame| frame.trailers_ref()) {
            Some(None) if live.is_grpc || !self.body.is_end_stream() => {}
            Some(Some(trailers)) if live.is_grpc => {
                let verdict = grpc::status(trailers)
                    .map_or(self.expected, |code| judge_grpc(code, live.caller_has_deadline));
                if let Some(deadline) = expired(live.alarm.deadline(), verdict.0) {
                    return Err(deadline.failure());
                }
                self.end(verdict);
            }
            None if !self.is_decided => {
                let error = ErrorKind::BackendFailed.because("the backend's reply has no gRPC status");
                return Err(Failure::new(error.with_grpc_code(Code::Unknown), Outcome::Failure));
            }
            _ => self.end(self.expected),
        }
        Ok(())
    }
}

/// A backend that was told the deadline can notice it first, and tonic's then says CANCELLED.
fn expired(deadline: Option<Deadline>, code: Code) -> Option<Deadline> {
    deadline
        .filter(|deadline| matches!(code, Code::Cancelled | Code::DeadlineExceeded) && deadline.has_passed())
}

impl http_body::Body for Reply {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let state = &mut *self.0;
        if state.last.is_none() {
            match Pin::new(&mut state.body).poll_frame(cx).map(Option::transpose) {
                Poll::Ready(Ok(mut frame)) => match state.inspect(frame.as_mut()) {
                    Ok(()) => return Poll::Ready(frame.map(Ok)),
                    Err(failure) => state.break_off(failure),
                },
                Poll::Ready(Err(error)) => {
                    let deadline =
                        state.live.as_ref().and_then(|live| expired(live.alarm.deadline(), Code::Cancelled));
                    state.break_off(deadline.map_or_else(|| Failure::broken(&*error), Deadline::failure));
                }
                Poll::Pending => {
                    let failure = ready!(state.poll_alarm(cx));
                    state.break_off(failure);
                }
            }
        }
        state.last.take().map_or(Poll::Pending, |last| Poll::Ready(Some(last.map(Frame::trailers))))
    }

    fn is_end_stream(&self) -> bool {
        self.0.live.is_none() && self.0.last.is_none() && self.0.body.is_end_stream()
    }

    fn size_hint(&self) -> http_body::SizeHint {
        self.0.body.size_hint()
    }
}

impl Source for Reply {
    fn stalled(&mut self, cx: &mut Context<'_>) -> Result<usize, BodyError> {
        if let Poll::Ready(failure) = self.0.poll_alarm(cx) {
            // It is the caller that is slow.
            self.0.break_off(Failure { outcome: Outcome::Unknown, ..failure });
        }
        self.0.body.stalled(cx)
    }
}

impl Drop for State {
    fn drop(&mut self) {
        // A failure that is dropped for a retry or a fallback is still a failure.
        self.end(if self.is_decided && self.expected.1 == Outcome::Failure {
            self.expected
        } else {
            (Code::Cancelled, Outcome::Unknown)
        });
    }
}

impl std::fmt::Debug for Reply {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Reply").finish_non_exhaustive()
    }
}
