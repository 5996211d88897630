//! Remotes that want a password, are dead, or hang. `interop/test_git_remotes.py` has https and ssh.

use std::{convert::Infallible, fs};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;

use super::support::*;

const PASSWORD: &str = "hunter2 $x'@";
const UP: &str = r#"weft_config_source_up{source="git"}"#;

/// Git's dumb protocol, for the user `ada`.
async fn serve(repository: &Repository) -> TcpServer {
    repository.git("update-server-info");
    let root = repository.0.path(".git");
    TcpServer::start(move |stream| {
        let root = root.clone();
        let service = service_fn(move |request: Request<_>| {
            let is_known =
                request.headers().get("authorization").is_some_and(|it| *it == basic("ada", PASSWORD));
            let (status, body) = match fs::read(root.join(&request.uri().path()[1..])) {
                _ if !is_known => (401, Vec::new()),
                Ok(bytes) => (200, bytes),
                Err(_) => (404, Vec::new()),
            };
            let response =
                Response::builder().status(status).header("www-authenticate", "Basic realm=\"git\"");
            std::future::ready(Ok::<_, Infallible>(response.body(Full::<Bytes>::from(body)).unwrap()))
        });
        http1::Builder::new().serve_connection(TokioIo::new(stream), service)
    })
    .await
}

fn signed_in(address: SocketAddr) -> String {
    format!(
        "{}    username: ada\n    password: {PASSWORD:?}\n",
        git_settings(&format!("http://{address}/"), "100ms")
    )
}

/// All that an operator or a caller can see.
async fn everything_shown(weft: &Weft) -> String {
    let (status, read) = (weft.cli("status").await, weft.config().try_get("orders").await);
    format!("{status:?} {read:?} {} {} {}", weft.metrics().await, weft.process.stdout(), weft.process.log())
}

/// The first read of the old commit loads it from the copy.
async fn reads_are_prompt(weft: &Weft, old_commit: &str) {
    let start = Instant::now();
    assert_eq!(weft.config().get("orders").await, "a=2");
    assert_eq!(weft.config().get(&format!("orders//{old_commit}")).await, "a=1");
    assert_eq!(weft.config().file("orders", "nginx.conf").await.unwrap(), "plain");
    refusal(weft.config().try_get("orders//unknown").await, ErrorKind::NotFound);
    assert!(start.elapsed() < secs(3), "{:?}", start.elapsed());
}

fn two_commits() -> (Repository, String) {
    let repository = Repository::with(&[("orders.yml", "a: 1"), ("nginx.conf", "plain")]);
    let first = repository.head();
    repository.commit("second", &[("orders.yml", "a: 2")]);
    (repository, first)
}

#[tokio::test]
async fn a_password_in_the_settings_or_the_url_is_sent_and_shown_nowhere() {
    let repository = Repository::with(&[("orders.yml", "a: 1")]);
    let server = serve(&repository).await;
    let in_url = git_settings(&format!("http://ada:hunter2%20%24x%27%40@{}/", server.address), "1h");
    for settings in [signed_in(server.address), in_url] {
        let weft = Setup::new(&settings).env("WEFT_LOG", "debug").start().await;
        weft.config().gets("orders", "a=1").await;
        assert_eq!(weft.config().status().await.sources[1].location, format!("http://{}/", server.address));
        assert_lacks(&everything_shown(&weft).await, &["hunter2"]);
        let copy =
            fs::read_dir(weft.data()).unwrap().map(|entry| entry.unwrap().path()).find(|it| it.is_dir());
        assert_lacks(&fs::read_to_string(copy.unwrap().join("config")).unwrap(), &["hunter2"]);
    }
}

#[tokio::test]
async fn a_wrong_password_is_reported_and_not_shown() {
    let repository = Repository::with(&[("orders.yml", "a: 1")]);
    let server = serve(&repository).await;
    let settings = git_settings(&format!("http://ada:hunter3@{}/", server.address), "1h");
    let weft = Setup::new(&settings).env("WEFT_LOG", "debug").start().await;
    assert_has(&weft.config().source_problem().await, &["Authentication failed"]);
    assert_lacks(&everything_shown(&weft).await, &["hunter3"]);

    let mistyped = Setup::new(&settings.replace("http:", "htp:")).refusal().await;
    assert_has(&mistyped, &["expected an https://"]);
    assert_lacks(&mistyped, &["hunter3"]);
}

#[tokio::test]
async fn a_remote_that_hangs_delays_no_read_also_after_a_restart() {
    let (repository, first) = two_commits();
    let server = serve(&repository).await;
    let relay = Relay::to(server.address).await;
    let mut weft = Weft::up(&signed_in(relay.address)).await;
    weft.config().gets("orders", "a=2").await;

    relay.pause();
    weft.config().post("monitor", "").await;
    reads_are_prompt(&weft, &first).await;
    weft.restart().await;
    reads_are_prompt(&weft, &first).await;

    repository.commit("third", &[("orders.yml", "a: 3")]);
    repository.git("update-server-info");
    relay.resume();
    weft.config().gets("orders", "a=3").await;
}

#[tokio::test]
async fn a_dead_remote_is_reported_and_delays_no_read_also_after_a_restart() {
    let (repository, first) = two_commits();
    let server = serve(&repository).await;
    let mut weft = Weft::up(&signed_in(server.address)).await;
    weft.config().gets("orders", "a=2").await;
    eventually("the source is up", async || weft.metric(UP).await == 1.0).await;

    let address = server.address;
    drop(server);
    eventually("the port is closed", async || tokio::net::TcpStream::connect(address).await.is_err()).await;
    let _closed = ClosedPort::at(address);
    assert_has(&weft.config().source_problem().await, &["git failed"]);
    reads_are_prompt(&weft, &first).await;
    weft.restart().await;
    reads_are_prompt(&weft, &first).await;
    assert_has(&weft.metrics().await, &[&format!("{UP} 0\n")]);
    assert_has(&weft.cli("status").await.failure(), &["not everything can be read"]);
}

#[tokio::test]
async fn before_the_first_fetch_reads_fail_rather_than_give_part_of_a_config() {
    let closed = ClosedPort::at(ANY_PORT);
    let weft = Weft::up(&signed_in(closed.address())).await;
    weft.config().publish("orders.yml", "a: 1").await;
    assert_has(&weft.cli("get orders").await.failure(), &["C0200"]);
    refusal(weft.config().try_watch(watch_request("orders")).await.map(drop), ErrorKind::SourceFailed);
    assert_eq!(weft.config().http("orders/default").await.0, 503);
}

#[tokio::test]
async fn a_first_fetch_that_hangs_shows_in_the_status_and_is_given_up_in_time() {
    let silent = TcpServer::start(async |mut stream| until_closed(&mut stream).await).await;
    let weft = Weft::up(&format!("{}    timeout: 3s", signed_in(silent.address))).await;
    refusal(weft.config().try_get("orders").await, ErrorKind::SourceFailed);
    assert_ne!(weft.config().status().await.sources[1].problem, "");
    assert_eq!(weft.metric(UP).await, 0.0);
    eventually("the fetch is given up", async || {
        weft.config().source_problem().await == "git did not finish in 3s"
    })
    .await;
}
