//! The one task that turns the settings, the registry and backends' schemas into the route table.

mod backend;
mod claim;
mod learner;
mod routes;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use arc_swap::ArcSwap;
use tokio::{
    sync::{mpsc, oneshot, watch},
    time::{self, Instant},
};
use weft_client::{
    Control, Mesh,
    directory::{Directory, Listing, Update},
    transport::Transport,
};

use self::{backend::Backend, learner::Lesson};
pub(crate) use self::{backend::BackendId, learner::Learners};
use crate::{
    auth::Verifiers,
    observe::Metrics,
    quota::Limiter,
    routing::{Route, Table, WrittenRoutes},
    settings::GatewaySettings,
    user_relay,
};

/// How long a start waits for backends that do not say what they offer.
const PATIENCE: Duration = Duration::from_secs(2);

/// New settings. The sender is dropped once they are in force.
pub(crate) type Reload = (GatewaySettings, oneshot::Sender<()>);

/// What planning a backend takes.
pub(crate) struct Tools {
    pub(crate) settings: GatewaySettings,
    pub(crate) mesh: Mesh,
    pub(crate) users: Control,
    pub(crate) verifiers: Verifiers,
    pub(crate) calls: Arc<Transport>,
    pub(crate) learners: Learners,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) limiter: Arc<Limiter>,
    pub(crate) is_on_loopback: bool,
}

impl Tools {
    fn learns_routes(&self) -> bool {
        self.is_on_loopback || self.settings.defaults.auth.is_some()
    }

    fn learns_routes_to(&self, backend: &BackendId) -> bool {
        self.learns_routes()
            && matches!(backend, BackendId::Service(name) if !self.settings.never_routes(name))
    }
}

pub(crate) struct Planner {
    tools: Tools,
    lessons: mpsc::Receiver<Lesson>,
    directory: Directory,
    backends: HashMap<BackendId, Backend>,
    /// The backends to refresh.
    stale: HashSet<BackendId>,
    written: Arc<WrittenRoutes>,
    to_users: Option<Arc<Route>>,
    table: Arc<ArcSwap<Table>>,
    /// When to stop waiting for backends. Nothing until the registry has answered.
    patience: Option<Instant>,
    is_complete: watch::Sender<bool>,
}

impl Planner {
    /// The written routes work from here on. The receiver tells when the learned ones do.
    pub(crate) fn new(tools: Tools, lessons: mpsc::Receiver<Lesson>) -> (Self, watch::Receiver<bool>) {
        let (is_complete, receiver) = watch::channel(false);
        let mut planner = Self {
            tools,
            lessons,
            directory: Directory::default(),
            backends: HashMap::new(),
            stale: HashSet::new(),
            written: Arc::default(),
            to_users: None,
            table: Arc::default(),
            patience: None,
            is_complete,
        };
        planner.write_routes();
        (planner, receiver)
    }

    pub(crate) fn table(&self) -> Arc<ArcSwap<Table>> {
        self.table.clone()
    }

    pub(crate) async fn run(mut self, mut reloads: mpsc::Receiver<Reload>) {
        self.tools.limiter.started().await;
        let mut updates = self.tools.mesh.watch(None);
        loop {
            let patience = self.patience.filter(|_| !*self.is_complete.borrow());
            tokio::select! {
                Some(update) = updates.recv() => update.into_iter().for_each(|update| self.take_update(update)),
                Some(lesson) = self.lessons.recv() => self.take_lesson(lesson),
                Some((settings, _done)) = reloads.recv() => {
                    self.tools.settings = settings;
                    self.write_routes();
                }
                () = time::sleep_until(patience.unwrap_or_else(Instant::now)), if patience.is_some() => {}
            }
            // What has piled up is planned for once.
            for _ in 0..updates.len() {
                updates.try_recv().into_iter().flatten().for_each(|update| self.take_update(update));
            }
            for _ in 0..self.lessons.len() {
                self.lessons.try_recv().into_iter().for_each(|lesson| self.take_lesson(lesson));
            }
            let started = Instant::now();
            self.plan(false);
            // In a large mesh that keeps changing, planning takes at most a fifth of a core.
            if let pause @ 1.. = (4 * started.elapsed()).as_millis().min(200) {
                time::sleep(Duration::from_millis(pause as u64)).await;
            }
        }
    }

    fn take_update(&mut self, update: Update) {
        self.patience.get_or_insert_with(|| Instant::now() + PATIENCE);
        let touched = self.directory.apply(update.without_metadata());
        // A breaker can be forced by the name of a route with fixed addresses.
        let fixed = self.tools.settings.routes.iter().filter(|route| !route.addresses.is_empty());
        let named = fixed.filter(|route| touched.contains(&*route.name.to_lowercase()));
        self.stale.extend(named.map(|route| BackendId::Fixed(route.addresses[..].into())));
        self.stale.extend(touched.into_iter().map(BackendId::Service));
    }

    fn take_lesson(&mut self, Lesson { backend, instance, schema }: Lesson) {
        if self.backends.get_mut(&backend).is_some_and(|backend| backend.take_lesson(&instance, schema)) {
            self.stale.insert(backend);
        }
    }

    /// Builds every route anew. The table in force keeps their state alive until the next replaces it.
    fn write_routes(&mut self) {
        if !self.tools.learns_routes() {
            tracing::warn!(
                "the gateway is off loopback, so it learns no routes until gateway.defaults.auth is set"
            );
        }
        for backend in self.backends.values_mut() {
            (backend.bindings, backend.has_old_rules) = (Vec::new(), true);
        }
        let routes = self.tools.settings.routes.iter().map(|settings| {
            let (written, bindings) = routes::written(settings, &self.tools);
            for binding in bindings {
                self.backends.entry(binding.backend.clone()).or_default().bindings.push(binding);
            }
            written
        });
        self.written = Arc::new(WrittenRoutes::new(routes.collect()));
        let serves_users = !self.tools.settings.never_routes(user_relay::SERVICE);
        self.to_users = serves_users.then(|| Arc::new(routes::to_users(&self.tools)));
        self.stale.extend(self.backends.keys().cloned());
        self.tools.limiter.counters.reopen();
        self.plan(true);
    }

    fn plan(&mut self, mut has_changed: bool) {
        for id in std::mem::take(&mut self.stale) {
            let (listed, unlisted) = match &id {
                BackendId::Service(name) => (self.directory.services.get(name), Listing::default()),
                BackendId::Fixed(addresses) => (None, BackendId::fixed_listing(addresses)),
            };
            let backend = self.backends.entry(id.clone()).or_default();
            has_changed |= backend.refresh(&id, listed.unwrap_or(&unlisted), &self.directory, &self.tools);
            if listed.is_none() && backend.bindings.is_empty() {
                self.backends.remove(&id);
            }
        }
        let was_complete = *self.is_complete.borrow();
        let is_complete = was_complete
            || self.patience.is_some_and(|end| {
                Instant::now() >= end || self.backends.values().all(Backend::has_heard_all)
            });
        if has_changed || is_complete != was_complete {
            self.publish(is_complete);
        }
    }

    fn publish(&self, is_complete: bool) {
        let learned = self.backends.values().flat_map(|backend| backend.learned.clone()).collect();
        let bound = self.backends.iter().filter(|(_, backend)| !backend.bindings.is_empty());
        let behind_written = bound.flat_map(|(id, backend)| {
            backend.offered.iter().map(|(service, schema)| (id.clone(), service.clone(), schema.clone()))
        });
        self.table.store(Arc::new(Table {
            to_users: self.to_users.clone(),
            written: self.written.clone(),
            learned,
            behind_written: behind_written.collect(),
            is_complete,
            learns_routes: self.tools.learns_routes(),
            cors: self.tools.settings.defaults.rules().cors.cloned(),
            catalog: Default::default(),
            http_paths: Default::default(),
        }));
        self.tools.metrics.forget_old_routes();
        self.is_complete.send_replace(is_complete);
    }
}
