//! However a method is reached, its route's rules apply.

use super::support::*;

const WEB: (&str, &str) = ("content-type", "application/grpc-web");

/// The HTTP statuses by JSON and by an HTTP path, and the gRPC status by gRPC-Web.
async fn every_way(weft: &Weft, extra: &[(&str, &str)]) -> [String; 3] {
    let with = |kind| [extra, &[kind]].concat();
    [
        weft.send("POST /shop.Orders/Get", &with(JSON), "{}").await.status.to_string(),
        weft.send("GET /v1/orders/1", extra, "").await.status.to_string(),
        weft.send("POST /shop.Orders/Get", &with(WEB), &b"\0\0\0\0\0"[..])
            .await
            .header("grpc-status")
            .to_owned(),
    ]
}

#[tokio::test]
async fn one_login_one_quota_and_one_breaker_hold_for_every_way_in() {
    let (weft, shop) = with_shop(
        "gateway:
  routes:
    - {name: get, match: /shop.Orders/Get, to: orders, auth: user, methods: POST, headers: {content-type: application/grpc*},
       quotas: [{limit: 7, per: 1h, by: [user, path, method]}]}
    - {name: rest, match: /**, to: orders}",
    )
    .await;
    assert_eq!(every_way(&weft, &[("x-weft-user", "root")]).await, ["401", "401", "16"]);
    let alice = weft.visitor().join("alice").await;
    let login = [("authorization", alice.bearer())];
    assert_eq!(every_way(&weft, &login).await, ["200", "200", ""]);
    assert_eq!(shop.last().headers["x-weft-user"], "alice");

    weft.run(&["breakers", "open", "orders", "--method", "/shop.Orders/Get"]).await.success();
    let latest = async || weft.get("/v1/orders/latest").await.status;
    weft.run(&["breakers", "open", "orders", "--method", "/shop.Orders/Latest"]).await.success();
    eventually("the gateway has heard of both", async || latest().await == 503).await;
    assert_eq!(every_way(&weft, &login).await, ["503", "503", "14"]);
    assert_eq!(every_way(&weft, &login).await, ["503", "429", "8"]);
}

#[tokio::test]
async fn a_plain_http_backend_keeps_its_paths_untranslated() {
    let site = http_backend(|request| {
        (200, format!("{} {:?}", request.uri(), request.headers().get("content-type")))
    })
    .await;
    let (weft, _shop) = with_shop(&format!(
        "gateway:
  routes:
    - {{name: api, match: /api/**, to: orders, strip_prefix: true}}
    - {{name: grpc, match: /shop.Orders/**, to: orders}}
    - {{name: site, match: /**, addresses: ['http://{}']}}",
        site.address
    ))
    .await;
    assert_eq!(weft.get("/v1/orders/1").await.bytes, "/v1/orders/1 None");
    assert_eq!(weft.send("POST /a.B/C", &[WEB], "x").await.bytes, r#"/a.B/C Some("application/grpc-web")"#);
    assert_eq!(weft.get("/api/v1/orders/1").await.ok(), json!({"id": "1"}));
    assert_eq!(weft.post("/api/shop.Orders/Get", json!({"id": "2"})).await.ok(), json!({"id": "2"}));
    weft.post("/weft/v1/log-in", "{}").await.assert_error(404, "C0111", "the user service has no such path");
}

#[tokio::test]
async fn what_is_not_exposed_has_no_json_and_no_paths() {
    let (weft, shop) =
        with_shop("gateway: {routes: [{name: one, match: /shop.Orders/Latest, to: orders}]}").await;
    let hidden = Mirror::start(
        &SHOP.replace("package shop", "package hidden").replace("/v1/", "/v2/"),
        "hidden.Orders",
    );
    weft.join(instance("hidden", hidden.address)).await;
    assert_eq!(weft.get("/v2/orders/1").await.status, 404);
    assert_eq!(weft.post("/hidden.Orders/Get", "{}").await.status, 404);
    assert_eq!(weft.post("/weft.user.v1.UserAdminService/ListUsers", "{}").await.status, 404);
    assert_eq!((weft.get("/v1/orders/latest").await.status, shop.calls(), hidden.calls()), (200, 1, 0));
}

#[tokio::test]
async fn a_fallback_answers_in_json_too() {
    let (weft, shop) = with_shop(
        "gateway: {routes: [{name: a, match: /**, to: orders, fallback: {reply: {json: {note: later}}}}]}",
    )
    .await;
    drop(shop);
    eventually("it falls back", async || weft.get("/v1/orders/1").await.ok() == json!({"note": "later"}))
        .await;
}
