//! The roles that keep state, and who may reach them.

use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use prometheus_client::registry::Registry;
use weft_admin::{Monitor, Tokens};
use weft_client::Mesh;
use weft_config::Config;
use weft_discovery::{Discovery, Kubernetes};
use weft_keys::KeyKind;
use weft_proto::admin::TokenKind;
use weft_queue::DelayQueue;
use weft_server::control::{Authenticator, Door, Identity, Services};
use weft_store::Store;
use weft_user::UserService;

use super::{Role, Up, Wiring, certificates};
use crate::{
    commands::{Remote, keys},
    settings::{ListenAddress, Settings},
};

pub(super) struct Control {
    /// For the mesh port.
    pub(super) services: Services,
    /// For the admin port.
    admin_services: Services,
    authenticator: Arc<dyn Authenticator>,
    has_admin_token: bool,
    tokens: Option<Tokens>,
    pub(super) monitor: Option<Monitor>,
    pub(super) discovery: Option<Arc<Discovery>>,
    pub(super) config: Option<Arc<Config>>,
    users: Option<UserService>,
    pub(super) queue: Option<DelayQueue>,
    _store: Option<Store>,
}

impl Control {
    pub(super) async fn start(wiring: &Wiring<'_>, metrics: &mut Registry) -> anyhow::Result<Self> {
        let Wiring { up, settings, tls, .. } = *wiring;
        let mut control = Self {
            services: Services::default(),
            admin_services: Services::default(),
            authenticator: Arc::new(settings.tokens.clone()),
            has_admin_token: settings.tokens.has_admin(),
            tokens: None,
            monitor: None,
            discovery: None,
            config: None,
            users: None,
            queue: None,
            _store: None,
        };
        if !up.runs(Role::Discovery) && !settings.services.is_empty() {
            tracing::warn!("`services` counts only in the settings of the process that runs discovery");
        }
        if !up.runs_control() {
            return Ok(control);
        }
        let (store, place) = match &settings.database.0 {
            Some(url) => (Store::postgres(url), "database: cannot use PostgreSQL".to_owned()),
            None => (Store::sqlite(&settings.data)?, format!("data: cannot use {}", settings.data.display())),
        };
        let (tokens, monitor) = weft_admin::open(&store, &settings.tokens).await.context(place.clone())?;
        if up.runs(Role::Admin) {
            control.services = monitor.serve(tokens.serve(control.services)).backup(tokens.clone());
            control.admin_services = monitor.serve(tokens.serve(control.admin_services));
            metrics.sub_registry_with_prefix("admin").register_collector(Box::new(monitor.clone()));
        }
        if up.runs(Role::Discovery) {
            let discovery = start_discovery(wiring, &store, place, metrics).await?;
            control.services = discovery.serve(control.services);
            control.discovery = Some(Arc::new(discovery));
        }
        let needs_keys = up.runs(Role::User) || up.runs(Role::Config);
        let new_key_file =
            settings.own_key_file().filter(|path| needs_keys && path.symlink_metadata().is_err());
        if up.runs(Role::User) {
            let users = UserService::start(
                &store,
                &settings.user,
                settings.key_file(),
                settings.redis_link(tls)?,
                metrics,
            )
            .await?;
            control.services = users.serve(control.services);
            control.users = Some(users);
        }
        // Only now is it known that no user's data needs a file that has gone missing.
        if let Some(path) = new_key_file {
            keys::edit(&path, |ring| Ok(_ = ring.add(KeyKind::Shared)))?;
        }
        if up.runs(Role::Config) {
            let around = control.around_config(wiring, &tokens)?;
            let config = Config::start(&store, &settings.config, around, metrics).await?;
            control.services = config.serve(control.services);
            control.config = Some(Arc::new(config));
        }
        if up.runs(Role::Queue) {
            let queue =
                DelayQueue::start(&store, &settings.queue, settings.redis.0.as_deref(), tls.clone(), metrics)
                    .await?;
            control.services = queue.serve(control.services);
            control.queue = Some(queue);
        }
        Ok(Self {
            has_admin_token: tokens.has_admin(),
            authenticator: Arc::new(tokens.clone()),
            tokens: Some(tokens),
            monitor: Some(monitor),
            _store: Some(store),
            ..control
        })
    }

    fn around_config(
        &self,
        wiring: &Wiring<'_>,
        tokens: &Tokens,
    ) -> anyhow::Result<weft_config::Surroundings> {
        let Wiring { up, settings, remote, tls, guard } = *wiring;
        let mesh = match self.in_process(Role::Discovery, "config", TokenKind::Reader) {
            None if remote.is_named() || settings.config.needs_registry() => Some(remote.connect()?),
            here => here,
        };
        Ok(weft_config::Surroundings {
            data: settings.data.clone(),
            keys: settings.key_file(),
            settings_file: up.settings_file(),
            tls_keys: certificates::key_files(settings),
            tls: tls.clone(),
            services: Arc::new(tokens.clone()),
            mesh,
            guard: guard.clone(),
        })
    }

    /// What the admin port serves besides health, reflection and metrics.
    pub(super) fn with_console(&self, up: &Up, remote: &Remote) -> anyhow::Result<Services> {
        let services = self.admin_services.clone();
        if !up.runs(Role::Admin) {
            return Ok(weft_console::serve_pointer(services));
        }
        // Each call brings its operator's token.
        let elsewhere =
            remote.is_named().then(|| remote.connect_with("")).transpose()?.map(|mesh| mesh.control());
        Ok(weft_console::serve_api(weft_console::serve_pages(services), &self.services, elsewhere.as_ref()))
    }

    /// Tells whether any role has lost touch with the database.
    pub(super) fn staleness(&self) -> impl Fn() -> bool + use<> {
        let (tokens, discovery, config) = (self.tokens.clone(), self.discovery.clone(), self.config.clone());
        move || {
            tokens.as_ref().is_some_and(Tokens::is_stale)
                || discovery.as_deref().is_some_and(Discovery::is_stale)
                || config.as_deref().is_some_and(Config::is_stale)
        }
    }

    /// The door of the port `listen.NAME`.
    pub(super) fn door(
        &self,
        name: &str,
        address: ListenAddress,
        settings: &Settings,
    ) -> anyhow::Result<Door> {
        if !needs_tokens(settings, address) {
            return Ok(Door::Loopback(self.authenticator.clone()));
        }
        let why = if settings.require_tokens {
            "require_tokens is set".to_owned()
        } else {
            format!("listen.{name} is off loopback")
        };
        ensure!(
            self.has_admin_token,
            "{why}, but there is no admin token. Declare one under `tokens` in the settings, or first run \
             `weft tokens create NAME --kind admin` against a mesh on loopback with the same data"
        );
        Ok(Door::Tokens(self.authenticator.clone()))
    }

    /// The mesh for another role of this process, if the role that it needs runs here.
    pub(super) fn in_process(&self, needed: Role, name: &str, kind: TokenKind) -> Option<Mesh> {
        let identity = Identity { name: format!("({name})"), kind, service: None, topics: Vec::new() };
        let is_here = match needed {
            Role::Config => self.config.is_some(),
            Role::User => self.users.is_some(),
            _ => self.discovery.is_some(),
        };
        is_here.then(|| Mesh::in_process(self.services.in_process(identity)))
    }
}

/// `place` says where the store is, for its errors.
async fn start_discovery(
    wiring: &Wiring<'_>,
    store: &Store,
    place: String,
    metrics: &mut Registry,
) -> anyhow::Result<Discovery> {
    let Wiring { settings, tls, guard, .. } = *wiring;
    let kubernetes = Kubernetes::connect(&settings.kubernetes).await;
    let kubernetes = kubernetes.map_err(|cause| anyhow!("kubernetes: cannot find the cluster: {cause}"))?;
    let options = weft_discovery::Options {
        guard: guard.clone(),
        tls: tls.clone(),
        keeps_idle_claims: needs_tokens(settings, settings.listen.mesh),
        eureka: settings.eureka.clone(),
    };
    let discovery = Discovery::start(store, options, kubernetes, metrics).await.context(place)?;
    discovery.set_policies(settings.services.clone()).await.context("services: cannot store the policies")?;
    Ok(discovery)
}

fn needs_tokens(settings: &Settings, address: ListenAddress) -> bool {
    settings.require_tokens || !address.is_loopback()
}
