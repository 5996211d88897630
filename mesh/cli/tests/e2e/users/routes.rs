//! Routes with `auth: user`.

use super::support::*;

#[tokio::test]
async fn the_backend_gets_the_identity_in_place_of_the_token_and_of_any_forgery() {
    let backend = Backend::start("a");
    let weft = Weft::up(&route_to(&backend, "auth: user")).await;
    let (alice, zoe) = (weft.visitor().join("Alice").await, weft.visitor().join("Zoë").await);
    weft.users("roles zoë editor,billing").await.success();
    let forger = alice
        .sending("x-weft-user", "root")
        .sending("x-weft-roles", "admin")
        .sending("x_weft_roles", "admin");
    assert_eq!(forger.seen_as().await.unwrap(), "x-weft-user=alice");
    assert_eq!(zoe.seen_as().await.unwrap(), "x-weft-roles=billing,editor x-weft-user=zo%C3%AB");
    let relaxed = alice.sending("authorization", &format!("bearer  {}", alice.token()));
    assert_eq!(relaxed.seen_as().await.unwrap(), "x-weft-user=alice");
}

#[tokio::test]
async fn a_call_without_a_valid_login_reaches_no_backend() {
    let backend = Backend::start("a");
    let weft = Weft::guarded_with(&route_to(&backend, "auth: user")).await;
    let alice = weft.visitor().join("alice").await;
    let (token, stranger) = (alice.token(), weft.visitor().sending("x-weft-user", "alice"));
    for person in [
        stranger.bearing(&token[..token.len() - 1]),
        stranger.bearing(&token.repeat(10)),
        stranger.bearing(ADMIN_TOKEN),
        stranger.sending("authorization", token),
        stranger.sending("authorization", &format!("Basic {token}")),
        stranger.sending("x-weft-authorization", alice.bearer()),
        stranger,
    ] {
        assert_eq!(error_kind(person.seen_as().await), ErrorKind::Unauthenticated, "{person:?}");
    }
    assert_eq!(backend.calls(), 0);
}

#[tokio::test]
async fn a_route_with_roles_takes_any_one_of_them_and_follows_a_change() {
    let backend = Backend::start("a");
    let weft = Weft::up(&route_to(&backend, "auth: user, roles: [Support, admin]")).await;
    let alice = weft.visitor().join("alice").await.sending("x-weft-roles", "admin");
    assert_eq!(error_kind(alice.seen_as().await), ErrorKind::Forbidden);

    weft.users("roles alice support,editor").await.success();
    within(secs(1), "the role counts", async || alice.seen_as().await.is_ok()).await;
    let chat = Chat::open(&mut alice.echo()).await;
    weft.users("roles alice editor").await.success();
    assert_eq!(chat.error().await, ErrorKind::Unauthenticated);
    assert_eq!(error_kind(alice.seen_as().await), ErrorKind::Forbidden);
}

#[tokio::test]
async fn the_default_holds_for_learned_routes_and_for_written_ones_without_their_own() {
    let backend = Backend::start("a");
    let routes = "[{name: open, match: /open, reply: {body: hi}, auth: none}, {name: shut, match: /shut, reply: {body: hi}}]";
    let weft = Weft::up(&format!("gateway: {{defaults: {{auth: user}}, routes: {routes}}}")).await;
    let alice = weft.visitor().join("alice").await;
    weft.register(exposed("echo", backend.address)).await;
    eventually("the route is learned", async || alice.seen_as().await.is_ok()).await;
    assert_eq!(error_kind(weft.visitor().seen_as().await), ErrorKind::Unauthenticated);
    assert_eq!(http_get(weft.gateway, "/open", &[]).await.status(), 200);
    assert_eq!(http_get(weft.gateway, "/shut", &[]).await.status(), 401);
    assert_eq!(http_get(weft.gateway, "/shut", &[("authorization", alice.bearer())]).await.status(), 200);
}

#[tokio::test]
async fn an_open_route_passes_on_a_token_but_no_identity() {
    let backend = Backend::start("a");
    let weft = Weft::up(&route_to(&backend, "auth: none")).await;
    let forger = weft.visitor().bearing("the-backends-own").sending("x-weft-user", "alice");
    assert_eq!(forger.seen_as().await.unwrap(), "authorization=Bearer the-backends-own");
}

#[tokio::test]
async fn plain_http_is_guarded_alike() {
    let backend = http_backend(|request| {
        (200, format!("{:?}", ["x-weft-user", "authorization"].map(|name| values(request.headers(), name))))
    })
    .await;
    let route = format!("{{name: web, match: /**, addresses: ['http://{}'], auth: user}}", backend.address);
    let weft = Weft::up(&format!("gateway: {{routes: [{route}]}}")).await;
    let alice = weft.visitor().join("alice").await;
    let refused = http_get(weft.gateway, "/page", &[("x-weft-user", "alice")]).await;
    assert_eq!(refused.status(), 401);
    assert_has(refused.body(), &[r#""code":"A0300""#]);

    let headers = [("authorization", alice.bearer()), ("x-weft-user", "root"), ("connection", "x-weft-user")];
    assert_eq!(http_get(weft.gateway, "/page", &headers).await.body(), r#"[["alice"], []]"#);
}

#[tokio::test]
async fn a_quota_goes_by_user_and_refused_callers_use_none() {
    let backend = Backend::start("a");
    let quotas = "[{limit: 2, per: 1h, by: [user]}, {limit: 4, per: 1h}]";
    let weft = Weft::up(&route_to(&backend, &format!("auth: user, quotas: {quotas}"))).await;
    let (stranger, alice) = (weft.visitor(), weft.visitor().join("alice").await);
    let (again, bob) = (alice.log_in("alice").await, stranger.join("bob").await);
    assert_eq!(tally(join_all([&stranger; 5].map(Person::seen_as)).await), [("A0300", 5)].into());
    for people in [[&alice, &again, &alice], [&bob; 3]] {
        assert_eq!(tally(join_all(people.map(Person::seen_as)).await), [("B0210", 1), ("OK", 2)].into());
    }
}

#[tokio::test]
async fn a_reload_keeps_a_stream_open_and_revocable() {
    let backend = Backend::start("a");
    let mut weft = Weft::up(&route_to(&backend, "auth: user")).await;
    let alice = weft.visitor().join("alice").await;
    let mut chat = Chat::open(&mut alice.echo()).await;
    weft.rewrite(&route_to(&backend, "auth: none"));
    reaches(weft.gateway, "a").await;
    chat.assert_alive().await;
    alice.log_out(false).await;
    assert_eq!(chat.error().await, ErrorKind::Unauthenticated);
}
