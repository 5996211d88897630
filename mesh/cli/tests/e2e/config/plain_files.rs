//! Files that are served as files.

use super::support::*;

#[tokio::test]
async fn a_plain_file_has_profile_variants_and_its_placeholders_filled() {
    let files = [("orders.yml", "port: 80"), ("nginx.conf", "listen ${port}"), ("nginx-prod.conf", "prod")];
    let folder = Folder::with(&files);
    let weft = Weft::up(&folder.settings()).await;
    let (config, path) = (weft.config(), "orders/default/main/nginx.conf");
    assert_eq!(config.file("orders/eu,prod", "nginx.conf").await.unwrap(), "prod");
    assert_eq!(config.http(path).await, (200, "listen 80".into()));
    assert_eq!(config.send("GET", path, &[AS_BYTES], "").await, (200, "listen ${port}".into()));
    assert_eq!(config.http(&format!("{path}?resolvePlaceholders=false")).await.1, "listen ${port}");

    folder.write("nginx.conf", "changed");
    eventually("the cached file is replaced", async || config.http(path).await.1 == "changed").await;
}

#[tokio::test]
async fn a_service_gets_its_own_shared_and_unnamed_files_and_no_others() {
    let open = [
        "nginx.conf",
        "nginx-prod.conf",
        "nginx-orders.conf",
        "rebilling.txt",
        "orders_key.pem",
        "orders/for-billing.pem",
        "orders.pem",
        "orders-prod.env",
        "orders/deep/tls.key",
        "application.yml",
        "application/ca.pem",
        "datasource/ca.pem",
    ];
    // Of these applications only `orders-db` and `billing` are known.
    let closed = [
        "orders-db.pem",
        "orders-db-prod.env",
        "orders-db/tls.key",
        "orders/billing.pem",
        "billing.env",
        "billing_key.pem",
        "#billing.yml#",
        "billing copy.txt",
        "keystore-billing.p12",
        "keystore.billing",
        "nginx-billing.conf",
        "nginx-orders-db.conf",
        "old_stock.txt",
        "application/tls-billing.pem",
        "billing/orders.pem",
        "stock.yml",
        "stock.yml.bak",
        "stock-prod.env",
        "stock/tls.key",
        "unnamed/tls.key",
        "orders.eu.yml",
        "shop.eu.yml",
        "shop.eu.pem",
    ];
    let folder = Folder::with(&Vec::from_iter(open.iter().chain(&closed).map(|path| (*path, "a: 1"))));
    let lists = "  shared: [datasource]\n  applications: [orders-db, billing]";
    let weft = Weft::guarded_with(&(folder.settings() + lists)).await;
    let orders = weft.caller("orders", "service").await;

    let mut served = Vec::new();
    for path in open.into_iter().chain(closed) {
        assert_eq!(weft.config().file("orders", path).await.unwrap(), "a: 1");
        let (status, _) = orders
            .http(&format!("orders/default/main/{}", path.replace('#', "%23").replace(' ', "%20")))
            .await;
        match orders.file("orders", path).await {
            Ok(_) => served.push((path, status)),
            missing => assert_eq!((error_kind(missing), status), (ErrorKind::NotFound, 404), "{path}"),
        }
    }
    assert_eq!(served, open.map(|path| (path, 200)));
    folder.write("nginx.conf", "common");
    eventually("the variant is passed over", async || {
        orders.file("orders/billing", "nginx.conf").await.unwrap() == "common"
    })
    .await;
    // A profile leads to no variant that is another's.
    refusal(orders.file("orders/db-prod", "orders.env").await, ErrorKind::NotFound);
    assert_eq!(orders.file("orders/prod", "orders.env").await.unwrap(), "a: 1");
}
