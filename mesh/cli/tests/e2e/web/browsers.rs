//! What pages of other sites can and cannot do.

use super::support::*;

const ALLOWED: &str = "access-control-allow-origin";

async fn preflight(weft: &Weft, origin: &str, line: &str) -> Page {
    let (method, path) = line.split_once(' ').unwrap();
    let headers = [
        ("origin", origin),
        ("access-control-request-method", method),
        ("access-control-request-headers", "x-a"),
    ];
    weft.send(&format!("OPTIONS {path}"), &headers, "").await
}

#[tokio::test]
async fn by_default_another_site_makes_no_call() {
    let (weft, shop) = with_shop("").await;
    let origin = ("origin", "https://elsewhere.example");
    for kind in [
        "text/plain",
        "application/x-www-form-urlencoded",
        "multipart/form-data; boundary=x",
        "text/plain; application/json",
    ] {
        for path in ["/shop.Orders/Get", "/v1/orders/1:cancel", "/weft/v1/users"] {
            let page = weft.send(&format!("POST {path}"), &[origin, ("content-type", kind)], "{}").await;
            page.assert_error(415, "A0006", "send application/json");
        }
    }
    weft.send("POST /v1/orders/1:cancel", &[origin], "{}").await.assert_error(403, "A0301", "another site");
    weft.send("GET /v1/orders/1", &[("sec-fetch-site", "cross-site")], "").await.assert_error(
        403,
        "A0301",
        "another site",
    );
    let refusal = preflight(&weft, origin.1, "POST /shop.Orders/Get").await;
    assert_eq!((refusal.status, refusal.header(ALLOWED), shop.calls()), (403, "", 0));

    let own = format!("http://{}", weft.gateway);
    weft.send("POST /v1/orders/1:cancel", &[("origin", &own)], "").await.ok();
}

#[tokio::test]
async fn a_listed_origin_is_let_in_without_a_token_or_a_quota_being_spent() {
    let (weft, shop) = with_shop(
        "gateway:
  defaults: {cors: {origins: ['HTTPS://Shop.example:443/', 'https://*.shop.example'], credentials: true}}
  routes:
    - {name: closed, match: /shop.Orders/Latest, to: orders, cors: {origins: []}}
    - {name: guarded, match: /shop.Orders/Cancel, to: orders, auth: user, headers: {x-a: b}}
    - {name: rest, match: /shop.Orders/Get, to: orders, quotas: [{limit: 1, per: 1h}]}",
    )
    .await;
    for (origin, line, is_allowed) in [
        ("https://shop.example", "POST /shop.Orders/Get", true),
        ("https://eu.shop.example", "POST /v1/orders/1:cancel", true),
        ("https://shop.example", "POST /weft/v1/login", true),
        ("https://shop.example", "GET /v1/orders/latest", false),
        ("http://shop.example", "POST /shop.Orders/Get", false),
        ("https://myshop.example", "POST /shop.Orders/Get", false),
        ("https://eu.shop.example.net", "POST /shop.Orders/Get", false),
    ] {
        let page = preflight(&weft, origin, line).await;
        let expected = if is_allowed { (204, origin, "x-a") } else { (403, "", "") };
        assert_eq!(
            (page.status, page.header(ALLOWED), page.header("access-control-allow-headers")),
            expected,
            "{line}"
        );
    }
    assert_eq!(shop.calls(), 0);
    for status in [200, 429] {
        let page = weft.send("GET /v1/orders/1", &[("origin", "https://shop.example")], "").await;
        assert_eq!(
            (page.status, page.header(ALLOWED), page.header("vary")),
            (status, "https://shop.example", "origin")
        );
        assert_eq!(page.header("access-control-allow-credentials"), "true");
        assert_has(page.header("access-control-expose-headers"), &["x-request-id", "x-ratelimit-remaining"]);
    }
}

#[tokio::test]
async fn origins_that_would_let_strangers_in_are_refused() {
    for (cors, cause) in [
        ("{origins: '*', credentials: true}", "not for every origin"),
        ("{origins: 'https://*shop.example'}", "is not an origin"),
        ("{origins: shop.example}", "is not an origin"),
        ("{origins: https://shop.example/app}", "is not an origin"),
    ] {
        assert_has(
            &Setup::new(&format!("gateway: {{defaults: {{cors: {cors}}}}}")).refusal().await,
            &[cause],
        );
    }
}

#[tokio::test]
async fn on_loopback_a_page_under_a_strangers_name_reaches_no_open_route() {
    let routes = "routes:
    - {name: named, match: /**, host: shop.test, reply: {body: named}}
    - {name: listed, match: /listed, cors: {origins: 'http://app.test'}, reply: {body: listed}}
    - {name: open, match: /**, reply: {body: open}}";
    let weft = Weft::up(&format!("gateway:\n  {routes}")).await;
    let (stranger, own_page) = (("origin", "http://rebound.test"), ("sec-fetch-site", "same-origin"));
    for (host, path, sign, status) in [
        ("rebound.test", "/", stranger, 403),
        ("rebound.test", "/", own_page, 403),
        ("localhost.rebound.test", "/", own_page, 403),
        ("rebound.test", "/listed", stranger, 403),
        ("rebound.test", "/weft/v1/usernames/alice", own_page, 403),
        ("rebound.test", "/", ("user-agent", "curl"), 200),
        ("shop.test", "/", own_page, 200),
        ("app.test", "/listed", ("origin", "http://app.test"), 200),
        ("localhost:8080", "/", own_page, 200),
        ("app.localhost", "/", own_page, 200),
        ("[::1]:8080", "/", own_page, 200),
    ] {
        let page = http_get(weft.gateway, path, &[("host", host), sign]).await;
        assert_eq!(page.status(), status, "{host}{path} {sign:?}");
    }

    let proxied = Weft::up(&format!("gateway:\n  trusted_proxies: [127.0.0.1]\n  {routes}")).await;
    assert_eq!(http_get(proxied.gateway, "/", &[("host", "www.test"), own_page]).await.status(), 200);
}
