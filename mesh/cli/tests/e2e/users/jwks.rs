//! How the gateway follows an issuer's keys.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use super::{issuer::*, support::*};
use crate::config::support::Folder;

/// An issuer's URL, behind a relay that can hold its calls up.
struct Publisher {
    page: Arc<Mutex<(u16, String)>>,
    fetches: Arc<AtomicUsize>,
    relay: Relay,
    _server: TcpServer,
}

impl Publisher {
    async fn of(signers: &[&Signer]) -> Self {
        let (page, fetches) = (Arc::new(Mutex::new((200, key_set(signers)))), Arc::new(AtomicUsize::new(0)));
        let (shown, counted) = (page.clone(), fetches.clone());
        let server = http_backend(move |_| {
            counted.fetch_add(1, Relaxed);
            shown.lock().unwrap().clone()
        })
        .await;
        Self { page, fetches, relay: Relay::to(server.address).await, _server: server }
    }

    fn show(&self, status: u16, signers: &[&Signer]) {
        *self.page.lock().unwrap() = (status, key_set(signers));
    }

    async fn gateway(&self, backend: &Backend, keys: &str) -> Weft {
        Weft::up(&jwt_route(backend, &format!("jwks: \"http://{}/jwks.json\", {keys}", self.relay.address)))
            .await
    }
}

#[tokio::test]
async fn a_file_is_followed_and_a_key_that_leaves_it_takes_its_tokens_along() {
    let (backend, old, new) = (Backend::start("a"), Signer::es256("old"), Signer::es256("new"));
    let folder = Folder::with(&[("jwks.json", &key_set(&[&old]))]);
    let weft = Weft::up(&jwt_route(&backend, &format!("jwks: {:?}", folder.name("jwks.json")))).await;
    let (before, after) = (old.caller(&weft), new.caller(&weft));
    let doomed = Chat::open(&mut before.echo()).await;

    folder.write("jwks.json", &key_set(&[&old, &new]));
    let mut kept = Chat::open(&mut after.echo()).await;
    folder.write("jwks.json", &key_set(&[&new]));
    assert_eq!(doomed.error().await, ErrorKind::Unauthenticated);
    assert_eq!(error_kind(before.seen_as().await), ErrorKind::Unauthenticated);
    kept.assert_alive().await;

    folder.write("jwks.json", &key_set(&[]));
    assert_eq!(kept.error().await, ErrorKind::Unauthenticated);
}

#[tokio::test]
async fn a_rotation_at_a_url_fails_no_call_and_unknown_keys_cause_few_fetches() {
    let (backend, old, new) = (Backend::start("a"), Signer::es256("old"), Signer::es256("new"));
    let issuer = Publisher::of(&[&old]).await;
    let weft = issuer.gateway(&backend, "").await;
    old.caller(&weft).seen_as().await.unwrap();
    issuer.show(200, &[&old, &new]);
    new.caller(&weft).seen_as().await.unwrap();

    let strangers = Vec::from_iter((0..30).map(|number| Signer::es256(&number.to_string()).caller(&weft)));
    let (before, started) = (issuer.fetches.load(Relaxed), Instant::now());
    assert_eq!(tally(join_all(strangers.iter().map(Person::seen_as)).await), [("A0300", 30)].into());
    assert!(issuer.fetches.load(Relaxed) - before <= 1 + started.elapsed().as_secs() as usize);
}

#[tokio::test]
async fn a_rotation_of_keys_without_names_fails_no_call() {
    let [old, new, stranger] = ["old", "new", "stranger"].map(|name| {
        let mut signer = Signer::es256(name);
        signer.header.kid = None;
        signer
    });
    let (backend, issuer) = (Backend::start("a"), Publisher::of(&[&old]).await);
    let weft = issuer.gateway(&backend, "").await;
    old.caller(&weft).seen_as().await.unwrap();
    issuer.show(200, &[&old, &new]);
    new.caller(&weft).seen_as().await.unwrap();

    let before = issuer.fetches.load(Relaxed);
    let lapsed = weft.visitor().bearing(&new.sign(serde_json::json!({"exp": 1})));
    assert_eq!(error_kind(lapsed.seen_as().await), ErrorKind::Unauthenticated);
    assert_eq!(issuer.fetches.load(Relaxed), before);
    assert_eq!(error_kind(stranger.caller(&weft).seen_as().await), ErrorKind::Unauthenticated);
}

#[tokio::test]
async fn a_caller_who_hangs_up_does_not_stop_a_fetch() {
    let (backend, old, new) = (Backend::start("a"), Signer::es256("old"), Signer::es256("new"));
    let issuer = Publisher::of(&[&old]).await;
    let weft = issuer.gateway(&backend, "").await;
    let chat = Chat::open(&mut old.caller(&weft).echo()).await;
    issuer.show(200, &[&new]);
    issuer.relay.pause();
    // Longer than the pause between two fetches, so that one has begun.
    tokio::time::timeout(ms(1500), new.caller(&weft).seen_as()).await.unwrap_err();
    issuer.relay.resume();
    assert_eq!(chat.error().await, ErrorKind::Unauthenticated);
}

#[tokio::test]
async fn while_the_issuer_fails_its_last_keys_stay_and_a_refresh_then_drops_them() {
    let (backend, old, new) = (Backend::start("a"), Signer::es256("old"), Signer::es256("new"));
    let issuer = Publisher::of(&[&old]).await;
    let weft = issuer.gateway(&backend, "refresh: 1s").await;
    let chat = Chat::open(&mut old.caller(&weft).echo()).await;
    issuer.show(500, &[&new]);
    weft.process.logs("cannot load an issuer's keys").await;
    assert_eq!(old.caller(&weft).seen_as().await.unwrap(), "x-weft-user=alice");
    issuer.show(200, &[&new]);
    assert_eq!(chat.error().await, ErrorKind::Unauthenticated);
}

#[tokio::test]
async fn an_issuer_that_was_never_reached_makes_calls_unavailable() {
    let (backend, closed) = (Backend::start("a"), ClosedPort::at(ANY_PORT));
    let weft =
        Weft::up(&jwt_route(&backend, &format!("jwks: \"http://{}/jwks.json\"", closed.address()))).await;
    assert_eq!(error_kind(Signer::es256("k").caller(&weft).seen_as().await), ErrorKind::BackendFailed);
    assert_eq!(backend.calls(), 0);
}
