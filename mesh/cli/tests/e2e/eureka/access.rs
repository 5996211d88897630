//! Who may do what.

use super::support::*;

const CHANGES: [&str; 5] = [
    "PUT apps/ORDERS/1",
    "PUT apps/ORDERS/1/metadata?a=b",
    "PUT apps/ORDERS/1/status?value=DOWN",
    "DELETE apps/ORDERS/1/status",
    "DELETE apps/ORDERS/1",
];

async fn holder(weft: &Weft, name: &str, kind: &str) -> Eureka {
    weft.eureka_as(Some(weft.run(&["tokens", "create", name, "--kind", kind]).await.success().trim()))
}

#[tokio::test]
async fn every_token_reads_and_only_a_services_own_changes_it() {
    let weft = Weft::guarded().await;
    let own = holder(&weft, "orders", "service").await;
    own.register(posted("1", json!({}))).await;
    for stranger in [None, Some("no-such-token")] {
        let reply = weft.eureka_as(stranger).ask("GET apps").await;
        assert_eq!(reply.status, 401);
        assert_has(reply.headers["www-authenticate"].to_str().unwrap(), &["Basic"]);
    }
    for (kind, cause) in [("service", "not orders"), ("reader", "only read"), ("gateway", "only read")] {
        let other = holder(&weft, kind, kind).await;
        assert_eq!(other.outline("apps").await.0, "UP_1_");
        assert_has(other.post(posted("2", json!({}))).await.text(403), &[cause]);
        for line in CHANGES {
            assert_has(other.ask(line).await.text(403), &[cause]);
        }
    }
    for line in CHANGES {
        own.ok(line).await;
    }
    assert!(weft.instances("orders").await.is_empty());
}

#[tokio::test]
async fn a_page_cannot_use_the_password_that_its_browser_knows() {
    let weft = Weft::guarded().await;
    let eureka = weft.eureka();
    eureka.register(posted("1", json!({}))).await;
    let body = json!({"instance": posted("2", json!({}))}).to_string();
    for line in CHANGES.into_iter().chain(["POST apps/ORDERS"]) {
        for header in
            [("origin", "http://other.example"), ("origin", "null"), ("sec-fetch-site", "same-site")]
        {
            assert_has(eureka.send(line, &[JSON, header], &body).await.text(403), &["other sites"]);
        }
        for form in
            ["text/plain; a=application/json", "application/x-www-form-urlencoded", "multipart/form-data"]
        {
            assert_has(eureka.send(line, &[("content-type", form)], &body).await.text(400), &["a form"]);
        }
    }
    assert_eq!(weft.resolve("orders").await, ["1"]);
}

#[tokio::test]
async fn a_service_cannot_undo_what_an_operator_decided() {
    let weft = Weft::guarded().await;
    let own = holder(&weft, "orders", "service").await;
    own.register(posted("1", json!({}))).await;
    weft.run(&["services", "disable", "orders", "1", "--reason", "bad disk"]).await.success();
    own.ok("PUT apps/ORDERS/1/status?value=OUT_OF_SERVICE").await;
    for line in ["PUT apps/ORDERS/1/status?value=UP", "DELETE apps/ORDERS/1/status"] {
        assert_has(own.ask(line).await.text(403), &["an operator"]);
    }
    own.ok("DELETE apps/ORDERS/1").await;
    own.register(posted("1", json!({"overriddenstatus": "UP"}))).await;
    assert_eq!(weft.becomes("orders", InstanceStatus::OutOfService).await, "bad disk");

    weft.register(unchecked("orders", "native")).await;
    assert_has(own.ask("PUT apps/ORDERS/native/status?value=DOWN").await.text(403), &["only an admin"]);
}
