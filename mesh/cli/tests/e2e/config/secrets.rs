//! `{cipher}` values.

use super::support::*;

/// From Spring Cloud Config's manual: `mysecret` under the key `foo`.
pub const SPRINGS: &str = "{cipher}682bc583f4641835fa2db009355293665d2647dade3375c0ee201de2a49f7bda";

/// A file with this value under `password`.
pub fn holding(value: &str) -> String {
    format!("password: '{value}'\n")
}

#[tokio::test]
async fn a_value_is_decrypted_for_its_application_and_a_shared_one_for_all() {
    let folder = Folder::with(&[]);
    let weft = Weft::guarded_with(&folder.settings()).await;
    let (admin, orders) = (weft.config(), weft.caller("orders", "service").await);
    let own = orders.encrypt("Orders", "pä${ss}").await;
    let shared = weft.cli("encrypt application everybody").await.success();
    admin.publish("application.properties", &format!("shared={shared}")).await;
    admin.publish("orders.yml", &format!("{}url: db/${{password}}", holding(&own))).await;

    let reply = orders.ask(api::GetConfigRequest { with_origins: true, ..request("orders") }).await.unwrap();
    assert_eq!(outline(&reply.properties), "password=pä${ss} shared=everybody url=db/pä${ss}");
    assert!(reply.origins.values().all(|origin| origin.secret));
    for (status, body) in orders.every_format("orders", "default").await {
        assert_eq!(
            (status, body.contains("everybody"), body.contains("cipher")),
            (200, true, false),
            "{body}"
        );
    }
    assert_eq!(admin.get("billing").await, "shared=everybody");

    folder.write("billing.yml", &holding(&own));
    eventually("the file is read", async || admin.try_get("billing").await.is_err()).await;
    let message = refusal(admin.try_get("billing").await, ErrorKind::CannotDecrypt);
    assert_has(&message, &["password", "encrypted for the application orders"]);
    admin.publish("billing.yml", &holding(&own.replace(":orders:", ":billing:"))).await;
    refusal(admin.try_get("billing").await, ErrorKind::CannotDecrypt);
}

#[tokio::test]
async fn a_service_encrypts_only_for_itself_and_only_an_admin_decrypts() {
    let weft = Weft::guarded().await;
    let (admin, orders) = (weft.config(), weft.caller("orders", "service").await);
    for other in ["billing", "application"] {
        refusal(orders.try_encrypt(other, "x").await, ErrorKind::Forbidden);
        assert_eq!(orders.post(&format!("encrypt/{other}/default"), "x").await.0, 403);
    }
    assert_eq!(orders.post("encrypt", "x").await.0, 403);
    refusal(orders.try_encrypt("orders", &"x".repeat((256 << 10) + 1)).await, ErrorKind::BadRequest);

    let (status, ciphertext) = orders.post("encrypt/orders/default", "a+b=").await;
    assert_eq!(status, 200);
    let request = api::DecryptRequest { ciphertext: ciphertext.clone() };
    refusal(orders.grpc().decrypt(request.clone()).await, ErrorKind::Forbidden);
    for caller in [orders, weft.caller("edge", "gateway").await] {
        for path in ["decrypt", "decrypt/orders/default"] {
            assert_eq!(caller.post(path, &ciphertext).await.0, 403);
        }
    }
    let reply = admin.grpc().decrypt(request).await.unwrap().into_inner();
    assert_eq!([reply.plaintext, reply.application], ["a+b=", "orders"]);
    assert_eq!(admin.post("decrypt", &ciphertext).await, (200, "a+b=".into()));
    assert_eq!(weft.cli(&format!("decrypt {{cipher}}{ciphertext}")).await.success(), "a+b=\n");
}

#[tokio::test]
async fn springs_values_are_read_with_its_key() {
    let folder = Folder::with(&[("orders.yml", &holding(SPRINGS))]);
    let settings = format!("{}  spring_key: ${{ENCRYPT_KEY:}}", folder.settings());
    let weft = Setup::new(&settings).env("ENCRYPT_KEY", "foo").start().await;
    assert_eq!(weft.config().get("orders").await, "password=mysecret");
    let weft = Setup::new(&settings).env("ENCRYPT_KEY", "bar").start().await;
    assert_has(&refusal(weft.config().try_get("orders").await, ErrorKind::CannotDecrypt), &["another key"]);
}

#[tokio::test]
async fn a_value_that_cannot_be_decrypted_is_an_error_that_names_its_key_in_every_format() {
    let weft = Weft::up("").await;
    let config = weft.config();
    config.publish("orders.conf", "${password}").await;
    let good = config.encrypt("orders", "hunter2").await;
    let of_unknown_key = format!("{{cipher}}weft1:00000000:orders:{}", good.rsplit(':').next().unwrap());
    for value in [&good[..good.len() - 4], &of_unknown_key, SPRINGS, "{cipher}typed-in-the-clear"] {
        config.publish("orders.yml", &format!("other: visible\n{}", holding(value))).await;
        let mut messages = vec![
            refusal(config.try_get("orders").await, ErrorKind::CannotDecrypt),
            refusal(config.try_watch(watch_request("orders")).await.map(drop), ErrorKind::CannotDecrypt),
            refusal(config.file("orders", "orders.conf").await, ErrorKind::CannotDecrypt),
        ];
        for (status, body) in config.every_format("orders", "default").await {
            assert_eq!((status, body.contains("C0202")), (500, true), "{body}");
            messages.push(body);
        }
        for message in messages {
            assert_has(&message, &["cannot decrypt password"]);
            assert_lacks(&message, &["visible", &value[value.len() - 12..]]);
        }
    }
}

#[tokio::test]
async fn values_stay_encrypted_for_a_caller_that_asks_and_for_all_if_the_server_is_told() {
    let mut weft = Weft::up("").await;
    let config = weft.config();
    let value = config.encrypt("orders", "hunter2").await;
    config.publish("orders.yml", &format!("{}url: db/${{password}}", holding(&value))).await;
    let sealed = format!("password={value} url=db/${{password}}");

    assert_eq!(weft.cli("get orders url --decrypt").await.success(), "db/hunter2\n");
    assert_eq!(weft.cli("get orders password").await.success().trim(), value);
    let kept = api::WatchRequest { keep_encrypted: true, ..watch_request("orders") };
    assert_eq!(config.try_watch(kept).await.unwrap().next().await, sealed);

    weft.rewrite("config: {decrypt: false}");
    weft.restart().await;
    assert_eq!(config.get("orders").await, sealed);
    for (status, body) in config.every_format("orders", "default").await {
        assert_eq!(
            (status, body.contains("hunter2"), body.contains("{cipher}")),
            (200, false, true),
            "{body}"
        );
    }
}

#[tokio::test]
async fn no_secret_reaches_the_log_the_metrics_or_the_database() {
    let weft = Setup::new("config: {spring_key: springs-own-key}").env("WEFT_LOG", "debug").start().await;
    let config = weft.config();
    let value = config.post("encrypt/orders/default", "hunter2").await.1;
    config.publish("orders.yml", &holding(&format!("{{cipher}}{value}"))).await;
    let _watch = config.watch("orders", "password=hunter2").await;
    config.every_format("orders", "default").await;
    assert_eq!(config.post("decrypt", &value).await.1, "hunter2");
    assert_eq!(config.post("decrypt", "hunter2").await.0, 400);
    let refused = config.try_publish("orders.yml", "password: hunter2: x", None).await;
    assert_lacks(&refusal(refused, ErrorKind::BadRequest), &["hunter2"]);

    weft.process.logs("decrypted a value").await;
    let keys: serde_json::Value =
        serde_json::from_slice(&std::fs::read(weft.data().join("keys.json")).unwrap()).unwrap();
    let shown = [weft.process.log(), weft.process.stdout(), weft.metrics().await].concat();
    assert_lacks(&shown, &["hunter2", "springs-own-key", keys["keys"][0]["material"].as_str().unwrap()]);
    for file in std::fs::read_dir(weft.data()).unwrap().map(|entry| entry.unwrap().path()) {
        assert!(!String::from_utf8_lossy(&std::fs::read(&file).unwrap()).contains("hunter2"), "{file:?}");
    }
}

#[tokio::test]
async fn a_value_is_published_only_where_its_application_reads_it() {
    let mut weft = Weft::up("config: {applications: [orders-db]}").await;
    let config = weft.config();
    let text = holding(&config.encrypt("orders", "hunter2").await);
    for name in ["billing.yml", "application.yml", "orders-db.yml", "orders.eu.yml"] {
        let message = refusal(config.try_publish(name, &text, None).await, ErrorKind::BadRequest);
        assert_has(&message, &[&format!("{name}:1: "), "encrypted for the application orders"]);
    }
    config.publish("orders-prod.yml", &text).await;
    config.publish("orders.yml", "spring.config.import: db.yml").await;
    config.publish("db.yml", &text).await;

    weft.rewrite("config: {decrypt: false}");
    weft.restart().await;
    config.publish("billing.yml", &text).await;
}

#[tokio::test]
async fn a_byte_order_mark_is_no_part_of_a_secret() {
    let (weft, folder) = (Weft::up("").await, Folder::with(&[("password.txt", "\u{feff}hunter2\r\n")]));
    let input = std::fs::File::open(folder.path("password.txt")).unwrap();
    let output = weft.command(&["config", "encrypt", "orders"]).stdin(input).output().unwrap();
    let value = String::from_utf8(output.stdout).unwrap();
    assert_eq!(weft.config().post("decrypt", value.trim()).await, (200, "hunter2".into()));
}
