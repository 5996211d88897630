//! The end of a login, as gateways see it.

use futures_util::{StreamExt, stream};

use super::support::*;

/// After `revoke`, the login's calls are refused and its streams end, on each gateway within a second.
pub async fn ends_everywhere(backend: &Backend, gateways: [&Weft; 2], login: &Person, revoke: impl Future) {
    let (before, mut endings) = (backend.in_flight(), tokio::task::JoinSet::new());
    let people = gateways.map(|weft| login.via(weft.gateway));
    for person in &people {
        let mut replies = person.echo().repeat(trickle()).await.unwrap().into_inner();
        endings.spawn(async move {
            loop {
                if let ending @ (Err(_) | Ok(None)) = replies.message().await {
                    return error_kind(ending);
                }
            }
        });
        let (mut echo, upload) =
            (person.echo(), stream::iter([CollectRequest::default()]).chain(stream::pending()));
        endings.spawn(async move { error_kind(echo.collect(upload).await) });
        endings.spawn(Chat::open(&mut person.echo()).await.error());
    }
    eventually("the streams are open", async || backend.in_flight() == before + 6).await;

    revoke.await;
    within(secs(1), "calls are refused and streams end", async || {
        let calls = tally(join_all(people.iter().map(Person::seen_as)).await);
        calls == [("A0300", 2)].into() && backend.in_flight() == before
    })
    .await;
    assert_eq!(soon(endings.join_all()).await, [ErrorKind::Unauthenticated; 6]);
}

/// A backend, a mesh with its own gateway, and a gateway apart.
async fn two_gateways() -> (Backend, Weft, Weft) {
    let backend = Backend::start("a");
    let yaml = route_to(&backend, "auth: user");
    let weft = Weft::guarded_with(&yaml).await;
    let edge = weft.edge(&yaml).await;
    (backend, weft, edge)
}

#[tokio::test]
async fn a_logout_ends_that_login_and_leaves_the_users_others_alone() {
    let (backend, weft, edge) = two_gateways().await;
    let (alice, other) = (weft.visitor().join("alice").await, edge.visitor().log_in("alice").await);
    let mut chat = Chat::open(&mut other.echo()).await;
    ends_everywhere(&backend, [&weft, &edge], &alice, alice.log_out(false)).await;
    assert_eq!(other.seen_as().await.unwrap(), "x-weft-user=alice");
    chat.assert_alive().await;
}

#[tokio::test]
async fn a_logout_everywhere_ends_the_other_logins() {
    let (backend, weft, edge) = two_gateways().await;
    let (alice, other) = (weft.visitor().join("alice").await, edge.visitor().log_in("alice").await);
    ends_everywhere(&backend, [&weft, &edge], &alice, other.log_out(true)).await;
}

#[tokio::test]
async fn a_new_password_ends_the_logins() {
    let (backend, weft, edge) = two_gateways().await;
    let (alice, other) = (weft.visitor().join("alice").await, edge.visitor().log_in("alice").await);
    let change = async { other.change_password(PASSWORD, "battery staple").await.unwrap() };
    ends_everywhere(&backend, [&weft, &edge], &alice, change).await;
}

#[tokio::test]
async fn disabling_a_reset_and_deletion_end_the_logins() {
    let (backend, weft, edge) = two_gateways().await;
    for command in ["disable", "reset-password", "delete"] {
        let login = weft.visitor().join(command).await;
        let revoke = async { weft.users(&format!("{command} {command}")).await.success() };
        ends_everywhere(&backend, [&weft, &edge], &login, revoke).await;
    }
}

#[tokio::test]
async fn a_stream_that_its_caller_does_not_read_is_ended_too() {
    let backend = Backend::start("a");
    let weft = Weft::up(&route_to(&backend, "auth: user")).await;
    let alice = weft.visitor().join("alice").await;
    let _unread = alice.via(weft.gateway).echo().repeat(flood()).await.unwrap();
    standstill(|| backend.sent()).await;
    alice.log_out(false).await;
    within(secs(1), "the backend's call ends", async || backend.in_flight() == 0).await;
}

#[tokio::test]
async fn a_login_that_expires_ends_its_streams_and_is_refused() {
    let backend = Backend::start("a");
    let weft = Weft::up(&format!("{}user: {{login_time: 2s}}", route_to(&backend, "auth: user"))).await;
    let (started, alice) = (Instant::now(), weft.visitor().join("alice").await);
    assert_eq!(Chat::open(&mut alice.echo()).await.error().await, ErrorKind::Unauthenticated);
    assert!(started.elapsed() >= secs(2));
    within(secs(1), "the service agrees", async || alice.check_login().await.is_err()).await;
    assert_eq!(error_kind(alice.seen_as().await), ErrorKind::Unauthenticated);
}

#[tokio::test]
async fn without_the_user_service_known_logins_go_on_and_others_are_unavailable() {
    let (backend, mut weft, edge) = two_gateways().await;
    let (known, unknown) = (edge.visitor().join("alice").await, edge.visitor().log_in("alice").await);
    let mut chat = Chat::open(&mut known.echo()).await;
    weft.kill();
    edge.process.logs("cannot watch for ended logins").await;
    assert_eq!(known.seen_as().await.unwrap(), "x-weft-user=alice");
    assert_eq!(error_kind(unknown.seen_as().await), ErrorKind::BackendFailed);
    assert_eq!(known.check_login().await.unwrap_err().code(), Code::Unavailable);

    weft.restart().await;
    eventually("logins are checked again", async || unknown.seen_as().await.is_ok()).await;
    chat.assert_alive().await;
    known.log_out(false).await;
    assert_eq!(chat.error().await, ErrorKind::Unauthenticated);
    eventually("the backend's call ends", async || backend.in_flight() == 0).await;
}

#[tokio::test]
async fn one_login_more_than_1000_ends_the_oldest() {
    let (backend, weft, edge) = two_gateways().await;
    let oldest = weft.visitor().join("alice").await;
    weft.sql(
        "WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < 998)
        INSERT INTO user_logins SELECT n, username, expires + 1 FROM user_logins, copies",
    )
    .await;
    let newer = oldest.log_in("alice").await;
    ends_everywhere(&backend, [&weft, &edge], &oldest, oldest.log_in("alice")).await;
    newer.check_login().await.unwrap();
}

#[tokio::test]
async fn a_gateway_whose_own_token_is_revoked_blames_the_mesh_and_not_the_login() {
    let (backend, weft) = (Backend::start("a"), Weft::guarded().await);
    let edge = weft.edge(&route_to(&backend, "auth: user")).await;
    let alice = edge.visitor().join("alice").await;
    weft.run(&["tokens", "revoke", "edge"]).await.success();
    assert_eq!(error_kind(alice.check_login().await), ErrorKind::BackendFailed);
    assert_eq!(error_kind(alice.try_log_in("alice", PASSWORD).await), ErrorKind::BackendFailed);
    assert_eq!(error_kind(alice.seen_as().await), ErrorKind::BackendFailed);
}
