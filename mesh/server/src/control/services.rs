//! A set of gRPC services and HTTP paths, with the rule for each.

use std::{
    convert::Infallible,
    net::Ipv4Addr,
    sync::{Arc, OnceLock},
};

use axum::{Router, routing::get};
use foldhash::HashMap;
use http::{
    HeaderMap, Request, Response, StatusCode,
    header::{ACCEPT, CONTENT_TYPE},
};
use prometheus_client::{
    encoding::{prometheus_text, text},
    registry::Registry,
};
use tonic::{body::Body, server::NamedService};
use tonic_health::{pb::health_server::HealthServer, server::HealthService};
use tower::{Service, ServiceExt, util::BoxCloneSyncService};
use weft_proto::admin::TokenKind;

use super::{Access, Caller, Identity, reflection};
use crate::Health;

const REFLECTION_RULES: &[(&str, Access)] = &[("ServerReflectionInfo", Access::Anyone)];
const PROMETHEUS_TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Who may call a method or a path.
#[derive(Clone, Copy)]
pub(super) struct Rule {
    pub(super) access: Access,
    /// Whether the token may come as a Basic password. Browsers resend those unasked, so a path that
    /// takes one either changes nothing or refuses forms and pages from other sites.
    pub(super) takes_basic: bool,
}

/// What a port serves. A method or path without a rule is refused.
#[derive(Clone, Default)]
pub struct Services {
    pub(super) router: Router,
    rules: HashMap<Arc<str>, Rule>,
    names: Vec<&'static str>,
}

impl Services {
    /// Adds a gRPC service with the rule of each method.
    pub fn grpc<S>(self, service: S, rules: &[(&str, Access)]) -> Self
    where
        S: NamedService + Service<Request<Body>, Response = Response<Body>, Error = Infallible>,
        S: Clone + Send + Sync + 'static,
        S::Future: Send,
    {
        self.grpc_as(S::NAME, service, rules)
    }

    /// Adds a gRPC service under the given name.
    pub fn grpc_as<S>(mut self, name: &'static str, service: S, rules: &[(&str, Access)]) -> Self
    where
        S: Service<Request<Body>, Response = Response<Body>, Error = Infallible>
            + Clone
            + Send
            + Sync
            + 'static,
        S::Future: Send,
    {
        for &(method, access) in rules {
            self.rules.insert(format!("/{name}/{method}").into(), Rule { access, takes_basic: false });
        }
        self.names.push(name);
        let service = service.map_request(|request: Request<axum::body::Body>| request.map(Body::new));
        self.router = self.router.route_service(&format!("/{name}/{{method}}"), service);
        self
    }

    /// Leaves a service out of reflection and health, as one without descriptors must be.
    pub fn unlisted(mut self, name: &str) -> Self {
        self.names.retain(|listed| *listed != name);
        self
    }

    /// Adds an HTTP path with its rule.
    pub fn http(mut self, path: &str, access: Access, handler: axum::routing::MethodRouter) -> Self {
        self.rules.insert(path.into(), Rule { access, takes_basic: false });
        self.router = self.router.route(path, handler);
        self
    }

    /// Adds every path under `/NAME/`, for clients of another protocol that send a Basic password.
    /// The handler finds its [`Caller`] in the request's extensions, and can refuse with an error
    /// in the response's. The request's id is in its headers.
    pub fn http_tree(mut self, name: &str, access: Access, handler: axum::routing::MethodRouter) -> Self {
        self.rules.insert(format!("/{name}/").into(), Rule { access, takes_basic: true });
        self.router = self.router.route(&format!("/{name}/{{*rest}}"), handler);
        self
    }

    /// The names of its gRPC services.
    pub fn names(&self) -> &[&'static str] {
        &self.names
    }

    /// The rule of a path, and the path that it was declared for.
    pub(super) fn rule(&self, path: &str) -> Option<(&str, Rule)> {
        let tree = || self.rules.get_key_value(path.get(..path.get(1..)?.find('/')? + 2)?);
        self.rules.get_key_value(path).or_else(tree).map(|(path, rule)| (&**path, *rule))
    }

    /// Adds gRPC's health service, `/healthz` (the process runs) and `/readyz` (it should get traffic).
    pub fn health(self, health: &Health) -> Self {
        let service = HealthServer::new(HealthService::from_health_reporter(health.reporter.clone()));
        let health = health.clone();
        let readiness = async move || match health.is_ready() {
            true => (StatusCode::OK, "ready\n"),
            false => (StatusCode::SERVICE_UNAVAILABLE, "not ready\n"),
        };
        self.grpc(service, &[("Check", Access::Anyone), ("Watch", Access::Anyone)])
            .http("/healthz", Access::Anyone, get(async || "ok\n"))
            .http("/readyz", Access::Anyone, get(readiness))
    }

    /// Adds `/metrics`. The registry can be set later, once everything has registered with it.
    pub fn metrics(self, registry: Arc<OnceLock<Registry>>) -> Self {
        let encode = async move |headers: HeaderMap| {
            let accepted = headers.get(ACCEPT).and_then(|kinds| kinds.to_str().ok()).unwrap_or_default();
            let (kind, encode): (_, fn(&mut String, &Registry) -> _) =
                match accepted.contains("application/openmetrics-text") {
                    true => (OPEN_METRICS, text::encode),
                    false => (PROMETHEUS_TEXT, prometheus_text::encode),
                };
            let mut text = String::new();
            match registry.get().map(|registry| encode(&mut text, registry)) {
                Some(Ok(())) => Ok(([(CONTENT_TYPE, kind)], text)),
                _ => Err(StatusCode::SERVICE_UNAVAILABLE),
            }
        };
        self.http("/metrics", Access::AdminOr(&[TokenKind::Reader]), get(encode))
    }

    /// Adds reflection, in both versions, for the gRPC services added so far.
    pub fn reflection(self) -> Self {
        let (v1, v1alpha) = (reflection::v1(&self.names), reflection::v1alpha(&self.names));
        self.grpc_as(reflection::NAMES[0], v1, REFLECTION_RULES).grpc_as(
            reflection::NAMES[1],
            v1alpha,
            REFLECTION_RULES,
        )
    }

    /// The services for another role of this process, which needs no socket and no token.
    pub fn in_process(
        &self,
        identity: Identity,
    ) -> BoxCloneSyncService<Request<Body>, Response<Body>, Infallible> {
        let caller = Caller { identity: Some(identity), address: Ipv4Addr::LOCALHOST.into() };
        BoxCloneSyncService::new(self.unguarded().map_request(move |mut request: Request<Body>| {
            request.extensions_mut().insert(caller.clone());
            request
        }))
    }

    /// The services without their rules, for requests that have passed a door and carry their [`Caller`].
    pub fn unguarded(&self) -> BoxCloneSyncService<Request<Body>, Response<Body>, Infallible> {
        let service = ServiceExt::<Request<Body>>::map_response(self.router.clone(), |response| {
            response.map(Body::new)
        });
        BoxCloneSyncService::new(service)
    }
}
