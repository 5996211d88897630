//! The paths of `google.api.http` options.

use super::support::*;

#[tokio::test]
async fn the_path_the_query_and_the_body_fill_the_request() {
    let (weft, shop) = with_shop("").await;
    for (line, body, method, expected) in [
        ("GET /v1/orders/a%20b%3A+", "", "Get", json!({"id": "a b:+"})),
        ("GET /v1/orders/a:b/", "", "Get", json!({"id": "a:b"})),
        ("GET /v1/orders/latest", "", "Latest", json!({})),
        ("GET /v1/shops/7/files/a/b.txt", "", "Get", json!({"note": "shops/7", "id": "a/b.txt"})),
        (
            "GET /v1/orders/1?id=2&total_cents=5&paid=True&state=1&tags=a+b&tags=%26&first.count=2&mask=a,b",
            "",
            "Get",
            json!({"id": "1", "totalCents": "5", "paid": true, "state": "OPEN", "tags": ["a b", "&"], "first": {"count": 2}, "mask": "a,b"}),
        ),
        (
            "POST /v1/orders/1:cancel",
            r#"{"id": "2", "note": "n"}"#,
            "Cancel",
            json!({"id": "1", "note": "n"}),
        ),
        (
            "PATCH /v1/items/tea?paid",
            r#"{"count": 2}"#,
            "Update",
            json!({"paid": true, "first": {"name": "tea", "count": 2}}),
        ),
        ("PUT /v1/orders/1/tags", r#"["a"]"#, "Tag", json!(["a"])),
        ("PUT /v1/orders/1/tags", "[]", "Tag", json!([])),
    ] {
        assert_eq!(weft.send(line, &[JSON], body).await.ok(), expected, "{line}");
        assert_eq!(shop.last().uri.path_and_query().unwrap(), &*format!("/shop.Orders/{method}"));
    }
}

#[tokio::test]
async fn what_does_not_fit_is_named() {
    let (weft, shop) = with_shop("").await;
    let deep = format!("{}id=1", "parent.".repeat(1000));
    for (query, cause) in [
        ("colour=red", "in the query, colour: Order has no such field"),
        ("paid=maybe", "paid: "),
        ("note=a&note=b", "note: it is given more than once"),
        ("items.name=a", "items is not one message"),
        ("note=%FF", "not UTF-8"),
        (&deep, "in the query, parent."),
    ] {
        weft.get(&format!("/v1/orders/1?{query}")).await.assert_error(400, "A0001", cause);
    }
    weft.send("GET /v1/orders/1", &[JSON], r#"{"id": "2"}"#).await.assert_error(
        400,
        "A0001",
        "takes no body",
    );
    weft.send("PATCH /v1/items/tea", &[JSON], r#"{"size": 2}"#).await.assert_error(400, "A0001", "size");
    weft.send("DELETE /v1/orders/1", &[], "").await.assert_error(404, "C0111", "no route");
    assert_eq!(shop.calls(), 0);
}

#[tokio::test]
async fn a_newcomer_cannot_take_another_services_path() {
    let (mut weft, shop) = with_shop("").await;
    let text = SHOP.replace("package shop", "package rival").replace("/v1/orders/latest", "/v1/orders/7");
    let rival = Mirror::start(&text.replace("/v1/orders/{id}\"", "/weft/v1/me\""), "rival.Orders");
    weft.join(exposed("rival", rival.address)).await;
    weft.learns("rival.Orders").await;
    weft.get("/v1/orders/7").await.assert_error(404, "C0111", "both rival and orders declare this path");
    assert_eq!(weft.get("/v1/orders/8").await.ok(), json!({"id": "8"}));
    weft.get("/weft/v1/me").await.assert_error(401, "A0300", "");

    weft.rewrite("gateway: {routes: [{name: rest, match: /v1/orders/**, to: orders}]}");
    eventually("the written route decides", async || weft.get("/v1/orders/7").await.status == 200).await;
    assert_eq!((shop.calls(), rival.calls()), (2, 0));
}
