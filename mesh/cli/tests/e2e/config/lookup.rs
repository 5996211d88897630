//! What a read gives.

use super::support::*;

#[tokio::test]
async fn each_value_comes_from_the_strongest_file_and_names_its_line() {
    let folder = Folder::with(&[
        ("application.yml", "a: shared\nb: shared\nc: shared\nd: shared\ne: shared\nf: shared"),
        ("orders.json", "{\"b\": 2,\n\"c\": 2, \"d\": 2, \"e\": 2, \"f\": 2}"),
        ("application-eu.yml", "# a comment\nc: on\nd: 3\ne: 3\nf: 3"),
        ("orders-eu.yml", "f: 4\ne: 4\nd: 4"),
        ("application-prod.properties", "f=5\ne=5"),
        ("orders-prod.yml", "f: never\n---\nspring.config.activate.on-profile: eu\nf: 6"),
    ]);
    let weft = Weft::up(&folder.settings()).await;
    let table = weft.cli("get orders --profile eu,prod --origins").await.success();
    let expected = [
        "a shared directory:application.yml:1",
        "b 2 directory:orders.json:1",
        "c true directory:application-eu.yml:2",
        "d 4 directory:orders-eu.yml:3",
        "e 5 directory:application-prod.properties:2",
        "f 6 directory:orders-prod.yml:4",
        "spring.config.activate.on-profile eu directory:orders-prod.yml:3",
    ];
    assert_eq!(columns(&table, &[0, 1, 2]), expected);
    assert_eq!(weft.config().try_get("orders/eu").await.unwrap().origins.len(), 0);
    assert_eq!(weft.cli("get orders f --profile prod,eu").await.success(), "4\n");
    assert_has(&weft.cli("get orders z").await.failure(), &["the config has no key z"]);
}

#[tokio::test]
async fn published_beats_git_and_git_beats_the_directory_whatever_the_profile() {
    let folder = Folder::with(&[("orders-prod.yml", "a: directory\nb: directory\nc: directory")]);
    let repository = Repository::with(&[("orders.yml", "b: git\nc: git")]);
    let weft = Weft::up(&format!("{}  directory: {:?}", repository.unpolled(), folder.path(""))).await;
    weft.config().publish("application.yml", "c: published").await;

    let request = api::GetConfigRequest { with_origins: true, ..request("orders/prod") };
    let reply = weft.config().ask(request).await.unwrap();
    assert_eq!(outline(&reply.properties), "a=directory b=git c=published");
    assert!(reply.origins.values().map(|origin| &origin.source).eq(reply.properties.values()));
    assert_eq!(reply.commit, repository.head());
    assert_eq!(columns(&weft.cli("status").await.success(), &[0]), ["published", "git", "directory"]);
}

#[tokio::test]
async fn placeholders_are_filled_from_the_config_and_never_from_the_servers_environment() {
    let weft = Setup::new("").env("OF_THE_SERVER", "leaked").start().await;
    let config = weft.config();
    config.publish("application.yml", "host: db").await;
    let text = "a: ${host}:${port:5432}\nb: ${OF_THE_SERVER}\nc: ${OF_THE_SERVER:none}\nd: \\${host}";
    config.publish("orders.yml", text).await;
    config.publish("orders.conf", "${host} ${OF_THE_SERVER}").await;

    assert_eq!(config.get("orders").await, "a=db:5432 b=${OF_THE_SERVER} c=none d=${host} host=db");
    assert_eq!(config.file("orders", "orders.conf").await.unwrap(), "db ${OF_THE_SERVER}");
    for (status, body) in config.every_format("orders", "default").await {
        assert_eq!((status, body.contains("leaked")), (200, false), "{body}");
    }
    let kept = config.ask(api::GetConfigRequest { keep_placeholders: true, ..request("orders") }).await;
    assert_eq!(kept.unwrap().properties["a"], "${host}:${port:5432}");
}

#[tokio::test]
async fn a_cycle_fails_the_reads_of_its_application_alone() {
    let folder = Folder::with(&[("orders.yml", "a: ${b}\nb: ${a}"), ("billing.yml", "a: 1")]);
    let weft = Weft::up(&folder.settings()).await;
    let config = weft.config();
    assert_has(&refusal(config.try_get("orders").await, ErrorKind::ConfigBroken), &["a -> b -> a"]);
    refusal(config.try_watch(watch_request("orders")).await.map(drop), ErrorKind::ConfigBroken);
    assert_eq!(config.http("orders-default.yml").await.0, 500);
    assert_eq!(config.get("billing").await, "a=1");
}

#[tokio::test]
async fn letter_case_counts_in_keys_but_not_in_names() {
    let folder = Folder::with(&[
        ("Orders.YML", "Key: 1\nkey: 2"),
        ("orders-Prod.yml", "p: 3"),
        ("twin.yml", "a: 1"),
        ("Twin.yml", "a: 2"),
    ]);
    let weft = Weft::up(&folder.settings()).await;
    let config = weft.config();
    assert_eq!(config.get("ORDERS/pROD").await, "Key=1 key=2 p=3");
    assert_eq!(config.publish("ORDERS.yml", "p: 4").await, 1);
    assert_eq!(config.publish("orders.YML", "p: 5").await, 2);
    assert_eq!(config.get("orders/prod").await, "Key=1 key=2 p=5");
    assert_has(&refusal(config.try_get("twin").await, ErrorKind::ConfigBroken), &["only in letter case"]);
}

#[tokio::test]
async fn files_as_people_save_them_read_as_clean_ones_in_every_source() {
    let files = [
        ("clean.yml", "a: café\nb: 订单\n"),
        ("windows.yml", "\u{feff}a: café\r\nb: 订单"),
        ("windows-empty.yml", ""),
        ("notepad.properties", "\u{feff}a=café\r\nb=订单"),
    ];
    let (folder, repository) = (Folder::with(&files), Repository::with(&files));
    for settings in [folder.settings(), repository.unpolled(), String::new()] {
        let weft = Weft::up(&settings).await;
        for (name, _) in files.iter().filter(|_| settings.is_empty()) {
            weft.cli(&format!("publish {}", folder.name(name))).await.success();
        }
        let clean = weft.config().try_get("clean").await.unwrap();
        assert_eq!(outline(&clean.properties), "a=café b=订单");
        for query in ["windows/empty", "notepad"] {
            assert_eq!(weft.config().try_get(query).await.unwrap(), clean, "{query} under {settings}");
        }
    }
}
