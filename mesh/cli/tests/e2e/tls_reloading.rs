//! Certificates that change while Weft runs.

use std::{fs, os::unix::fs::symlink};

use crate::tls_support::*;

const FILES: [&str; 5] = ["ca.pem", "server.pem", "server.key", "client.pem", "client.key"];

/// Puts the files of `source` in the folder of `volume`, as Kubernetes updates a mounted Secret.
fn mount(volume: &Pki, source: &Pki) {
    let (version, old) = (format!("..{}", fastrand::u64(..)), fs::read_link(volume.path("..data")));
    fs::create_dir(volume.path(&version)).unwrap();
    FILES.iter().for_each(|file| volume.write(&format!("{version}/{file}"), &source.read(file)));
    symlink(version, volume.path("..data_tmp")).unwrap();
    fs::rename(volume.path("..data_tmp"), volume.path("..data")).unwrap();
    match old {
        Ok(old) => fs::remove_dir_all(volume.path(old.to_str().unwrap())).unwrap(),
        Err(_) => FILES.iter().for_each(|file| {
            fs::remove_file(volume.path(file)).unwrap();
            symlink(format!("..data/{file}"), volume.path(file)).unwrap();
        }),
    }
}

async fn expiry(weft: &Weft, used_for: &str) -> u64 {
    weft.metric(&format!("weft_tls_certificate_expiry_seconds{{use=\"{used_for}\"}}")).await as u64
}

#[tokio::test]
async fn a_port_follows_a_swapped_volume_and_open_streams_go_on() {
    let (volume, old, new, backend) = (Pki::new(), Pki::until(2100), Pki::until(2200), Backend::start("a"));
    mount(&volume, &old);
    let yaml = format!("tls: {{gateway: {}}}\n{}", volume.mutual_port(), route_to(backend.address, ""));
    let weft = Weft::up(&format!("{yaml}config: {{directory: {}}}", volume.path(""))).await;
    let mut chat = Chat::open(&mut old.caller(Some(&old)).echo(weft.gateway)).await;
    assert_eq!([expiry(&weft, "gateway").await, expiry(&weft, "gateway_client_ca").await], [YEAR_2100; 2]);

    mount(&volume, &new);
    eventually("the metric follows", async || expiry(&weft, "gateway").await == YEAR_2200).await;
    new.caller(Some(&new)).echo(weft.gateway).echo(hello()).await.unwrap();
    assert!(new.caller(Some(&old)).echo(weft.gateway).echo(hello()).await.is_err());
    chat.assert_alive().await;

    let file = async |name: &str| http_get(weft.mesh, &format!("/config/a/default/main/{name}"), &[]).await;
    eventually("config has read the new files", async || *file("ca.pem").await.body() == new.read("ca.pem"))
        .await;
    assert_eq!(file("server.key").await.status(), 404);
}

#[tokio::test]
async fn half_an_update_keeps_the_last_good_pair_and_is_logged_once() {
    let (old, new) = (Pki::until(2100), Pki::until(2200));
    let weft = Weft::up(&format!("tls: {{gateway: {}}}", old.port())).await;
    old.write("server.pem", &new.read("server.pem"));
    weft.process.logs("is not the key of").await;
    let logged = Instant::now();
    while logged.elapsed() < ms(1600) {
        assert_has(&old.caller(None).get(weft.gateway, "/healthz").await.unwrap(), &["200 OK"]);
        sleep(ms(100)).await;
    }
    assert_eq!(weft.process.log().matches("kept the last good certificates").count(), 1);
    assert_eq!(expiry(&weft, "gateway").await, YEAR_2100);

    old.write("server.key", &new.read("server.key"));
    eventually("the new pair serves", async || new.caller(None).get(weft.gateway, "/healthz").await.is_ok())
        .await;
}

#[tokio::test]
async fn the_client_certificate_and_its_ca_follow_a_swapped_volume() {
    let (volume, new, backend) = (Pki::new(), Pki::until(2200), Backend::start("a"));
    mount(&volume, &Pki::until(2100));
    let front = new.front(backend.address).await;
    let weft = Weft::up(&(volume.client() + &route_to(front.address, "tls: {}"))).await;
    assert_has(call(weft.gateway, ECHO).await.unwrap_err().message(), &["not from a trusted CA"]);
    assert_eq!(expiry(&weft, "client").await, YEAR_2100);

    mount(&volume, &new);
    reaches(weft.gateway, "a").await;
    assert_eq!([expiry(&weft, "client").await, expiry(&weft, "client_ca").await], [YEAR_2200; 2]);
}
