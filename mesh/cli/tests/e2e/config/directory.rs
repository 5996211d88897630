//! A directory as the source.

use std::{fs, io::Write};

use super::support::*;

#[tokio::test]
async fn a_write_in_place_a_new_file_and_a_removal_are_pushed() {
    let folder = Folder::with(&[("orders.yml", "a: 1\n")]);
    let weft = Weft::up(&format!("{}  search_paths: ['apps/*']", folder.settings())).await;
    let mut watch = weft.config().watch("orders", "a=1").await;

    // Sooner than the poll that stands in for the kernel's events.
    let start = Instant::now();
    fs::write(folder.path("orders.yml"), "a: 2\n").unwrap();
    assert_eq!(watch.next().await, "a=2");
    assert!(start.elapsed() < secs(2));
    folder.write("apps/new/orders.yml", "b: 3");
    assert_eq!(watch.next().await, "a=2 b=3");
    fs::remove_dir_all(folder.path("apps")).unwrap();
    assert_eq!(watch.next().await, "a=2");
    fs::write(folder.path("orders.yml"), "").unwrap();
    assert_eq!(watch.next().await, "");
}

#[tokio::test]
async fn an_editor_that_moves_the_file_away_first_pushes_only_the_new_version() {
    let folder = Folder::with(&[("orders.yml", "a: 1")]);
    let weft = Weft::up(&folder.settings()).await;
    let mut watch = weft.config().watch("orders", "a=1").await;

    fs::rename(folder.path("orders.yml"), folder.path("orders.yml~")).unwrap();
    sleep(ms(50)).await;
    fs::write(folder.path("orders.yml"), "a: 2").unwrap();
    assert_eq!(watch.next().await, "a=2");
    folder.write("orders.yml", "a: 3");
    assert_eq!(watch.next().await, "a=3");
}

#[tokio::test]
async fn no_empty_config_is_pushed_while_a_file_is_rewritten_again_and_again() {
    let folder = Folder::with(&[("orders.yml", "a: 1")]);
    let weft = Weft::up(&folder.settings()).await;
    let mut watch = weft.config().watch("orders", "a=1").await;

    // As `generate > orders.yml` in a loop: the file is empty nearly all the time.
    for _ in 0..20 {
        let mut file = fs::File::create(folder.path("orders.yml")).unwrap();
        sleep(ms(30)).await;
        file.write_all(b"a: 1").unwrap();
    }
    folder.write("orders.yml", "a: 2");
    assert_eq!(watch.next().await, "a=2");
}

#[tokio::test]
async fn a_kubernetes_volume_is_swapped_in_one_push() {
    let folder = Folder::with(&[("..1/orders.yml", "a: 1"), ("..1/application.yml", "b: 1")]);
    folder.link("..data", "..1");
    folder.link("orders.yml", "..data/orders.yml");
    folder.link("application.yml", "..data/application.yml");
    let weft = Weft::up(&folder.settings()).await;
    let mut watch = weft.config().watch("orders", "a=1 b=1").await;

    for version in 2..5 {
        folder.write(&format!("..{version}/orders.yml"), &format!("a: {version}"));
        folder.write(&format!("..{version}/application.yml"), &format!("b: {version}"));
        folder.link("..data", &format!("..{version}"));
        fs::remove_dir_all(folder.path(&format!("..{}", version - 1))).unwrap();
        assert_eq!(watch.next().await, format!("a={version} b={version}"));
    }
}

#[tokio::test]
async fn a_directory_that_goes_away_is_reported_and_its_last_state_is_served() {
    let folder = Folder::with(&[("live/orders.yml", "a: 1")]);
    let settings = format!("config: {{directory: {:?}}}", folder.path("live"));
    let weft = Weft::up(&settings).await;
    assert_eq!(weft.metric(r#"weft_config_source_up{source="directory"}"#).await, 1.0);

    fs::rename(folder.path("live"), folder.path("gone")).unwrap();
    assert_has(&weft.config().source_problem().await, &["No such file"]);
    assert_has(&weft.metrics().await, &["weft_config_source_up{source=\"directory\"} 0\n"]);
    assert_eq!(weft.config().get("orders").await, "a=1");
    assert_has(&Setup::new(&settings).refusal().await, &["config.directory: cannot read"]);
}

#[tokio::test]
async fn wefts_own_data_keys_and_settings_are_not_served() {
    let weft = Weft::up("config: {directory: ., search_paths: ['**']}").await;
    let (config, root) = (weft.config(), weft.data().parent().unwrap().to_owned());
    for (link, target) in
        [("data", "weft-data"), ("ring.txt", "weft-data/keys.json"), ("own.txt", "weft.yaml")]
    {
        std::os::unix::fs::symlink(target, root.join(link)).unwrap();
    }
    fs::write(root.join("orders.yml"), "a: 1\nspring.config.import: weft.yaml").unwrap();
    config.gets("orders", "a=1 spring.config.import=weft.yaml").await;

    assert!(weft.data().join("keys.json").exists());
    for path in ["weft.yaml", "keys.json", "weft-data/keys.json", "data/keys.json", "ring.txt", "own.txt"] {
        refusal(config.file("orders", path).await, ErrorKind::NotFound);
    }
    assert_eq!(config.get("weft,keys").await, "");
    assert_eq!(config.status().await.sources[1].file_count, 1);
}

#[tokio::test]
async fn keys_that_are_mounted_beside_the_config_are_neither_served_nor_broken_files() {
    let folder = Folder::with(&[("orders.yml", "a: 1"), ("deploy_key", "private")]);
    let add = ["keys", "add", "--file", &folder.name("..data/keys.json")];
    Process::spawn(&mut weft_command(&add)).exit().await.success();
    folder.link("keys.json", "..data/keys.json");
    let repository = Repository::with(&[]);
    let [root, ssh_key, keys] = ["", "deploy_key", "keys.json"].map(|path| folder.path(path));
    let more = format!("    ssh_key: {ssh_key:?}\n  directory: {root:?}\nkeys: {keys:?}");
    let weft = Weft::up(&(repository.unpolled() + &more)).await;

    assert_eq!(weft.config().get("orders").await, "a=1");
    for path in ["deploy_key", "keys.json"] {
        refusal(weft.config().file("orders", path).await, ErrorKind::NotFound);
    }
    assert_eq!(weft.config().status().await.broken_files, []);
}
