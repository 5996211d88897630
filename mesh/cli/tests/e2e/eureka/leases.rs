//! Renewing and leaving.

use super::support::*;

pub fn lasting(id: &str, seconds: i64) -> Value {
    posted(id, json!({"leaseInfo": {"durationInSecs": seconds}}))
}

/// Registers two instances with one lease time, and renews only the first.
pub async fn renewals_keep_an_instance(registrar: &Weft, renewer: &Weft) {
    registrar.eureka().register(lasting("live", 4)).await;
    renewer.eureka().ok("PUT apps/ORDERS/live").await;
    renewer.eureka().register(lasting("silent", 4)).await;
    eventually("only the silent one is removed", async || {
        renewer.eureka().ok("PUT apps/ORDERS/live?status=UP").await;
        renewer.resolve("orders").await == ["live"]
    })
    .await;
    assert_eq!(registrar.eureka().ask("PUT apps/ORDERS/never").await.text(404), "");
    assert_eq!(renewer.eureka().ask("PUT apps/ORDERS/silent").await.text(404), "");
}

#[tokio::test]
async fn an_instance_stays_while_it_renews() {
    let weft = Weft::up("").await;
    renewals_keep_an_instance(&weft, &weft).await;
}

#[tokio::test]
async fn a_lease_time_is_brought_within_the_registrys_bounds() {
    let weft = Weft::up("").await;
    for (asked, given) in [(0, 90), (-1, 90), (45, 45), (i64::MAX, 3600), (1, 2)] {
        weft.eureka().register(lasting("1", asked)).await;
        assert_eq!(weft.eureka().instance("1").await["leaseInfo"]["durationInSecs"], given);
    }
}

#[tokio::test]
async fn the_clients_clock_orders_its_registrations() {
    let weft = Weft::up("").await;
    let eureka = weft.eureka();
    eureka.register(posted("1", json!({"status": "UP", "lastDirtyTimestamp": "20"}))).await;
    eureka.register(posted("1", json!({"status": "STARTING", "lastDirtyTimestamp": 10}))).await;
    assert_eq!(eureka.instance("1").await["status"], "UP");
    eureka.ok("PUT apps/ORDERS/1?lastDirtyTimestamp=10").await;
    eureka.ok("PUT apps/ORDERS/1?lastDirtyTimestamp=20").await;
    assert_eq!(eureka.ask("PUT apps/ORDERS/1?lastDirtyTimestamp=21").await.text(404), "");
}

#[tokio::test]
async fn a_registration_with_a_lease_id_is_not_renewed_edited_or_removed() {
    let weft = Weft::up("").await;
    let lease = weft.register(unchecked("orders", "1")).await;
    assert_eq!(weft.eureka().ask("PUT apps/ORDERS/1").await.text(404), "");
    for line in ["DELETE apps/ORDERS/1", "PUT apps/ORDERS/1/metadata?a=b"] {
        assert_has(weft.eureka().ask(line).await.text(404), &["no Eureka client"]);
    }
    assert_eq!(weft.instances("orders").await, std::slice::from_ref(&lease.instance));

    weft.eureka().register(posted("1", json!({}))).await;
    assert_eq!(error_kind(weft.discovery().renew(lease.renewal()).await), ErrorKind::LeaseReplaced);
}
