//! The way of a call through the gateway:
//! `observe( route → denied origins → authenticate →
//! stages( quotas → from JSON → request filters → fallback( split → upstream ) → reply filters )) → to JSON`,
//! where gRPC-Web stands in the same places as JSON.
//! The rest of the way, which `weft-client` shares, is in [`weft_client::call::Upstream`].

use std::{net::IpAddr, pin::pin, sync::Arc};

use arc_swap::ArcSwap;
use futures_util::{
    FutureExt,
    future::{self, Either},
};
use http::{Request, Response};
use tonic::Code;
use weft_client::call::{Call, Origin, Reply};
use weft_proto::{Error, ErrorKind};
use weft_server::{
    Network,
    control::Port,
    listener::{Handler, Peer},
};
use weft_wire::{Body, request_id};

use crate::{
    Next, Stage,
    auth::Admission,
    fallback, forwarded,
    observe::{AccessLog, Observation, RouteStats},
    routing::{Probe, Route, Table, keep_first_values, normalize},
    web::{self, Web},
};

/// Serves the gateway's port.
pub struct Pipeline {
    pub(crate) table: Arc<ArcSwap<Table>>,
    /// Health and reflection.
    pub(crate) own: Port,
    pub(crate) unrouted: Arc<RouteStats>,
    pub(crate) access_log: Option<AccessLog>,
    pub(crate) trusted_proxies: Vec<Network>,
    pub(crate) is_on_loopback: bool,
    pub(crate) stages: Option<Arc<Vec<Arc<dyn Stage>>>>,
}

/// What routing has settled about a call.
pub(crate) struct Passage {
    route: Result<Arc<Route>, Box<Error>>,
    origin: IpAddr,
    admission: Option<Admission>,
    web: Option<Box<Web>>,
}

impl Handler for Pipeline {
    type Body = Reply;

    fn handle(
        &self,
        mut request: Request<Body>,
        peer: &Peer,
    ) -> impl Future<Output = Response<Reply>> + Send + use<> {
        let normal = normalize(request.uri_mut());
        if self.own.serves(request.uri().path()) {
            let own = self.own.handle(request, peer);
            return Either::Left(own.map(|response| response.map(|body| Reply::complete(body, Code::Ok))));
        }
        let mut call =
            Box::new(Call::new(request, Origin { lane: peer.lane, account: Some(peer.account.clone()) }));
        let origin = forwarded::clean(&mut call, peer, &self.trusted_proxies);
        let sent = (call.head.method.clone(), call.head.uri.path_and_query().cloned());
        let (route, web) = match normal {
            Ok(()) if call.is_grpc => (self.table.load().find(Probe::of(&call.head)).cloned(), None),
            Ok(()) => {
                let fears_rebinding =
                    self.is_on_loopback && web::is_local_cleartext(peer, &self.trusted_proxies);
                web::route(&self.table.load(), &mut call, fears_rebinding)
            }
            Err(error) => (Err(error), None),
        };
        let stats = (&**route.as_ref().map_or(&self.unrouted, |route| &route.stats), peer.lane);
        let (mut observed, ids) = Observation::begin(call, sent, origin, stats, self.access_log.clone());
        let route = route.and_then(|route| match Network::any_holds(&route.denied_origins, origin) {
            true => Err(ErrorKind::Forbidden.because("this route takes no calls from this origin")),
            false => Ok(route),
        });
        let mut passage = Passage { route: route.map_err(Box::new), origin, admission: None, web };
        let stages = self.stages.clone();

        let way = async move {
            let call = &mut *observed.call;
            let mut response = if let Some(answer) = passage.web.as_ref().and_then(|web| web.preflight(call))
            {
                answer
            } else {
                passage.authenticate(call, stages.is_some()).await;
                match &stages {
                    Some(stages) => Next { stages, passage: &passage }.run(call).await,
                    None => passage.run(call).await,
                }
            };
            response.headers_mut().insert(&request_id::HEADER, call.id.clone());
            let user = passage.admission.as_ref().map(|admission| &*admission.identity().user);
            let translation = if passage.web.as_ref().is_some_and(|web| web.is_json()) {
                observed.reply_to_translate(&mut response, user)
            } else {
                observed.reply(&mut response, user);
                None
            };
            if let Some(admission) = passage.admission {
                response.body_mut().cut_off(async move { admission.ended().await });
            }
            match passage.web {
                Some(web) => Box::pin(web.translate_reply(&mut observed.call, response, translation)).await,
                None => response,
            }
        };
        Either::Right(ids.scope(way))
    }
}

impl Passage {
    async fn authenticate(&mut self, call: &mut Call, has_stages: bool) {
        let Some((route, gate)) =
            self.route.as_ref().ok().and_then(|route| Some((route, route.gate.as_ref()?)))
        else {
            return;
        };
        match gate.admit(call).await {
            Ok(admission) => {
                if has_stages || route.reads_identity {
                    call.head.extensions.insert(admission.identity().clone());
                }
                self.admission = Some(admission);
            }
            Err(error) => self.route = Err(Box::new(error)),
        }
    }

    pub(crate) async fn run(&self, call: &mut Call) -> Response<Reply> {
        let route = match &self.route {
            Ok(route) => route,
            Err(error) => return call.refuse(error),
        };
        keep_first_values(route.matched_headers.iter(), &mut call.head.headers);
        let ticket = route.quotas.admit(call, self.origin).await;
        let refusal = match (ticket.as_ref().and_then(|ticket| route.quotas.refusal(ticket)), &self.web) {
            (None, Some(web)) => Box::pin(web.translate_request(call)).await.err(),
            (refusal, _) => refusal,
        };
        let result = match refusal {
            Some(refusal) => Err(refusal),
            None => {
                route.filters.on_request(call);
                let forwarding = pin!(forward(route, call, self.origin));
                match &self.admission {
                    // An upload can go on for long before its reply begins.
                    Some(admission) => match future::select(forwarding, pin!(admission.ended())).await {
                        Either::Left((result, _)) => result,
                        Either::Right((cause, _)) => Err(cause),
                    },
                    None => forwarding.await,
                }
            }
        };
        let mut response = result.unwrap_or_else(|error| call.refuse(&error));
        route.filters.on_reply(&mut response);
        if let Some(ticket) = ticket {
            route.quotas.settle(ticket, &mut response);
        }
        response
    }
}

async fn forward(route: &Route, call: &mut Call, origin: IpAddr) -> Result<Response<Reply>, Error> {
    if let Some(relay) = &route.user_relay {
        return Box::pin(relay.answer(call, origin)).await;
    }
    if let Some(reply) = &route.reply {
        return reply.answer(call, route.schema_of(call.grpc_method()));
    }
    let mut unreachable = Vec::new();
    let mut upstream = route
        .choose(call, &unreachable)
        .ok_or_else(|| ErrorKind::NoInstance.because("the route leads nowhere"))?;
    let (first, fallback, cause) = loop {
        let result = upstream.send(call).await;
        // A service whose instances have just died yields its share too.
        if call.is_unsent()
            && result
                .as_ref()
                .is_err_and(|error| matches!(error.kind, ErrorKind::BackendFailed | ErrorKind::NoInstance))
        {
            unreachable.push(upstream);
            if let Some(other) = route.choose(call, &unreachable) {
                upstream = other;
                continue;
            }
        }
        match route.fallback.as_ref().and_then(|fallback| Some((fallback, fallback::cause(&result, call)?))) {
            Some((fallback, cause)) => break (Box::new(result), fallback, cause),
            None => return result,
        }
    };
    Box::pin(fallback.answer(route, upstream, call, cause)).await.map_or(*first, Ok)
}
