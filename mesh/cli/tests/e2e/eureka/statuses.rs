//! The client's own status, and overrides.

use super::support::*;

async fn statuses(weft: &Weft) -> (InstanceStatus, String) {
    let shown = weft.eureka().instance("1").await;
    let text = format!("{} {}", shown["status"], shown["overriddenStatus"]).replace('"', "");
    (weft.instances("orders").await[0].status(), text)
}

#[tokio::test]
async fn the_clients_own_status_decides_its_health() {
    let weft = Weft::up("").await;
    for (status, health) in [
        ("STARTING", InstanceStatus::Starting),
        ("UP", InstanceStatus::Serving),
        ("DOWN", InstanceStatus::Unhealthy),
        ("UNKNOWN", InstanceStatus::Unhealthy),
        ("OUT_OF_SERVICE", InstanceStatus::OutOfService),
    ] {
        weft.eureka().register(posted("1", json!({"status": status}))).await;
        assert_eq!(statuses(&weft).await, (health, format!("{status} UNKNOWN")));
        assert_eq!(weft.eureka().outline("apps").await.0, format!("{status}_1_"));
    }
    weft.eureka().ok("PUT apps/ORDERS/1/status?value=UP").await;
    assert_eq!(weft.resolve("orders").await, ["1"]);
}

#[tokio::test]
async fn an_override_and_disabling_are_one_thing() {
    let weft = Weft::up("").await;
    let eureka = weft.eureka();
    let out = |text: &str| (InstanceStatus::OutOfService, text.to_owned());
    let serving = (InstanceStatus::Serving, "UP UNKNOWN".to_owned());
    eureka.register(posted("1", json!({}))).await;

    eureka.ok("PUT apps/ORDERS/1/status?value=DOWN").await;
    eureka.ok("PUT apps/ORDERS/1?status=UP").await;
    assert_eq!(statuses(&weft).await, out("DOWN DOWN"));
    weft.run(&["services", "enable", "orders", "1"]).await.success();
    assert_eq!(statuses(&weft).await, serving);

    weft.run(&["services", "disable", "orders", "1"]).await.success();
    eureka.register(posted("1", json!({"status": "STARTING"}))).await;
    assert_eq!(statuses(&weft).await, out("STARTING OUT_OF_SERVICE"));
    eureka.register(posted("1", json!({}))).await;
    assert_eq!(statuses(&weft).await, out("OUT_OF_SERVICE OUT_OF_SERVICE"));
    eureka.ok("DELETE apps/ORDERS/1/status").await;
    assert_eq!(statuses(&weft).await, serving);

    weft.register(unchecked("orders", "1")).await;
    eureka.ok("PUT apps/ORDERS/1/status?value=OUT_OF_SERVICE").await;
    assert_eq!(statuses(&weft).await, out("OUT_OF_SERVICE OUT_OF_SERVICE"));
}

#[tokio::test]
async fn an_instances_own_override_ends_with_it_and_an_operators_does_not() {
    let weft = Weft::up("").await;
    let eureka = weft.eureka();
    for (query, afterwards) in [("&lastDirtyTimestamp=1", "UP"), ("", "OUT_OF_SERVICE")] {
        eureka.register(posted("1", json!({}))).await;
        eureka.ok(&format!("PUT apps/ORDERS/1/status?value=OUT_OF_SERVICE{query}")).await;
        eureka.register(posted("1", json!({}))).await;
        assert!(weft.resolve("orders").await.is_empty());
        eureka.ok("DELETE apps/ORDERS/1").await;
        eureka.register(posted("1", json!({}))).await;
        assert_eq!(eureka.instance("1").await["status"], afterwards);
    }
}
