//! `auth: user`. A login is verified once, and believed until the user service says otherwise.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use foldhash::HashMap;
use futures_util::{StreamExt, stream};
use parking_lot::RwLock;
use tokio::{
    sync::{Notify, Semaphore},
    time::{self, Instant},
};
use tokio_util::task::AbortOnDropHandle;
use tonic::Status;
use weft_client::Control;
use weft_proto::{
    Error, ErrorKind,
    relay::LOGIN_PREFIX,
    user::{
        VerifyLoginRequest, WatchRevocationsRequest, WatchRevocationsResponse,
        login_service_client::LoginServiceClient,
    },
};

use super::grant::{Grant, Grants, expired, is_in_use};
use crate::Identity;

/// How long logins are honoured without a word from the user service.
const TRUST: Duration = Duration::from_secs(60);
const SILENCE: Duration = Duration::from_secs(4);
const RECONNECT: Duration = Duration::from_millis(200);
const SWEEP: Duration = Duration::from_secs(1);
/// What was verified in the same tick as a revocation stays in doubt, so the clock must move between sweeps.
const SHORTEST_REST: Duration = Duration::from_millis(1);
const VERIFY_TIME: Duration = Duration::from_secs(5);
/// So that a flood of made-up tokens cannot swamp the user service.
const AT_ONCE: usize = 64;
const MAX_TOKEN_BYTES: usize = 128;
/// Past this many users with changes, they count as a change for all.
const MAX_REVOKED: usize = 100_000;

pub(crate) struct Logins {
    client: LoginServiceClient<Control>,
    state: RwLock<State>,
    turns: Semaphore,
    has_news: Notify,
    _task: AbortOnDropHandle<()>,
}

/// Each grant's note is when its verification began. It holds if nothing was heard of its user since.
#[derive(Default)]
struct State {
    grants: Grants<Instant>,
    revoked: HashMap<String, Instant>,
    all_revoked: Option<Instant>,
    heard: Option<Instant>,
}

fn cut_off() -> Error {
    ErrorKind::BackendFailed.because("the gateway cannot reach the user service to check the login")
}

fn ended() -> Error {
    ErrorKind::Unauthenticated.because("the login is not known, or has ended")
}

impl State {
    fn holds(&self, grant: &Grant, verified: Instant) -> bool {
        self.revoked
            .get(&grant.identity.user)
            .copied()
            .max(self.all_revoked)
            .is_none_or(|revoked| revoked < verified)
    }

    fn is_trusted(&self, grant: &Grant, verified: Instant, now: Instant) -> bool {
        self.holds(grant, verified) && now < self.heard.map_or(verified, |heard| heard.max(verified)) + TRUST
    }
}

impl Logins {
    pub(super) fn start(control: Control) -> Arc<Self> {
        let client = LoginServiceClient::new(control);
        Arc::new_cyclic(|own: &Weak<Self>| Self {
            _task: AbortOnDropHandle::new(tokio::spawn(run(own.clone(), client.clone()))),
            client,
            state: RwLock::default(),
            turns: Semaphore::new(AT_ONCE),
            has_news: Notify::new(),
        })
    }

    pub(super) fn known(&self, token: &[u8], now: Instant) -> Option<Arc<Grant>> {
        let state = self.state.read();
        state
            .grants
            .get(token, now)
            .filter(|(grant, verified)| state.is_trusted(grant, *verified, now))
            .map(|(grant, _)| grant.clone())
    }

    pub(super) async fn verify(&self, token: &[u8]) -> Result<Arc<Grant>, Error> {
        self.verify_after(self.turns.acquire(), token).await
    }

    async fn verify_after(&self, turn: impl Future, token: &[u8]) -> Result<Arc<Grant>, Error> {
        let text = str::from_utf8(token)
            .ok()
            .filter(|text| text.starts_with(LOGIN_PREFIX) && text.len() <= MAX_TOKEN_BYTES);
        let request = VerifyLoginRequest { token: text.ok_or_else(ended)?.to_owned() };
        let ask = async {
            let _turn = turn.await;
            // A burst on one token asks once for each turn, and not once for each call.
            if let Some(grant) = self.known(token, Instant::now()) {
                return Ok(grant);
            }
            let asked = Instant::now();
            let login = self.client.clone().verify_login(request).await?.into_inner();
            let time_left: Duration =
                login.time_left.and_then(|left| left.try_into().ok()).unwrap_or_default();
            let grant = Grant::new(Identity { user: login.username, roles: login.roles }, asked + time_left);
            let mut state = self.state.write();
            if !state.holds(&grant, asked) {
                self.has_news.notify_one();
            }
            Ok::<_, Status>(state.grants.keep(token, grant, asked))
        };
        time::timeout(VERIFY_TIME, ask).await.map_err(|_| cut_off())?.map_err(|status| {
            match ErrorKind::of(&status) {
                Some(ErrorKind::LoginFailed) => {
                    self.state.write().grants.end(token, ended);
                    ended()
                }
                _ => cut_off(),
            }
        })
    }

    fn hear(&self, WatchRevocationsResponse { usernames, all }: WatchRevocationsResponse) {
        let (mut state, now) = (self.state.write(), Instant::now());
        state.heard = Some(now);
        if all || !usernames.is_empty() {
            self.has_news.notify_one();
        }
        if all || state.revoked.len() > MAX_REVOKED {
            (state.all_revoked, state.revoked) = (Some(now), HashMap::default());
        }
        state.revoked.extend(usernames.into_iter().map(|name| (name, now)));
    }

    /// Ends what has expired, forgets what is in doubt, and verifies that again if calls depend on it.
    async fn sweep(&self) {
        let now = Instant::now();
        let (over, doubtful): (_, Vec<_>) = {
            let state = self.state.read();
            let doubtful =
                state.grants.iter().filter(|(_, grant, verified)| !state.is_trusted(grant, **verified, now));
            (
                state.grants.expired(now),
                doubtful
                    .map(|(token, grant, verified)| (token.to_vec(), *verified, is_in_use(grant)))
                    .collect(),
            )
        };
        {
            let mut state = self.state.write();
            over.iter().for_each(|token| state.grants.end(token, expired));
            for (token, verified, _) in &doubtful {
                if state
                    .grants
                    .get(token, now)
                    .is_some_and(|(grant, note)| note == verified && !is_in_use(grant))
                {
                    state.grants.end(token, ended);
                }
            }
        }
        let in_use = doubtful.into_iter().filter(|(.., is_in_use)| *is_in_use);
        let verify_again = stream::iter(in_use).for_each_concurrent(AT_ONCE / 2, async |(token, ..)| {
            // Out of turn, so that a flood of made-up tokens neither spares a stream nor ends one.
            if let Err(cause) = self.verify_after(std::future::ready(()), &token).await {
                self.state.write().grants.end(&token, || cause);
            }
        });
        verify_again.await;
        // By now no grant and no verification is older than these.
        self.state.write().revoked.retain(|_, revoked| *revoked + 2 * VERIFY_TIME > now);
    }
}

async fn run(logins: Weak<Logins>, mut client: LoginServiceClient<Control>) {
    let watching = async {
        let mut was_up = true;
        loop {
            let Err(cause) = watch(&logins, &mut client, &mut was_up).await;
            if std::mem::replace(&mut was_up, false) {
                tracing::warn!(
                    cause = cause.message(),
                    "cannot watch for ended logins; known ones are honoured for 60 s"
                );
            }
            time::sleep(RECONNECT).await;
        }
    };
    let sweeping = async {
        loop {
            // Not held between turns, so that the last route to drop it ends this task.
            let Some(logins) = logins.upgrade() else {
                time::sleep(RECONNECT).await;
                continue;
            };
            let _ = time::timeout(SWEEP, logins.has_news.notified()).await;
            let started = Instant::now();
            logins.sweep().await;
            drop(logins);
            // With many logins and constant changes, sweeping takes at most a fifth of a core.
            time::sleep((4 * started.elapsed()).clamp(SHORTEST_REST, RECONNECT)).await;
        }
    };
    tokio::join!(watching, sweeping);
}

async fn watch(
    logins: &Weak<Logins>,
    client: &mut LoginServiceClient<Control>,
    is_up: &mut bool,
) -> Result<std::convert::Infallible, Status> {
    let silent = |_| Status::unavailable("the user service does not answer");
    let mut stream = time::timeout(SILENCE, client.watch_revocations(WatchRevocationsRequest {}))
        .await
        .map_err(silent)??
        .into_inner();
    loop {
        let message = time::timeout(SILENCE, stream.message()).await.map_err(silent)??;
        let message = message.ok_or_else(|| Status::unavailable("the user service ended the watch"))?;
        if let Some(logins) = logins.upgrade() {
            logins.hear(message);
        }
        *is_up = true;
    }
}

#[cfg(test)]
mod tests;
