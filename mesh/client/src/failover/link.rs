//! Connections of their own to one of the mesh's addresses.

use std::{convert::Infallible, sync::Arc};

use http::{HeaderValue, Request, Response, header::AUTHORIZATION};
use tokio_util::sync::CancellationToken;
use tonic::Code;
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};
use weft_proto::{Error, ErrorKind, discovery::Protocol};
use weft_resilience::Vitals;
use weft_tls::Connector;
use weft_wire::{Address, AddressGuard, Body};

use crate::{
    call::{Call, Origin, Reply, Target, Upstream},
    error::silence,
    transport::{Endpoint, Transport},
};

/// How to reach one address.
pub(crate) struct Door {
    pub(crate) address: Address,
    pub(crate) is_tls: bool,
    pub(crate) tls: Connector,
    pub(crate) authorization: Option<HeaderValue>,
}

/// What a health check says of a replica.
pub(super) enum Standing {
    Serving,
    /// It answers, but is stopping or has lost its database.
    Impaired,
    Unreachable(Error),
    LacksRole,
}

impl Standing {
    /// An address that cannot be reached may be the one with the role, so its error says more.
    pub(super) fn rank(&self) -> u8 {
        match self {
            Self::Serving => 3,
            Self::Impaired => 2,
            Self::Unreachable(_) => 1,
            Self::LacksRole => 0,
        }
    }

    pub(super) fn silent() -> Self {
        Self::Unreachable(silence())
    }
}

pub(super) struct Link {
    door: Arc<Door>,
    endpoint: Endpoint,
    upstream: Upstream,
    /// Ends every call.
    pub(super) dead: CancellationToken,
    /// Ends the watches, which start again on a better replica. Other calls may finish here.
    pub(super) demoted: CancellationToken,
}

impl Link {
    /// It shares no connection with an earlier one, so behind a load balancer it can meet another replica.
    pub(super) fn new(door: &Arc<Door>) -> Arc<Self> {
        let tls_name = door.is_tls.then(|| door.address.host().to_owned());
        let transport = Transport::for_checks(AddressGuard::default(), door.tls.clone());
        let endpoint = transport.endpoint(door.address.clone(), Protocol::Grpc, tls_name, None);
        let upstream = Upstream::new(&door.address.to_string(), Target::of_endpoints(vec![endpoint.clone()]));
        let dead = CancellationToken::new();
        Arc::new(Self { door: door.clone(), endpoint, upstream, demoted: dead.child_token(), dead })
    }

    pub(super) fn has_open_calls(&self) -> bool {
        AsRef::<Vitals>::as_ref(&self.endpoint).load() > 0
    }

    pub(super) async fn send(&self, call: &mut Call) -> Result<Response<Reply>, Error> {
        let mut uri = std::mem::take(&mut call.head.uri).into_parts();
        uri.authority = self.upstream.name().parse().ok();
        uri.scheme = Some(http::uri::Scheme::HTTP);
        call.head.uri = http::Uri::from_parts(uri).unwrap_or_default();
        call.head.headers.extend(self.door.authorization.clone().map(|value| (AUTHORIZATION, value)));
        let is_watch = call.grpc_method().1.starts_with("Watch");
        let reply = self.dead.run_until_cancelled(self.upstream.send(call)).await;
        let mut response = reply.ok_or_else(silence)??;
        let end = if is_watch { &self.demoted } else { &self.dead }.clone();
        response.body_mut().cut_off(async move {
            end.cancelled().await;
            ErrorKind::BackendFailed.because("left a replica of the mesh for a healthier one")
        });
        Ok(response)
    }

    pub(super) async fn check(self: Arc<Self>, service: String) -> Standing {
        let channel = tower::service_fn(move |request: Request<tonic::body::Body>| {
            let (link, mut call) = (self.clone(), Call::new(request.map(Body::new), Origin::default()));
            async move {
                Ok::<_, Infallible>(link.send(&mut call).await.unwrap_or_else(|error| call.refuse(&error)))
            }
        });
        match HealthClient::new(channel).check(HealthCheckRequest { service }).await {
            Ok(reply) if reply.get_ref().status() == ServingStatus::Serving => Standing::Serving,
            Ok(_) => Standing::Impaired,
            Err(status) if status.code() == Code::NotFound => Standing::LacksRole,
            Err(status) if matches!(status.code(), Code::Unavailable | Code::Unknown) => {
                Standing::Unreachable(Error::from(&status))
            }
            // A proxy may not pass the check on. Any other refusal is for the call itself to report.
            Err(_) => Standing::Serving,
        }
    }
}
