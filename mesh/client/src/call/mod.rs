//! A call on its way to a service. The gateway and [`crate::Channel`] send theirs through the same code.

mod deadline;
mod failure;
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
use weft_proto::{Error, ErrorKind};
use weft_wire::{Account, Body, grpc, request_id};

pub(crate) use self::{
    deadline::Deadline,
    failure::{Failure, Reach},
    upload::Upload,
};
pub use self::{
    reply::{Ending, Reply},
    target::Target,
    upstream::Upstream,
};

/// For the look-up, the TCP handshake and the server's first frame together.
const CONNECT_TIME: Duration = Duration::from_secs(3);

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
    pub(crate) lane: usize,
    pub(crate) upload: Upload,
    pub(crate) deadline: Option<Deadline>,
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
        let (mut is_grpc, mut given_id, mut timeout) = (false, None, None);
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
            }
        }
        let id = request_id::keep_or_make(given_id);
        head.headers.insert(&request_id::HEADER, id.clone());
        Self {
            head,
            id,
            is_grpc,
            started,
            lane: origin.lane,
            upload: Upload::new(body, origin.account),
            deadline: timeout.flatten().map(|timeout| Deadline::of_caller(started, timeout)),
            header_bytes,
            connect_time: CONNECT_TIME,
            has_bad_timeout: timeout == Some(None),
        }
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

    /// Waits for `future`, but not past the call's deadline.
    pub(crate) fn in_time<F: Future>(
        &self,
        future: F,
    ) -> impl Future<Output = Result<F::Output, Error>> + use<F> {
        let deadline = self.deadline;
        async move { Deadline::limit(deadline, std::pin::pin!(future)).await.map_err(|failure| failure.error) }
    }

    fn check(&self) -> Result<(), Error> {
        if self.has_bad_timeout {
            return Err(ErrorKind::MalformedCall.because("grpc-timeout is not up to 8 digits and a unit"));
        }
        Ok(())
    }
}
