//! Serves [`Services`] behind a [`Door`].

use std::{net::IpAddr, sync::Arc, time::Duration};

use futures_util::{
    FutureExt,
    future::{self, BoxFuture},
};
use http::{HeaderValue, Request, Response, header::WWW_AUTHENTICATE};
use prometheus_client::{
    metrics::{counter::Counter, family::Family, histogram::Histogram},
    registry::Registry,
};
use tokio::time::Instant;
use tonic::{Code, Status};
use tower::ServiceExt;
use tracing::{Instrument, Span};
use weft_proto::{Error, ErrorKind, relay};
use weft_wire::{
    Body, grpc, request_id,
    trace::{self, TraceParent},
};

use super::{Caller, Door, Services, cut_off::CutOff, services::Rule};
use crate::{
    DrainWatcher,
    listener::{Handler, Peer},
    telemetry::Ids,
};

/// Lets a health watch say NOT_SERVING before it is ended.
const LAST_WORDS: Duration = Duration::from_millis(50);

const TIME_BUCKETS: [f64; 9] = [0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0];

/// The handler of a port with Weft's own services.
pub struct Port(Arc<Shared>);

type Times = Family<[(&'static str, String); 1], Histogram>;

struct Shared {
    services: Services,
    door: Door,
    draining: future::Shared<BoxFuture<'static, ()>>,
    requests: Family<[(&'static str, String); 2], Counter>,
    times: Times,
}

impl Port {
    /// Streams on this port end when `drain` starts.
    pub fn new(services: Services, door: Door, drain: &DrainWatcher, registry: &mut Registry) -> Self {
        let requests = Family::default();
        registry.register("requests", "Requests to Weft's own methods and paths", requests.clone());
        let times = Times::new_with_constructor(|| Histogram::new(TIME_BUCKETS));
        registry.register("request_duration_seconds", "The time until their replies begin", times.clone());
        let draining = drain.started().boxed().shared();
        Self(Arc::new(Shared { services, door, draining, requests, times }))
    }

    /// Whether it has a rule for this path.
    pub fn serves(&self, path: &str) -> bool {
        self.0.services.rule(path).is_some()
    }
}

impl Handler for Port {
    type Body = Body;

    /// A watch keeps its connection from ever being idle.
    const PINGS_CALLERS: bool = true;

    fn handle(
        &self,
        request: Request<Body>,
        peer: &Peer,
    ) -> impl Future<Output = Response<Body>> + Send + use<> {
        Box::pin(self.0.clone().handle(request, peer.address))
    }
}

impl Shared {
    async fn answer(
        &self,
        mut request: Request<Body>,
        rule: Option<Rule>,
        address: IpAddr,
        id: &HeaderValue,
    ) -> Result<Response<Body>, Error> {
        let rule = rule.ok_or_else(|| ErrorKind::NoRoute.because("this port has no such method or path"))?;
        let admitted = self.door.admit(&request, rule).map_err(|refusal| {
            // A gateway hands this on to its end user, whose login is not at fault.
            match request.headers().contains_key(relay::ORIGIN) {
                true => ErrorKind::BackendFailed.because("the mesh does not take the gateway's own token"),
                false => refusal,
            }
        })?;
        request.extensions_mut().insert(Caller { identity: admitted.identity, address });
        request.headers_mut().insert(&request_id::HEADER, id.clone());
        if let Some(checkpoint) = admitted.checkpoint {
            request.extensions_mut().insert(checkpoint);
        }
        let Ok(mut response) = self.services.router.clone().oneshot(request).await;
        if let Some(error) = response.extensions_mut().remove::<Error>() {
            return Err(error);
        }
        if let Some(status) =
            Status::from_header_map(response.headers()).filter(|status| status.code() != Code::Ok)
        {
            return Err(Error::from(&status));
        }
        let (draining, id) = (self.draining.clone(), id.clone());
        let reason = async move {
            let revoked = admitted.revoked.unwrap_or_else(|| std::future::pending().boxed());
            let error = tokio::select! {
                () = revoked => ErrorKind::Unauthenticated.because("the token was revoked"),
                () = draining.then(|()| tokio::time::sleep(LAST_WORDS)) => ErrorKind::NotReady.because("the server is stopping"),
            };
            error.to_status(request_id::text(&id))
        };
        Ok(response.map(|body| Body::new(CutOff::new(body, reason.boxed()))))
    }

    async fn handle(self: Arc<Self>, mut request: Request<Body>, address: IpAddr) -> Response<Body> {
        let id = request_id::keep_or_make(request.headers().get(&request_id::HEADER));
        let is_grpc = grpc::is_grpc(request.headers());
        // Only declared paths become labels, so callers cannot add to them.
        let (path, rule) = self.services.rule(request.uri().path()).unzip();
        let path = path.unwrap_or("unknown").to_owned();
        let (parent, started) = (TraceParent::of(request.headers()), Instant::now());
        let span = parent.filter(|parent| parent.is_sampled() && rule.is_some());
        let span = span.map_or_else(Span::none, |parent| {
            trace::continuing(path.trim_start_matches('/'), parent, request.headers_mut())
        });
        let ids = Ids { request: id.clone(), trace: parent.map(TraceParent::trace_id) };
        let answer = ids.scope(self.answer(request, rule, address, &id).instrument(span.clone())).await;
        let (mut response, code) = match answer {
            Ok(response) => {
                let code = grpc::code_of_http(response.status());
                (response, code)
            }
            Err(error) => (weft_wire::refusal(&error, is_grpc, &id), error.grpc_code),
        };
        trace::conclude(&span, code, matches!(code, Code::Internal | Code::Unavailable).then_some(""));
        self.times.get_or_create(&[("path", path.clone())]).observe(started.elapsed().as_secs_f64());
        self.requests
            .get_or_create(&[("path", path), ("code", grpc::CODE_NAMES[code as usize].to_owned())])
            .inc();
        if code == Code::Unauthenticated && rule.is_some_and(|rule| rule.takes_basic) {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"weft\""));
        }
        response.headers_mut().insert(&request_id::HEADER, id);
        response
    }
}
