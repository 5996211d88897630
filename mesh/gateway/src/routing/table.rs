//! An immutable snapshot of all routes.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use http::request::Parts;
use weft_client::schema::Schema;
use weft_proto::{Error, ErrorKind};

use super::{Probe, Route, WrittenRoutes, comparable};
use crate::{
    planner::BackendId,
    reflection::{Catalog, Shown},
    user_relay,
    web::{Cors, Paths},
};

/// The route to one gRPC service that an exposed service holds.
#[derive(Clone)]
pub(crate) struct Learned {
    pub(crate) backend: BackendId,
    pub(crate) route: Arc<Route>,
    /// The latest that any instance offered. Nothing if none has been asked yet.
    pub(crate) schema: Option<Arc<Schema>>,
    /// Whether a registered instance offers it now.
    pub(crate) is_live: bool,
}

#[derive(Default)]
pub(crate) struct Table {
    /// It comes first, so that no catch-all route is sent a password.
    pub(crate) to_users: Option<Arc<Route>>,
    pub(crate) written: Arc<WrittenRoutes>,
    /// By the gRPC service's name.
    pub(crate) learned: HashMap<Arc<str>, Learned>,
    /// What the backends of written routes offer, for reflection alone.
    pub(crate) behind_written: Vec<(BackendId, Arc<str>, Arc<Schema>)>,
    /// Until then, a call without a route may only have come too early.
    pub(crate) is_complete: bool,
    pub(crate) learns_routes: bool,
    /// For the calls that take no route.
    pub(crate) cors: Option<Cors>,
    pub(crate) catalog: OnceLock<Catalog>,
    pub(crate) http_paths: OnceLock<Paths>,
}

impl Table {
    /// The written routes in order, then the learned ones by name.
    pub(crate) fn summaries(&self) -> impl Iterator<Item = &weft_proto::admin::Route> {
        let mut learned: Vec<_> = self.learned.values().map(|learned| &learned.route.summary).collect();
        learned.sort_by_key(|route| &route.name);
        self.written.all().iter().map(|written| &written.route.summary).chain(learned)
    }

    pub(crate) fn find(&self, probe: Probe<'_>) -> Result<&Arc<Route>, Error> {
        self.find_written(probe).unwrap_or_else(|| self.find_learned(probe.path))
    }

    /// Nothing if no written route covers the path.
    pub(crate) fn find_written(&self, probe: Probe<'_>) -> Option<Result<&Arc<Route>, Error>> {
        if let Some(route) = self.to_users.as_ref().filter(|_| user_relay::is_for_users(probe.path)) {
            return Some(Ok(route));
        }
        let mut is_covered = false;
        let written = self.written.first(&comparable(probe.path), |written| {
            is_covered = true;
            written.conditions.unmet(probe).is_none()
        });
        // A near miss must not fall through to a route that is open.
        let near_miss = || ErrorKind::NoRoute.because("no route matches this call");
        is_covered.then(|| written.map(|written| &written.route).ok_or_else(near_miss))
    }

    pub(crate) fn find_learned(&self, path: &str) -> Result<&Arc<Route>, Error> {
        let (service, method) = path.get(1..).and_then(|path| path.split_once('/')).unwrap_or_default();
        match self.learned.get(service) {
            // Only methods that the backend declares, so that no other spelling gets past a written route.
            Some(Learned { route, schema: Some(schema), .. }) if schema.method(service, method).is_some() => {
                Ok(route)
            }
            Some(Learned { backend, schema: None, .. }) => {
                Err(ErrorKind::NoInstance.because(format!("no instance of {backend} is serving")))
            }
            _ => Err(self.no_route()),
        }
    }

    /// Why each route whose pattern matches, before the one that takes the call, does not take it.
    pub(crate) fn passed_over(&self, head: &Parts) -> Vec<String> {
        let matching = self.written.all().iter().filter(|written| written.pattern.matches(head.uri.path()));
        let note = |written: &super::Written| {
            Some(format!(
                "{} is passed over: no match on {}",
                written.route.summary.name,
                written.conditions.unmet(Probe::of(head))?
            ))
        };
        matching.map_while(note).collect()
    }

    #[cold]
    fn no_route(&self) -> Error {
        match (self.learns_routes, self.is_complete) {
            (true, false) => ErrorKind::NotReady.because("the gateway has not learned its routes yet"),
            (true, true) => ErrorKind::NoRoute.because("no route matches this call"),
            (false, _) => {
                ErrorKind::NoRoute.because("no written route matches this call, and learned routes are off")
            }
        }
    }

    /// The paths in the `google.api.http` options of all routes' backends. It is built when first asked for.
    pub(crate) fn http_paths(&self) -> &Paths {
        self.http_paths.get_or_init(|| {
            let (written, learned) = (self.written.all().iter(), self.learned.values());
            let routes =
                written.map(|own| &own.route).chain(learned.map(|own| &own.route)).chain(&self.to_users);
            Paths::new(routes.flat_map(|route| route.schemas()))
        })
    }

    /// What reflection shows: the methods that some route leads to. It is built when first asked for.
    pub(crate) fn catalog(&self) -> &Catalog {
        self.catalog.get_or_init(|| {
            let written = self
                .behind_written
                .iter()
                .map(|(backend, service, schema)| (backend, service, schema, false));
            let live = self.learned.iter().filter(|(_, learned)| learned.is_live);
            let learned = live.filter_map(|(service, learned)| {
                Some((&learned.backend, service, learned.schema.as_ref()?, true))
            });
            let shown = written.chain(learned).map(|(backend, service, schema, is_learned)| {
                let is_routed = |method: &&str| {
                    let path = format!("/{service}/{method}");
                    self.written.first(&path, |written| written.backends.contains(backend)).is_some()
                        || is_learned && self.written.first(&path, |_| true).is_none()
                };
                let methods = schema.methods(service).filter(is_routed).map(str::to_owned).collect();
                Shown {
                    backend: backend.label(),
                    service: service.to_string(),
                    schema: schema.clone(),
                    methods,
                }
            });
            let users =
                self.to_users.iter().map(|_| Shown::own(user_relay::SCHEMA.clone(), user_relay::SERVICE));
            Catalog::new(shown.filter(|shown| !shown.methods.is_empty()).chain(users).collect())
        })
    }
}
