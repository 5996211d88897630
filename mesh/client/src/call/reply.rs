//! A reply's body, which tells whoever asked how the call ended.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Response};
use http_body::{Body as _, Frame};
use smallvec::SmallVec;
use tokio::time::Sleep;
use tonic::Code;
use weft_proto::ErrorKind;
use weft_resilience::Outcome;
use weft_wire::{Body, BodyError, Source, grpc, request_id};

use super::{Call, Deadline, Failure};
use crate::transport::Attempt;

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ending {
    /// Its status. That of a plain HTTP reply is mapped.
    pub code: Code,
    /// What it says about the service.
    pub outcome: Outcome,
}

impl Ending {
    const CANCELLED: Self = Self { code: Code::Cancelled, outcome: Outcome::Unknown };

    fn of_grpc(code: Code) -> Self {
        let outcome = match code {
            Code::Unknown | Code::Internal | Code::Unavailable | Code::DataLoss => Outcome::Failure,
            Code::Cancelled | Code::DeadlineExceeded => Outcome::Unknown,
            _ => Outcome::Success,
        };
        Self { code, outcome }
    }

    fn of_http(status: http::StatusCode) -> Self {
        let outcome = if status.is_server_error() { Outcome::Failure } else { Outcome::Success };
        Self { code: grpc::code_of_http(status), outcome }
    }
}

type Observer = Box<dyn FnOnce(Ending) + Send>;

/// The body of a reply. Dropping it cancels the call.
pub struct Reply(Box<State>);

struct State {
    body: Body,
    /// How the call ends unless trailers or a fault say otherwise.
    expected: Ending,
    /// Nothing once the call has ended.
    live: Option<Live>,
    /// What is left to say of a call that broke off.
    last: Option<Box<Result<HeaderMap, BodyError>>>,
}

struct Live {
    attempt: Attempt,
    is_grpc: bool,
    id: HeaderValue,
    deadline: Option<Deadline>,
    timer: Option<Pin<Box<Sleep>>>,
    observers: SmallVec<[Observer; 2]>,
}

impl Reply {
    /// A reply that comes from no backend.
    pub fn complete(body: Body, code: Code) -> Self {
        Self(Box::new(State {
            body,
            expected: Ending { code, outcome: Outcome::Unknown },
            live: None,
            last: None,
        }))
    }

    /// Takes over an attempt whose reply has begun.
    pub(crate) fn begin(
        response: Response<Body>,
        attempt: Attempt,
        call: &Call,
    ) -> Result<Response<Self>, Failure> {
        let (head, body) = response.into_parts();
        let status = grpc::status(&head.headers).filter(|_| call.is_grpc);
        let expected = match status {
            Some(code) => Ending::of_grpc(code),
            // Without trailers, a gRPC call has failed.
            None if call.is_grpc && head.status == http::StatusCode::OK => Ending::of_grpc(Code::Unknown),
            None => Ending::of_http(head.status),
        };
        if let Some(deadline) = expired(call.deadline, expected.code) {
            return Err(deadline.failure());
        }
        let has_ended = (status.is_some() || !call.is_grpc) && body.is_end_stream();
        let live = Live {
            attempt,
            is_grpc: call.is_grpc,
            id: call.id.clone(),
            deadline: call.deadline,
            timer: None,
            observers: SmallVec::new(),
        };
        let mut reply = Self(Box::new(State { body, expected, live: Some(live), last: None }));
        if has_ended {
            reply.0.end(expected);
        }
        Ok(Response::from_parts(head, reply))
    }

    /// Calls `observer` when the call ends, or now if it has.
    pub fn on_end(&mut self, observer: impl FnOnce(Ending) + Send + 'static) {
        match &mut self.0.live {
            Some(live) => live.observers.push(Box::new(observer)),
            None => observer(self.0.expected),
        }
    }
}

impl State {
    fn end(&mut self, ending: Ending) {
        if let Some(live) = &mut self.live {
            self.expected = ending;
            live.attempt
                .end(ending.outcome, ending.code == Code::Cancelled || ending.code == Code::DeadlineExceeded);
            live.observers.drain(..).for_each(|observer| observer(ending));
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
        self.end(Ending { code: failure.error.grpc_code, outcome: failure.outcome });
    }

    fn poll_deadline(&mut self, cx: &mut Context<'_>) {
        if let Some(live) = &mut self.live
            && let Some(deadline) = live.deadline
            && let Poll::Ready(failure) = deadline.poll(&mut live.timer, cx)
        {
            self.break_off(failure);
        }
    }

    /// Notes a frame, and says whether it may be passed on.
    fn inspect(&mut self, frame: Option<&Frame<Bytes>>) -> Result<(), Failure> {
        let Some(live) = &self.live else { return Ok(()) };
        match frame.map(Frame::trailers_ref) {
            Some(None) if live.is_grpc || !self.body.is_end_stream() => {}
            Some(Some(trailers)) if live.is_grpc => {
                let ending = grpc::status(trailers).map_or(self.expected, Ending::of_grpc);
                if let Some(deadline) = expired(live.deadline, ending.code) {
                    return Err(deadline.failure());
                }
                self.end(ending);
            }
            None if live.is_grpc && self.expected.code == Code::Unknown => {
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
                Poll::Ready(Ok(frame)) => match state.inspect(frame.as_ref()) {
                    Ok(()) => return Poll::Ready(frame.map(Ok)),
                    Err(failure) => state.break_off(failure),
                },
                Poll::Ready(Err(error)) => {
                    let deadline =
                        state.live.as_ref().and_then(|live| expired(live.deadline, Code::Cancelled));
                    state.break_off(deadline.map_or_else(|| Failure::broken(&*error), Deadline::failure));
                }
                Poll::Pending => state.poll_deadline(cx),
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
        self.0.poll_deadline(cx);
        self.0.body.stalled(cx)
    }
}

impl Drop for State {
    fn drop(&mut self) {
        self.end(Ending::CANCELLED);
    }
}

impl std::fmt::Debug for Reply {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Reply").finish_non_exhaustive()
    }
}
