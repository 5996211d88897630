//! Follows the settings file.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use prometheus_client::{
    metrics::{counter::Counter, family::Family},
    registry::Registry,
};
use tokio::{sync::watch, time};
use weft_discovery::Discovery;

use super::routes::Routes;
use crate::{settings::Settings, signals::Signals};

/// Polling also sees a file that Kubernetes replaces by swapping a symbolic link.
const POLL: Duration = Duration::from_millis(250);

const NEEDS_RESTART: &str =
    "a change outside services, gateway.routes, gateway.defaults and gateway.never_route needs a restart";

type Stamp = Option<(u64, u64, i64, i64)>;

pub(super) struct Reloader {
    path: PathBuf,
    /// Of the file as it was last read.
    stamp: Stamp,
    hangups: Signals,
    problem: watch::Sender<String>,
    results: Family<[(&'static str, &'static str); 1], Counter>,
}

fn stamp(path: &Path) -> Stamp {
    path.metadata().ok().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

impl Reloader {
    /// Make it before the file is first read, so that no change is missed.
    pub(super) fn new(path: PathBuf) -> std::io::Result<Self> {
        let hangups = Signals::catch(&[nix::sys::signal::Signal::SIGHUP])?;
        Ok(Self {
            stamp: stamp(&path),
            path,
            hangups,
            problem: Default::default(),
            results: Family::default(),
        })
    }

    /// Why the process does not run on the file as it is now, or empty.
    pub(super) fn problem(&self) -> watch::Receiver<String> {
        self.problem.subscribe()
    }

    pub(super) fn register(&self, metrics: &mut Registry) {
        // From zero, or `increase()` would miss the first.
        ["ok", "refused"].iter().for_each(|result| drop(self.results.get_or_create(&[("result", result)])));
        metrics.register("settings_reloads", "Changes to the settings file, by result", self.results.clone());
    }

    pub(super) async fn run(
        mut self,
        started_with: Settings,
        routes: Option<Arc<Routes>>,
        discovery: Option<Arc<Discovery>>,
    ) {
        let (mut seen, mut unsaved_policies) = (self.stamp, None);
        loop {
            let is_asked = time::timeout(POLL, self.hangups.next()).await.is_ok();
            // An editor empties the file before it writes, so a change counts only once it has stood still.
            let is_steady = std::mem::replace(&mut seen, stamp(&self.path)) == seen;
            let mut has_loaded = false;
            if is_asked || is_steady && seen != self.stamp {
                self.stamp = seen;
                if let Some(settings) = self.load(&started_with, routes.as_deref()).await {
                    (unsaved_policies, has_loaded) = (Some(settings.services), true);
                }
            }
            // While the database is down, this is tried again on every turn.
            if let (Some(discovery), Some(policies)) = (&discovery, &unsaved_policies)
                && discovery.set_policies(policies.clone()).await.is_ok()
            {
                unsaved_policies = None;
            }
            if has_loaded {
                self.results.get_or_create(&[("result", "ok")]).inc();
                tracing::info!("reloaded the settings");
            }
        }
    }

    async fn load(&self, started_with: &Settings, routes: Option<&Routes>) -> Option<Settings> {
        let path = self.path.clone();
        let mut loaded = tokio::task::spawn_blocking(move || Settings::load(&path)).await.ok()?;
        if let (Ok(settings), Some(routes)) = (&loaded, routes)
            && let Err(cause) = routes.set_from_file(settings.gateway.clone()).await
        {
            loaded = Err(anyhow::anyhow!("together with the routes from the config service: {cause}"));
        }
        let settings = loaded.inspect_err(|error| {
            self.results.get_or_create(&[("result", "refused")]).inc();
            tracing::error!(cause = format!("{error:#}"), "kept the last good settings");
            self.problem.send_replace(format!("kept the last good settings: {error:#}"));
        });
        settings.ok().inspect(|settings| {
            let needs_restart = settings.fixed_part() != started_with.fixed_part();
            if needs_restart {
                tracing::warn!("{NEEDS_RESTART}");
            }
            self.problem.send_replace(if needs_restart { NEEDS_RESTART } else { "" }.to_owned());
        })
    }
}
