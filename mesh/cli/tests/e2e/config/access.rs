//! Which config a token reads.

use super::support::*;

const FILES: Files<'_> = &[
    ("orders.yml", "a: 1"),
    ("orders-db.yml", "password: hunter2"),
    ("orders-db-prod.yml", "password: hunter2-prod"),
    ("orders.conf", "${password:none}"),
];

async fn start(files: Files<'_>, more: &str) -> (Folder, Weft, Caller) {
    let folder = Folder::with(files);
    let weft = Weft::guarded_with(&(folder.settings() + more)).await;
    let orders = weft.caller("orders", "service").await;
    (folder, weft, orders)
}

/// Whether `orders` gets the password of `orders-db`. Every way of asking must agree.
async fn reads_the_password(orders: &Caller) -> bool {
    let mut replies = orders.every_format("orders", "db").await;
    assert!(replies.iter().all(|(status, _)| *status == 200), "{replies:?}");
    for path in ["db-prod", "DB", "db/main/orders.yml", "db/main/orders.conf", "default/main/orders-db.yml"] {
        replies.push(orders.http(&format!("orders/{path}")).await);
    }
    replies.push(orders.send("GET", "orders/x/orders-db.yml?useDefaultLabel", &[AS_BYTES], "").await);
    let mut texts = Vec::from_iter(replies.into_iter().map(|(_, body)| body));
    texts.push(orders.get("orders/db").await);
    texts.push(orders.try_watch(watch_request("orders/db")).await.unwrap().next().await);
    texts.push(orders.file("orders", "Orders-DB.yml").await.unwrap_or_default());
    let count = texts.iter().filter(|text| text.contains("hunter2")).count();
    assert!(count == 0 || count == texts.len(), "{texts:#?}");
    count > 0
}

#[tokio::test]
async fn a_token_makes_an_application_known_at_once_and_for_good() {
    let (_folder, mut weft, orders) = start(FILES, "").await;
    // This also fills the cache.
    assert!(reads_the_password(&orders).await);

    let database = weft.caller("orders-db", "service").await;
    assert!(!reads_the_password(&orders).await);
    assert_eq!(orders.get("orders/db").await, "a=1");
    assert_eq!(database.get("orders-db/prod").await, "password=hunter2-prod");
    assert_eq!(weft.config().get("orders/db").await, "a=1 password=hunter2");
    assert!(!reads_the_password(&orders).await, "an admin's reply was cached for all");

    weft.run(&["tokens", "revoke", "orders-db"]).await.success();
    weft.restart().await;
    assert!(!reads_the_password(&orders).await);
}

#[tokio::test]
async fn an_open_watch_loses_the_files_of_an_application_that_gets_a_token() {
    let (_folder, weft, orders) = start(FILES, "").await;
    let mut watch = orders.watch("orders/db", "a=1 password=hunter2").await;
    weft.caller("orders-db", "service").await;
    assert_eq!(watch.next().await, "a=1");
}

#[tokio::test]
async fn a_registration_makes_an_application_known_for_good() {
    let (_folder, mut weft, orders) = start(FILES, "").await;
    let lease = weft.register(unchecked("orders-db", "1")).await;
    orders.gets("orders/db", "a=1").await;
    weft.deregister(&lease).await;
    weft.restart().await;
    assert!(!reads_the_password(&orders).await);
}

#[tokio::test]
async fn a_listed_application_is_known_in_every_source_and_cannot_be_imported() {
    let repository = Repository::with(FILES);
    let weft = Weft::guarded_with(&format!("{}  applications: [Orders-DB]", repository.unpolled())).await;
    let orders = weft.caller("orders", "service").await;
    weft.config().publish("orders-db.properties", "published=hunter2").await;
    weft.config().publish("orders-x.yml", "spring.config.import: orders-db.properties").await;
    orders.gets("orders/x", "a=1 spring.config.import=orders-db.properties").await;
    assert!(!reads_the_password(&orders).await);
}

#[tokio::test]
async fn a_listed_profile_stays_one_though_a_service_has_its_name() {
    let files = [("orders-canary.yml", "a: canary"), ("orders-blue.yml", "a: blue")];
    let (_folder, weft, orders) = start(&files, "  profiles: [canary]").await;
    weft.caller("orders-canary", "service").await;
    weft.caller("orders-blue", "service").await;
    assert_eq!(orders.get("orders/canary,blue").await, "a=canary");
}

#[tokio::test]
async fn a_service_asks_only_for_its_own_and_shared_applications() {
    let files = [("application.yml", "s: 1"), ("datasource.yml", "d: 1"), ("billing.yml", "b: hunter2")];
    let (_folder, _weft, orders) = start(&files, "  shared: [datasource]").await;
    assert_eq!(orders.get("datasource,Orders").await, "d=1 s=1");
    assert_eq!(orders.get("application").await, "s=1");
    for application in ["billing", "orders,billing", "orders(_)billing", "orders-db"] {
        refusal(orders.try_get(application).await, ErrorKind::Forbidden);
        refusal(orders.try_watch(watch_request(application)).await.map(drop), ErrorKind::Forbidden);
        refusal(orders.file(application, "billing.yml").await, ErrorKind::Forbidden);
        for (status, body) in orders.every_format(application, "default").await {
            assert_eq!(status, 403, "{application}: {body}");
        }
    }
}

#[tokio::test]
async fn a_search_path_is_no_way_into_anothers_folder() {
    let files = [
        ("apps/orders/application.yml", "a: 1"),
        ("apps/prod/application.yml", "p: 1"),
        ("apps/billing/application.yml", "password: hunter2"),
        ("apps/billing/orders.yml", "password: hunter2"),
        ("apps/billing/tls.pem", "hunter2"),
    ];
    let paths = "  search_paths: ['apps/{application}', 'apps/{profile}', 'apps/{label}']";
    let (_folder, weft, orders) = start(&files, paths).await;
    let billing = weft.caller("billing", "service").await;
    assert_eq!(billing.file("billing", "tls.pem").await.unwrap(), "hunter2");
    assert_eq!(orders.get("orders/prod").await, "a=1 p=1");
    for query in ["orders/billing", "orders//billing"] {
        assert_eq!(orders.get(query).await, "a=1");
        refusal(orders.file(query, "tls.pem").await, ErrorKind::NotFound);
    }
}

#[tokio::test]
async fn a_token_is_a_basic_password_only_under_config() {
    let (_folder, weft, orders) = start(FILES, "").await;
    assert_eq!(orders.http("orders-default.yml").await, (200, "a: 1\n".into()));
    for token in [None, Some("not-a-token".into())] {
        let stranger = Caller { token, ..weft.config() };
        assert_eq!(stranger.http("orders-default.yml").await.0, 401);
        assert_eq!(stranger.post("monitor", "").await.0, 401);
    }
    let password = basic("any", ADMIN_TOKEN);
    let header = [("authorization", &*password)];
    assert_eq!(http_get(weft.admin, "/metrics", &header).await.status(), 401);
    for port in [weft.admin, weft.gateway] {
        assert_eq!(http_get(port, "/config/orders/default", &header).await.status(), 404);
    }
    let (caller, path) = (RawCaller::connect(weft.mesh).await, "/weft.config.v1.ConfigService/GetConfig");
    refusal(caller.call(path, &header, &request("orders")).await.result::<()>(), ErrorKind::Unauthenticated);
}

#[tokio::test]
async fn a_readers_token_only_calls_the_webhook() {
    let (_folder, weft, _) = start(FILES, "").await;
    let reader = weft.caller("hook", "reader").await;
    assert_eq!(reader.post("monitor", "").await, (200, "[]".into()));
    let mut replies = reader.every_format("application", "default").await;
    replies
        .extend([reader.http("orders/default/main/orders.yml").await, reader.http("encrypt/status").await]);
    replies.extend([reader.post("encrypt", "x").await, reader.post("decrypt", "x").await]);
    assert_eq!(Vec::from_iter(replies.iter().map(|(status, _)| *status)), [403; 10]);
}

#[tokio::test]
async fn a_gateways_token_reads_only_the_gateways_config_and_encrypts_nothing() {
    let (_folder, weft, _) = start(&[("weft-gateway.yml", "g: 1"), ("orders.yml", "a: 1")], "").await;
    let gateway = weft.caller("edge", "gateway").await;
    assert_eq!(gateway.get("weft-gateway").await, "g=1");
    refusal(gateway.try_get("orders").await, ErrorKind::Forbidden);
    refusal(gateway.file("weft-gateway", "orders.yml").await, ErrorKind::NotFound);
    assert_eq!(gateway.http("orders/default").await.0, 403);
    refusal(gateway.try_encrypt("weft-gateway", "x").await, ErrorKind::Forbidden);
    assert_eq!(gateway.post("encrypt/weft-gateway/default", "x").await.0, 403);
    assert_eq!(weft.caller("weft", "service").await.get("weft/gateway").await, "");
}
