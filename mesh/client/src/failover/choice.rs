//! The replica that one of the mesh's gRPC services is called on, for as long as it stays the best.

use std::{
    pin::pin,
    sync::{Arc, Weak},
    time::Duration,
};

use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};
use http::Response;
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{self, Instant},
};
use tonic::Code;
use weft_proto::Error;
use weft_wire::grpc;

use super::link::{Door, Link, Standing};
use crate::{
    backoff::jittered,
    call::{Call, Reply},
};

/// How often a replica with open calls is checked.
const CHECK_EVERY: Duration = Duration::from_secs(2);
/// The same, while calls fail.
const CHECK_PAUSE: Duration = Duration::from_millis(250);
/// The longest pause between searches that find nothing better, as when the database is down for all.
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
const ANSWER_TIME: Duration = Duration::from_millis(1500);
/// A replica that was only slow answers its old connection no later than a new one.
const LAST_CHANCE: Duration = Duration::from_millis(500);
/// Longer than a connection may take, so that the cause of a failure is known.
const SEARCH_TIME: Duration = Duration::from_secs(4);
/// These outlast the default `shutdown.delay`, after which a replica ends its streams itself and loses no job.
const IMPAIRED_CHECKS: usize = 3;

pub(super) struct Choice {
    /// As the health service knows it.
    service: String,
    doors: Arc<[Arc<Door>]>,
    current: Mutex<Option<Arc<Link>>>,
    /// When the last search for want of a replica failed, and why.
    searching: tokio::sync::Mutex<Option<(Instant, Error)>>,
    doubted: Arc<Notify>,
}

impl Choice {
    pub(super) fn start(service: &str, doors: Arc<[Arc<Door>]>) -> Arc<Self> {
        let choice = Arc::new(Self {
            service: if service.starts_with("weft.") { service } else { "" }.to_owned(),
            current: Mutex::new((doors.len() == 1).then(|| Link::new(&doors[0]))),
            doors,
            searching: Default::default(),
            doubted: Arc::default(),
        });
        tokio::spawn(keep_checking(Arc::downgrade(&choice), choice.doubted.clone()));
        choice
    }

    /// A call that no replica has seen is sent once more, to another.
    pub(super) async fn send(self: Arc<Self>, call: &mut Call) -> Result<Response<Reply>, Error> {
        let current = self.current.lock().clone();
        let link = match current {
            Some(link) => link,
            None => Box::pin(self.replace(None)).await?,
        };
        let mut result = link.send(call).await;
        if result.is_err() && call.is_unsent() && call.has_time() && self.doors.len() > 1 {
            result = Box::pin(async { self.replace(Some(&link)).await?.send(call).await }).await;
        }
        let status = result.as_ref().map_or(Some(Code::Unavailable), |reply| grpc::status(reply.headers()));
        if matches!(status, Some(Code::Unavailable | Code::Unimplemented)) {
            self.doubted.notify_one();
        }
        // A stream keeps its replica under watch, even if its `Mesh` is dropped.
        result.map(|mut response| {
            response.body_mut().on_end(move |_| drop(self));
            response
        })
    }

    /// Those who wait for a search share its result.
    async fn replace(&self, failed: Option<&Arc<Link>>) -> Result<Arc<Link>, Error> {
        let asked = Instant::now();
        let left = self.current.lock().take_if(|own| failed.is_some_and(|failed| Arc::ptr_eq(own, failed)));
        if let Some(left) = left {
            tokio::spawn(see_out(left, self.service.clone()));
        }
        let mut last_failure = self.searching.lock().await;
        match (self.current.lock().clone(), &*last_failure) {
            (Some(link), _) => return Ok(link),
            (None, Some((time, error))) if *time >= asked => return Err(error.clone()),
            _ => {}
        }
        match self.search().await {
            (_, Standing::Unreachable(error)) => Err(last_failure.insert((Instant::now(), error)).1.clone()),
            // With no replica of the role, the call gets the mesh's own refusal.
            (link, Standing::LacksRole) => Ok(link),
            (link, _) => Ok(self.current.lock().insert(link).clone()),
        }
    }

    /// Asks every address at once, and takes the first that serves, or else the best.
    async fn search(&self) -> (Arc<Link>, Standing) {
        let mut links = Vec::from_iter(self.doors.iter().map(Link::new));
        // The first to be asked is often the first to answer.
        fastrand::shuffle(&mut links);
        let mut best = (links[0].clone(), Standing::LacksRole);
        let mut checks = FuturesUnordered::from_iter(links.into_iter().map(|link| {
            let check = time::timeout(SEARCH_TIME, link.clone().check(self.service.clone()));
            check.map(|standing| (link, standing.unwrap_or_else(|_| Standing::silent())))
        }));
        loop {
            let patience = match best.1 {
                Standing::Serving => return best,
                Standing::Impaired => LAST_CHANCE,
                _ => SEARCH_TIME,
            };
            match time::timeout(patience, checks.next()).await {
                Ok(Some(found)) if found.1.rank() >= best.1.rank() => best = found,
                Ok(Some(_)) => {}
                Ok(None) => return best,
                Err(_) if matches!(best.1, Standing::LacksRole) => return (best.0, Standing::silent()),
                Err(_) => return best,
            }
        }
    }

    /// Leaves the replica if it is unwell and a better one answers. Says whether calls now go to a good one.
    async fn review(&self, link: Arc<Link>) -> bool {
        let mut check = pin!(link.clone().check(self.service.clone()));
        let answer = time::timeout(ANSWER_TIME, &mut check).await.ok();
        if matches!(answer, Some(Standing::Serving)) {
            return true;
        }
        let (other, standing) = self.search().await;
        let answer = match answer {
            None => time::timeout(LAST_CHANCE, check).await.ok(),
            answer => answer,
        };
        let own = answer.as_ref().map_or(Standing::silent().rank(), Standing::rank);
        if standing.rank() <= own.max(Standing::silent().rank()) {
            // One that is silent is asked again soon, since its callers wait.
            return matches!(answer, None | Some(Standing::Serving));
        }
        *self.current.lock() = Some(other);
        if answer.is_some() {
            link.demoted.cancel();
            tokio::spawn(see_out(link, self.service.clone()));
        } else {
            link.dead.cancel();
        }
        true
    }
}

/// A replica that was left keeps the calls that it has, such as a worker's stream, unless it goes silent
/// or stays impaired.
async fn see_out(link: Arc<Link>, service: String) {
    let mut impaired = 0;
    while impaired < IMPAIRED_CHECKS {
        time::sleep(CHECK_EVERY).await;
        if !link.has_open_calls() {
            return;
        }
        match time::timeout(ANSWER_TIME + LAST_CHANCE, link.clone().check(service.clone())).await {
            Ok(Standing::Impaired) => impaired += 1,
            Ok(_) => impaired = 0,
            Err(_) => break,
        }
    }
    link.dead.cancel();
}

async fn keep_checking(choice: Weak<Choice>, doubted: Arc<Notify>) {
    let mut pause = CHECK_PAUSE;
    loop {
        let is_doubted = time::timeout(CHECK_EVERY - CHECK_PAUSE, doubted.notified()).await.is_ok();
        let Some(choice) = choice.upgrade() else { return };
        let link = choice.current.lock().clone().filter(|link| is_doubted || link.has_open_calls());
        pause = match link {
            Some(link) if !choice.review(link.clone()).await => (2 * pause).min(LONGEST_PAUSE),
            _ => CHECK_PAUSE,
        };
        drop(choice);
        time::sleep(jittered(pause)).await;
    }
}
