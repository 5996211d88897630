//! A refusal names its cause.

use super::support::*;

#[tokio::test]
async fn a_faulty_registration_names_the_field() {
    let weft = Weft::up("").await;
    let own_port = weft.mesh.port();
    for (fault, cause) in [
        (json!({"hostName": null}), "hostName: is missing"),
        (json!({"ipAddr": ""}), "ipAddr: is missing"),
        (json!({"hostName": "a b", "ipAddr": "c d"}), "hostName: neither"),
        (json!({"dataCenterInfo": null}), "dataCenterInfo.name: is missing"),
        (json!({"dataCenterInfo": {"name": "Mine"}}), "expected MyOwn"),
        (json!({"status": "FINE"}), "status: expected UP"),
        (json!({"port": 65536}), "port: expected a port"),
        (json!({"port": port(9, false)}), "port: none is enabled"),
        (json!({"port": {"$": 9, "@enabled": "yes"}}), "port.@enabled: expected true"),
        (json!({"port": own_port}), "own ports"),
        (json!({"leaseInfo": {"durationInSecs": "soon"}}), "leaseInfo.durationInSecs: expected a whole"),
        (json!({"vipAddress": "v".repeat(1025)}), "vipAddress: at most 1024"),
        (json!({"instanceId": "a\nb"}), "instanceId: at most"),
        (json!({"metadata": []}), "metadata: expected an object"),
        (json!({"metadata": {"a": [1]}}), "metadata.a: expected a single"),
        (json!({"metadata": {"a": "b".repeat(9000)}}), "metadata: at most"),
        (json!({"metadata": {"gRPC_port": "grpc"}}), "gRPC_port: expected a port"),
        (json!({"metadata": {"weft.expose": "yes"}}), "weft.expose: expected true"),
        (json!({"app": "weft.x"}), "Weft's own"),
        (json!({"app": "-"}), "is not a name"),
    ] {
        assert_has(weft.eureka().post(posted("1", fault)).await.text(400), &[cause]);
    }
    assert!(weft.eureka().outline("apps").await.1.is_empty());
    weft.process.logs("hostName: is missing").await;
}

#[tokio::test]
async fn a_body_that_cannot_be_read_is_refused() {
    let weft = Weft::up("").await;
    let other = json!({"instance": posted("1", json!({"app": "STOCK"}))}).to_string();
    for (content_type, body, cause) in [
        (JSON, "{", "malformed JSON"),
        (JSON, "[]", "no `instance`"),
        (JSON, &other, "app: differs"),
        (JSON, &" ".repeat(65_537), "more than 64 KiB"),
        (("content-type", "image/png"), "{}", "content-type: expected"),
        (XML, "<instance><app>", "malformed XML"),
        (XML, r#"<!DOCTYPE a [<!ENTITY e "x">]><instance><app>&e;</app></instance>"#, "DOCTYPE"),
        (XML, "<instance><app>&e;</app></instance>", "entity"),
        (XML, &"<a>".repeat(10_000), "nested too deeply"),
    ] {
        assert_has(weft.eureka().send("POST apps/ORDERS", &[content_type], body).await.text(400), &[cause]);
    }
}

#[tokio::test]
async fn a_faulty_path_or_query_changes_nothing() {
    let weft = Weft::up("").await;
    let eureka = weft.eureka();
    eureka.register(posted("1", json!({}))).await;
    let before = eureka.instance("1").await;
    for (line, status, cause) in [
        ("PUT apps/ORDERS/1/status?value=FINE", 400, "value: expected UP"),
        ("PUT apps/ORDERS/1/status", 400, "value: expected UP"),
        ("PUT apps/ORDERS/1?lastDirtyTimestamp=x", 400, "lastDirtyTimestamp"),
        (&format!("PUT apps/ORDERS/1/metadata?gRPC_port={}", weft.mesh.port()), 400, "own ports"),
        ("PUT apps/ORDERS/2/status?value=DOWN", 404, "no instance"),
        ("PUT apps/ORDERS/2/metadata?a=b", 404, "no instance"),
        ("DELETE apps/ORDERS/2", 404, "no instance"),
        ("DELETE apps/ORDERS", 404, "no such request"),
        ("GET apps/STOCK", 404, "no instance"),
        ("GET instances/2", 404, "no instance"),
        ("GET apps/%FF", 400, "UTF-8"),
    ] {
        assert_has(eureka.ask(line).await.text(status), &[cause]);
    }
    assert_eq!(eureka.instance("1").await, before);
}
