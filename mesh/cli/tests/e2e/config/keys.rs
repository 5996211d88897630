//! The key ring: `weft keys`, rotation, and public keys.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use serde::Deserialize;
use weft_client::config::{Cipher, KeyRing};

use super::{
    secrets::{SPRINGS, holding},
    support::*,
};

async fn keys(file: &Path, arguments: &[&str]) -> Output {
    Process::spawn(weft_command(&["keys", "--file"]).arg(file).args(arguments)).exit().await
}

fn key_of(value: &str) -> &str {
    value.split(':').nth(1).unwrap()
}

fn mode(file: &Path) -> u32 {
    file.metadata().unwrap().permissions().mode() & 0o777
}

#[tokio::test]
async fn the_first_start_makes_a_private_key_file_that_later_starts_use() {
    let mut weft = Weft::up("").await;
    let (file, value) = (weft.data().join("keys.json"), weft.config().encrypt("orders", "hunter2").await);
    assert_eq!(mode(&file), 0o600);
    let mut list = weft_command(&["keys", "list"]);
    let listed = Process::spawn(list.current_dir(weft.data().parent().unwrap())).exit().await.success();
    assert_eq!(columns(&listed, &[0, 1, 2]), [format!("{} shared active", key_of(&value))]);
    weft.restart().await;
    assert_eq!(weft.config().post("decrypt", &value).await, (200, "hunter2".into()));

    fs::write(&file, "damaged").unwrap();
    weft.process.logs("kept the last good keys").await;
    assert_eq!(weft.config().post("decrypt", &value).await, (200, "hunter2".into()));
    assert_has(&Setup::new(&format!("keys: {file:?}")).refusal().await, &["not a key file"]);
}

#[tokio::test]
async fn a_rotation_renews_files_and_documents_and_fails_no_read() {
    let folder = Folder::with(&[]);
    let weft = Weft::up(&folder.settings()).await;
    let (config, file) = (weft.config(), weft.data().join("keys.json"));
    let (old, shared) =
        (config.encrypt("orders", "hunter2").await, config.encrypt("application", "all").await);
    let text = |value: &str| format!("# was {old}\r\npassword: \"{value}\" # kept\r\n");
    folder.write("orders.yml", &text(&old));
    config.publish("application.properties", &format!("shared={shared}")).await;
    config.publish("billing.yml", "b: 1").await;
    let settings = "password=hunter2 shared=all";
    config.gets("orders", settings).await;

    let new = keys(&file, &["add"]).await.success().trim().to_owned();
    assert_eq!(key_of(&config.encrypt("orders", "x").await), key_of(&old));
    assert_has(&keys(&file, &["retire", key_of(&old)]).await.failure(), &["activate another first"]);
    keys(&file, &["activate", &new]).await.success();
    assert_eq!(key_of(&config.encrypt("orders", "x").await), new);
    assert_eq!(config.get("orders").await, settings);

    let (name, before) = (folder.name("orders.yml"), mode(&folder.path("orders.yml")));
    assert_eq!(
        weft.cli(&format!("reencrypt {name}")).await.success(),
        format!("{name}: 1 encrypted anew.\n")
    );
    assert_eq!(weft.cli("reencrypt").await.success(), "application.properties: 1 encrypted anew.\n");
    assert_eq!(weft.cli("reencrypt").await.success(), "");
    let renewed = folder.read("orders.yml").split('"').nth(1).unwrap().to_owned();
    assert_eq!((key_of(&renewed), folder.read("orders.yml")), (&*new, text(&renewed)));
    assert_eq!((mode(&folder.path("orders.yml")), mode(&file)), (before, 0o600));

    config.publish("orders-old.yml", &holding(&old)).await;
    assert_eq!(config.get("orders/old").await, settings);
    keys(&file, &["retire", key_of(&old)]).await.success();
    eventually("the old key stops", async || config.try_get("orders/old").await.is_err()).await;
    assert_has(&refusal(config.try_get("orders/old").await, ErrorKind::CannotDecrypt), &["is retired"]);
    config.gets("orders", settings).await;
    let refused = config.try_publish("orders-new.yml", &holding(&old), None).await;
    assert_has(&refusal(refused, ErrorKind::BadRequest), &["is retired"]);
    assert_has(&weft.cli("rollback application.properties").await.failure(), &["is retired"]);
    keys(&file, &["activate", key_of(&old)]).await.success();
    config.gets("orders/old", settings).await;
}

#[tokio::test]
async fn reencrypt_converts_springs_values_only_for_a_named_application() {
    let folder = Folder::with(&[("orders.yml", &holding(SPRINGS))]);
    let served = Folder::with(&[]);
    let weft = Weft::up(&format!("{}  spring_key: foo", served.settings())).await;
    let command = format!("reencrypt {}", folder.name("orders.yml"));
    assert_has(&weft.cli(&command).await.success(), &["0 encrypted anew; 1 of Spring's left"]);
    assert_eq!(folder.read("orders.yml"), holding(SPRINGS));

    weft.cli(&format!("{command} --application orders")).await.success();
    served.write("application.yml", &folder.read("orders.yml"));
    weft.config().gets("orders", "password=mysecret").await;
    refusal(weft.config().try_get("billing").await, ErrorKind::CannotDecrypt);
}

#[tokio::test]
async fn with_only_the_public_file_on_the_server_the_client_decrypts() {
    #[derive(Deserialize)]
    struct Settings {
        url: String,
    }

    let folder = Folder::with(&[("password.txt", "hunter2\n")]);
    let (private, public) = (folder.path("keys.json"), folder.name("public.json"));
    keys(&private, &["add", "--pair"]).await.success();
    folder.write("public.json", &keys(&private, &["public"]).await.success());
    let mut offline = weft_command(&["config", "encrypt", "orders", "--keys", &public]);
    let output = offline.stdin(fs::File::open(folder.path("password.txt")).unwrap()).output().unwrap();
    let value = String::from_utf8(output.stdout).unwrap();

    let weft = Weft::up(&format!("keys: {public:?}")).await;
    let config = weft.config();
    config.publish("application.yml", "url: db/${password}").await;
    config.publish("orders.yml", &holding(value.trim())).await;
    assert_has(&refusal(config.try_get("orders").await, ErrorKind::CannotDecrypt), &["only the public half"]);
    assert_eq!(config.post("decrypt", &value).await.0, 400);

    let cipher = Cipher { ring: KeyRing::load(&private).unwrap(), spring: None };
    let builder = weft.client().config::<Settings>("orders").decrypt_with(cipher);
    let mut settings = builder.local_copy(folder.path("copy")).load().await.unwrap();
    assert_eq!(settings.get().url, "db/hunter2");
    config.publish("orders.yml", &holding(&config.encrypt("orders", "hunter3").await)).await;
    assert_eq!(soon(settings.changed()).await.url, "db/hunter3");
    assert_lacks(&String::from_utf8_lossy(&fs::read(folder.path("copy")).unwrap()), &["hunter"]);
}
