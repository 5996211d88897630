//! `weft xds-bootstrap`.

use serde_json::{Value, json};

use crate::support::*;

async fn bootstrap(weft: &Weft, token: &str) -> Output {
    Process::spawn(weft.command(&["xds-bootstrap"]).env("WEFT_TOKEN", token)).exit().await
}

fn token_in(output: Output) -> Option<String> {
    let file: Value = serde_json::from_str(&output.success()).unwrap();
    file["node"]["metadata"]["weft.token"].as_str().map(str::to_owned)
}

#[tokio::test]
async fn only_a_readers_token_is_written() {
    let weft = Weft::guarded().await;
    let made = token_in(bootstrap(&weft, ADMIN_TOKEN).await).unwrap();
    assert_ne!(made, ADMIN_TOKEN);
    assert_eq!(token_in(bootstrap(&weft, &made).await), Some(made));
    let tokens = weft.run(&["tokens", "list"]).await.success();
    assert_eq!([tokens.matches("xds-").count(), tokens.matches("reader").count()], [1, 1], "{tokens}");

    let of_service = weft.run(&["tokens", "create", "orders"]).await.success();
    assert_has(&bootstrap(&weft, &of_service).await.failure(), &["orders can do more than resolve"]);
    assert_has(&bootstrap(&weft, "").await.failure(), &["needs a token"]);
    assert_has(&bootstrap(&weft, "made-up").await.failure(), &["not known"]);
}

#[tokio::test]
async fn no_token_is_made_where_none_is_needed() {
    let weft = Setup::new("").admin_token().start().await;
    assert_eq!(token_in(bootstrap(&weft, ADMIN_TOKEN).await), None);
}

#[tokio::test]
async fn it_lists_every_address_while_the_mesh_is_down_and_never_falls_back_to_cleartext() {
    let mut weft = Weft::up("").await;
    weft.kill();
    let mesh = format!("{},https://{}", weft.mesh, weft.admin);
    let output = weft.run(&["xds-bootstrap", "--mesh", &mesh, "--zone", "east"]).await;
    assert_has(&output.stderr, &["cannot ask the mesh", "Node"]);
    let file: Value = serde_json::from_str(&output.success()).unwrap();
    let [clear, secure] = [0, 1].map(|index| &file["xds_servers"][index]);
    assert_eq!(clear["server_uri"], weft.mesh.to_string());
    assert_eq!(clear["channel_creds"], json!([{"type": "insecure"}]));
    assert_eq!(secure["channel_creds"], json!([{"type": "tls", "config": {"refresh_interval": "60s"}}]));
    assert_eq!(file["node"]["locality"]["zone"], "east");
    assert_has(&weft.run(&["xds-bootstrap", "--backend-tls"]).await.failure(), &["WEFT_TLS_CA"]);
}
