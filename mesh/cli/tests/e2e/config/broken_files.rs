//! A file that stops parsing, in git and in a directory.

use super::support::*;

const FILES: Files<'_> = &[("orders.yml", "a: 1"), ("billing.yml", "b: 1")];

async fn the_last_good_version_is_served(source: &str, settings: &str, write: impl Fn(&str, &str)) {
    let mut weft = Weft::up(settings).await;
    let (config, place) = (weft.config(), format!("{source}:orders.yml:2"));
    let mut watch = config.watch("orders", "a=1").await;
    write("orders.yml", "a: 2");
    assert_eq!(watch.next().await, "a=2");

    write("orders.yml", BROKEN);
    config.sees_broken(&[&format!("{place} kept")]).await;
    weft.process.logs("orders.yml:2: ").await;
    let status = weft.cli("status").await;
    assert_has(&status.stdout, &[&place, "its last good version"]);
    status.failure();
    assert_eq!(weft.metric(&format!("weft_config_broken_files{{source=\"{source}\"}}")).await, 1.0);
    write("orders.yml", &format!("\n{BROKEN}"));
    write("billing.yml", "b: 2");
    config.gets("billing", "b=2").await;
    assert_eq!(config.get("orders").await, "a=2");

    weft.restart().await;
    config.sees_broken(&[&format!("{source}:orders.yml:3 kept")]).await;
    assert_eq!(config.file("orders", "orders.yml").await.unwrap(), "a: 2");
    let mut watch = config.watch("orders", "a=2").await;
    write("orders.yml", "a: 3");
    assert_eq!(watch.next().await, "a=3");
    config.sees_broken(&[]).await;
}

async fn a_new_broken_file(source: &str, settings: &str, write: impl Fn(&str, &str)) {
    let mut weft = Weft::up(settings).await;
    let config = weft.config();
    write("orders-prod.yml", BROKEN);
    write("stock.yml", BROKEN);
    for restarts in [true, false] {
        let broken = [format!("{source}:orders-prod.yml:2 kept"), format!("{source}:stock.yml:2 lost")];
        config.sees_broken(&[&broken[0], &broken[1]]).await;
        assert_eq!(config.get("orders/prod").await, "a=1");
        assert_has(
            &refusal(config.try_get("orders-prod").await, ErrorKind::ConfigBroken),
            &["orders-prod.yml:2: "],
        );
        assert_has(&refusal(config.try_get("stock").await, ErrorKind::ConfigBroken), &["stock.yml:2: "]);
        if restarts {
            weft.restart().await;
        }
    }
    write("stock.yml", "c: 1");
    config.gets("stock", "c=1").await;
}

#[tokio::test]
async fn a_directorys_last_good_version_is_served_also_after_kill_9() {
    let folder = Folder::with(FILES);
    the_last_good_version_is_served("directory", &folder.settings(), |path, text| folder.write(path, text))
        .await;
}

#[tokio::test]
async fn gits_last_good_version_is_served_also_after_kill_9() {
    let repository = Repository::with(FILES);
    let commit = |path: &str, text: &str| drop(repository.commit("change", &[(path, text)]));
    the_last_good_version_is_served("git", &repository.settings(), commit).await;
}

#[tokio::test]
async fn a_new_broken_file_in_a_directory_is_left_out_or_fails_its_new_application() {
    let folder = Folder::with(FILES);
    a_new_broken_file("directory", &folder.settings(), |path, text| folder.write(path, text)).await;
}

#[tokio::test]
async fn a_new_broken_file_in_git_is_left_out_or_fails_its_new_application() {
    let repository = Repository::with(FILES);
    let commit = |path: &str, text: &str| drop(repository.commit("change", &[(path, text)]));
    a_new_broken_file("git", &repository.settings(), commit).await;
}

#[tokio::test]
async fn a_file_that_breaks_while_weft_is_down_is_served_as_it_was() {
    let folder = Folder::with(FILES);
    let mut weft = Weft::up(&folder.settings()).await;
    weft.kill();
    folder.write("orders.yml", BROKEN);
    weft.restart().await;
    assert_eq!(weft.config().get("orders").await, "a=1");
}

#[tokio::test]
async fn a_first_start_finds_the_last_good_version_in_gits_history() {
    let repository = Repository::with(FILES);
    repository.commit("break", &[("orders.yml", BROKEN), ("templates/chart.yml", BROKEN)]);
    let weft = Weft::up(&repository.unpolled()).await;
    weft.config().gets("orders", "a=1").await;
    // Nobody reads the template, so it is nobody's fault.
    weft.config().sees_broken(&["git:orders.yml:2 kept"]).await;
}

const BEFORE_RENAMES: Files<'_> = &[
    ("s.properties", "db=dev"),
    ("s-prod.properties", "db=prod"),
    ("s-moved.yml", "db: moved"),
    ("s-late.yml", "db: late"),
    ("s-early.yml", "db: early"),
    ("s-down.yml", "db: down"),
];

async fn a_broken_rename(folder: &Folder, settings: &str, commit: impl Fn()) {
    let mut weft = Weft::up(settings).await;
    let config = weft.config();
    let remove = |path: &str| std::fs::remove_file(folder.path(path)).unwrap();
    let fails = async |profile: &str| {
        let read = async || config.try_get(&format!("s/{profile}")).await;
        eventually("the read fails", async || read().await.is_err()).await;
        assert_has(&refusal(read().await, ErrorKind::ConfigBroken), &[&format!("s-{profile}.y")]);
    };
    config.gets("s/prod", "db=prod").await;
    for (old, new) in [("s-prod.properties", "s-prod.yml"), ("s-moved.yml", "sub/s-moved.yml")] {
        folder.write(new, BROKEN);
        remove(old);
    }
    folder.write("s-late.yaml", BROKEN);
    commit();
    eventually("three are broken", async || config.status().await.broken_files.len() == 3).await;
    assert_eq!(config.get("s/late").await, "db=late");
    remove("s-late.yml");
    commit();
    for profile in ["prod", "moved", "late"] {
        fails(profile).await;
    }

    remove("s-early.yml");
    commit();
    config.gets("s/early", "db=dev").await;

    weft.kill();
    folder.write("s-early.yaml", BROKEN);
    remove("s-down.yml");
    folder.write("s-down.yaml", BROKEN);
    commit();
    weft.restart().await;
    for profile in ["down", "early", "prod", "moved", "late"] {
        fails(profile).await;
    }
    folder.write("s-prod.yml", "db: mended");
    commit();
    config.gets("s/prod", "db=mended").await;
}

#[tokio::test]
async fn a_broken_rename_in_a_directory_never_serves_the_weaker_values() {
    let folder = Folder::with(BEFORE_RENAMES);
    a_broken_rename(&folder, &format!("{}  search_paths: [sub]", folder.settings()), || {}).await;
}

#[tokio::test]
async fn a_broken_rename_in_git_never_serves_the_weaker_values() {
    let repository = Repository::with(BEFORE_RENAMES);
    let settings = format!("{}    search_paths: [sub]", repository.settings());
    a_broken_rename(&repository.0, &settings, || drop(repository.commit("rename", &[]))).await;
}
