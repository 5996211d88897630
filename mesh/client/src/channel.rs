//! The channel that generated tonic clients take.

use std::{
    convert::Infallible,
    pin::Pin,
    sync::{Arc, Weak},
    task::{Context, Poll},
};

use bytes::Bytes;
use http::{Request, Response, uri::Authority};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use weft_proto::{Error, ServiceName};
use weft_wire::{Body, BodyError};

use crate::{
    Mesh,
    call::{Call, Reply, Target, Upstream},
    follower::{Resolved, follow},
    transport::Endpoint,
};

/// Balances each call over the instances of one service. Clones share their connections.
#[derive(Clone)]
pub struct Channel(Arc<Shared>);

pub(crate) struct WeakChannel(Weak<Shared>);

struct Shared {
    authority: Authority,
    upstream: Arc<Upstream>,
    watcher: Option<Watcher>,
}

struct Watcher {
    resolved: watch::Receiver<Resolved>,
    _task: AbortOnDropHandle<()>,
}

impl Channel {
    /// A channel to fixed endpoints.
    pub fn to_endpoints(endpoints: Vec<Endpoint>) -> Self {
        let name = endpoints.first().map(|endpoint| endpoint.address().to_string()).unwrap_or_default();
        let upstream = Arc::new(Upstream::new(&name, Target::of_endpoints(endpoints)));
        Self::new(&name, upstream, None)
    }

    pub(crate) fn watching(mesh: &Mesh, service: ServiceName) -> Self {
        let upstream = Arc::new(Upstream::new(&service, Target::default()));
        let (resolve, resolved) = watch::channel(None);
        let task = tokio::spawn(follow(mesh.clone(), service.clone(), upstream.clone(), resolve));
        Self::new(&service, upstream, Some(Watcher { resolved, _task: AbortOnDropHandle::new(task) }))
    }

    fn new(name: &str, upstream: Arc<Upstream>, watcher: Option<Watcher>) -> Self {
        let authority = name.parse().unwrap_or(Authority::from_static("localhost"));
        Self(Arc::new(Shared { authority, upstream, watcher }))
    }

    pub(crate) fn downgrade(&self) -> WeakChannel {
        WeakChannel(Arc::downgrade(&self.0))
    }

    async fn send(self, request: Request<Body>) -> Response<Reply> {
        let mut call = Call::in_current_span(request);
        call.default_authority(|_| self.0.authority.clone());
        let result = match self.resolved(&mut call).await {
            Ok(()) => self.0.upstream.send(&mut call).await,
            Err(error) => Err(error),
        };
        result.unwrap_or_else(|error| call.refuse(&error))
    }

    async fn resolved(&self, call: &mut Call) -> Result<(), Error> {
        let Some(Watcher { resolved, .. }) = &self.0.watcher else { return Ok(()) };
        if let Some(result) = resolved.borrow().clone() {
            return result;
        }
        let mut resolved = resolved.clone();
        let first = async { resolved.wait_for(Option::is_some).await.ok().and_then(|result| result.clone()) };
        call.in_time(first).await?.unwrap_or(Ok(()))
    }
}

impl WeakChannel {
    pub(crate) fn upgrade(&self) -> Option<Channel> {
        self.0.upgrade().map(Channel)
    }
}

impl<B> tower::Service<Request<B>> for Channel
where
    B: http_body::Body<Data = Bytes, Error: Into<BodyError>> + Send + 'static,
{
    type Response = Response<Reply>;
    type Error = Infallible;
    type Future = Pin<Box<dyn Future<Output = Result<Response<Reply>, Infallible>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (channel, request) = (self.clone(), request.map(Body::new));
        Box::pin(async move { Ok(channel.send(request).await) })
    }
}

impl std::fmt::Debug for Channel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Channel").field(&self.0.authority).finish()
    }
}
