//! A call on its way to a service. The gateway and [`crate::Channel`] send theirs through the same code.

mod attempts;
mod deadline;
mod ending;
mod failure;
mod meter;
mod policy;
mod record;
mod reply;
mod target;
mod upload;
mod upstream;

use std::{sync::Arc, time::Duration};

use http::{
    HeaderMap, HeaderValue, Request, Response, Uri, Version, header,
    request::Parts,
    uri::{Authority, PathAndQuery, Scheme},
};
use tokio::time::Instant;
use tracing::Span;
use weft_proto::{Error, ErrorKind};
use weft_resilience::Outcome;
use weft_wire::{
    Account, Body, grpc, request_id,
    trace::{self, TraceParent},
};

pub(crate) use self::{
    deadline::{Alarm, Deadline, Pulse},
    failure::{Failure, Reach},
    record::Record,
    upload::Upload,
};
pub use self::{
    ending::{Ending, Observer},
    meter::{Meter, PerLane, Tally, Totals},
    policy::{Policy, Retries},
    record::Backend,
    reply::Reply,
    target::{Blueprint, Target, tls_of},
    upstream::Upstream,
};

/// For the look-up, the TCP handshake and the server's first frame together.
const CONNECT_TIME: Duration = Duration::from_secs(3);

/// The most that a caller's deadline is taken to lie before the one worked out from its `grpc-timeout`.
const HEAD_START: Duration = Duration::from_millis(100);

/// Longer timeouts could overflow the clock, and mean "never" anyway.
const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

/// Where a call comes from. An application's own calls have the default.
#[derive(Clone, Default)]
pub struct Origin {
    /// The worker thread that runs the call. Each has its own connections.
    pub lane: usize,
    /// The caller's connection.
    pub account: Option<Arc<Account>>,
}

/// A request, with what every stage needs to know about it.
pub struct Call {
    /// The request's head, as the backend will get it.
    pub head: Parts,
    /// Its request id.
    pub id: HeaderValue,
    /// Whether the caller speaks gRPC.
    pub is_grpc: bool,
    /// When it arrived.
    pub started: Instant,
    /// Its place in a trace.
    pub trace: Option<TraceParent>,
    /// If it is traced, the parent of its attempts' spans.
    pub span: Option<Box<Span>>,
    /// How often it has been sent.
    pub attempts: u32,
    /// Where it was sent last.
    pub backend: Option<Backend>,
    /// The last service that it failed at.
    pub failed_service: Option<Arc<str>>,
    pub(crate) lane: usize,
    pub(crate) upload: Upload,
    pub(crate) caller_deadline: Option<Instant>,
    /// The policy's, counted from `clock_start`.
    timeout: Option<Duration>,
    clock_start: Instant,
    /// When it left the bulkhead's queue.
    admitted: Instant,
    pub(crate) was_sent: bool,
    /// As HTTP/2 counts them.
    pub(crate) header_bytes: usize,
    pub(crate) connect_time: Duration,
    has_bad_timeout: bool,
}

impl Call {
    /// Starts a call, and gives it a request id unless it has one.
    pub fn new(request: Request<Body>, origin: Origin) -> Self {
        let (mut head, body) = request.into_parts();
        let started = Instant::now();
        let (mut is_grpc, mut given_id, mut timeout, mut is_traced) = (false, None, None, false);
        let mut header_bytes = head.uri.path_and_query().map_or(0, |path| path.as_str().len())
            + head.uri.authority().map_or(0, |authority| authority.as_str().len());
        // One pass is quicker than a look-up for each name.
        for (name, value) in &head.headers {
            header_bytes += name.as_str().len() + value.len() + 32;
            if name == header::CONTENT_TYPE {
                is_grpc = grpc::is_content_type(value) && head.version == Version::HTTP_2;
            } else if *name == request_id::HEADER {
                given_id = Some(value);
            } else if *name == grpc::TIMEOUT {
                timeout = Some(grpc::parse_timeout(value));
            } else if *name == trace::PARENT {
                is_traced = true;
            }
        }
        let id = request_id::keep_or_make(given_id);
        head.headers.insert(&request_id::HEADER, id.clone());
        Self {
            trace: is_traced.then(|| TraceParent::of(&head.headers)).flatten(),
            span: None,
            attempts: 0,
            backend: None,
            failed_service: None,
            head,
            id,
            is_grpc,
            started,
            lane: origin.lane,
            upload: Upload::new(body, origin.account),
            caller_deadline: timeout.flatten().map(|timeout| started + timeout.min(LONGEST)),
            timeout: None,
            clock_start: started,
            admitted: started,
            was_sent: false,
            header_bytes,
            connect_time: CONNECT_TIME,
            has_bad_timeout: timeout == Some(None),
        }
    }

    /// Starts an application's own call, in the trace of its current span.
    pub(crate) fn in_current_span(request: Request<Body>) -> Self {
        let (mut call, span) = (Self::new(request, Origin::default()), Span::current());
        if !span.is_none()
            && let Some(parent) = trace::inject(&span, &mut call.head.headers)
        {
            call.span = parent.is_sampled().then(|| Box::new(span));
        }
        call
    }

    /// From when on a hang-up means that the caller's time has run out. Its clock started before ours.
    pub fn overdue(&self) -> Option<Instant> {
        let callers = self.caller_deadline.map(|at| at - ((at - self.started) / 10).min(HEAD_START));
        callers.into_iter().chain(self.timeout.map(|timeout| self.clock_start + timeout)).min()
    }

    /// Makes the URI absolute, with this authority if it has none.
    pub fn default_authority(&mut self, authority: impl FnOnce(&HeaderMap) -> Authority) {
        if self.head.uri.authority().is_none() || self.head.uri.scheme().is_none() {
            let mut parts = std::mem::take(&mut self.head.uri).into_parts();
            parts.scheme = Some(Scheme::HTTP);
            parts.authority.get_or_insert_with(|| authority(&self.head.headers));
            parts.path_and_query.get_or_insert_with(|| PathAndQuery::from_static("/"));
            self.head.uri = Uri::from_parts(parts).unwrap_or_default();
        }
    }

    /// Answers the call with an error of Weft's own, which is also in the reply's extensions.
    pub fn refuse(&self, error: &Error) -> Response<Reply> {
        let mut response = weft_wire::refusal(error, self.is_grpc, &self.id);
        response.extensions_mut().insert(error.clone());
        response.map(|body| Reply::complete(body, error.grpc_code))
    }

    /// The gRPC service and method in its path.
    pub fn grpc_method(&self) -> (&str, &str) {
        self.head.uri.path().get(1..).and_then(|path| path.split_once('/')).unwrap_or_default()
    }

    /// Passes the request's body through `wrap`, with the account for what that holds back. Call it before the call is sent.
    pub fn wrap_body(&mut self, wrap: impl FnOnce(Body, Option<Arc<Account>>) -> Body) {
        self.upload.wrap(wrap);
    }

    /// Swaps the request's body. Call it before the call is sent.
    pub fn replace_body(&mut self, mut body: Body) -> Body {
        self.upload.wrap(|old, _| std::mem::replace(&mut body, old));
        body
    }

    /// What bytes that wait on the caller's behalf are charged to.
    pub fn account(&self) -> Option<Arc<Account>> {
        self.upload.account.clone()
    }

    /// Whether it can still be sent, and no backend can have acted on it.
    pub fn is_unsent(&self) -> bool {
        !self.was_sent && self.is_replayable()
    }

    /// Whether its body can be sent from the start.
    pub fn is_replayable(&self) -> bool {
        self.upload.is_replayable()
    }

    /// Whether its caller is still waiting.
    pub fn has_time(&self) -> bool {
        self.caller_deadline.is_none_or(|deadline| Instant::now() < deadline)
    }

    /// Gives the next service a whole timeout of its own. The caller's deadline still holds.
    pub fn restart_clock(&mut self) {
        self.clock_start = Instant::now();
        self.admitted = self.clock_start;
    }

    /// The earlier of the caller's deadline and the policy's. Missing the policy's is the service's
    /// fault, unless a queue or a slow caller took more than half of the time.
    pub(crate) fn deadline(&self) -> Option<Deadline> {
        let configured = self.timeout.map(|timeout| {
            let was_fair = self.ready_at().is_some_and(|ready| ready <= self.clock_start + timeout / 2);
            Deadline {
                at: self.clock_start + timeout,
                outcome: if was_fair { Outcome::Failure } else { Outcome::Unknown },
            }
        });
        let callers = self.caller_deadline.map(|at| Deadline { at, outcome: Outcome::Unknown });
        callers.into_iter().chain(configured).min_by_key(|deadline| deadline.at)
    }

    /// Since when the service has had all that it needs to answer.
    pub(crate) fn ready_at(&self) -> Option<Instant> {
        self.upload.complete_since(self.admitted)
    }

    /// Waits for `future`, but not past the call's deadline.
    pub(crate) fn in_time<F: Future>(
        &self,
        future: F,
    ) -> impl Future<Output = Result<F::Output, Error>> + use<F> {
        let alarm = Alarm::of(self);
        async move { alarm.limit(std::pin::pin!(future)).await.map_err(|failure| failure.error) }
    }

    fn obey(&mut self, policy: &Policy) -> Result<(), Error> {
        if self.has_bad_timeout {
            return Err(ErrorKind::MalformedCall.because("grpc-timeout is not up to 8 digits and a unit"));
        }
        self.timeout = policy.timeout;
        self.connect_time = policy.connect_timeout.unwrap_or(CONNECT_TIME);
        self.upload.pulse = policy.idle_timeout.map(Pulse::new);
        Ok(())
    }
}
