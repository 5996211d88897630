//! `weft register`, `weft run` and `weft services`.

use crate::support::*;

/// Runs a shell script under `weft run`. A script that waits does so on its input, which ends with the test.
fn run_script(weft: &Weft, service: &str, script: &str) -> Process {
    weft.spawn(&["run", service, "--port", "9", "--check", "none", "--", "sh", "-c", script])
}

#[tokio::test]
async fn register_holds_a_registration_until_it_is_stopped() {
    let (backend, weft) = (Backend::start("a"), Weft::up("").await);
    let address = backend.address.to_string();
    let options = ["--expose", "--zone=west", "--version=v7", "--weight=3", "--meta=team=shop"];
    let mut held = weft.spawn(&[&["register", "orders", &address], &options[..]].concat());
    held.prints(&format!("Registered orders at {address}")).await;
    reaches(weft.gateway, "a").await;
    let taken = weft.instances("orders").await.remove(0);
    assert_eq!(
        (&*taken.zone, &*taken.version, taken.weight, &*taken.metadata["team"]),
        ("west", "v7", 3, "shop")
    );

    held.signal(SIGINT);
    held.exit().await.success();
    assert_eq!(weft.instances("orders").await, []);
}

#[tokio::test]
async fn register_waits_for_the_mesh_and_comes_back_after_it_lost_its_data() {
    let mut weft = Weft::up("").await;
    weft.kill();
    let held = weft.spawn(&["register", "orders", "127.0.0.1:9", "--check=none", "--lease=2s"]);
    held.logs("cannot register yet").await;
    weft.restart().await;
    weft.becomes("orders", InstanceStatus::Serving).await;

    weft.rewrite("data: ./empty");
    weft.restart().await;
    weft.becomes("orders", InstanceStatus::Serving).await;
}

#[tokio::test]
async fn register_fails_with_the_cause_of_a_refusal() {
    let weft = Weft::up("").await;
    assert_has(&weft.run(&["register", "orders", &weft.mesh.to_string()]).await.failure(), &["own ports"]);
}

#[tokio::test]
async fn run_forwards_signals_and_the_exit_code() {
    let weft = Weft::up("").await;
    let script = "trap 'echo reloaded' HUP; trap 'exit 7' TERM; echo ready; read a; read b; read c";
    let mut run = run_script(&weft, "orders", script);
    run.prints("ready").await;
    weft.becomes("orders", InstanceStatus::Serving).await;

    run.signal(SIGHUP);
    run.prints("reloaded").await;
    assert_eq!(weft.resolve("orders").await, ["127.0.0.1:9"]);

    run.signal(SIGTERM);
    assert_eq!(run.exit().await.code, Some(7));
    assert_eq!(weft.instances("orders").await, []);
}

#[tokio::test]
async fn run_deregisters_before_the_server_hears_of_the_stop() {
    let weft = Weft::up("").await;
    let script = format!("trap '\"{}\" services; exit' TERM; echo ready; read a", env!("CARGO_BIN_EXE_weft"));
    let mut run = run_script(&weft, "orders", &script);
    run.prints("ready").await;
    weft.becomes("orders", InstanceStatus::Serving).await;
    run.signal(SIGTERM);
    assert_has(&run.exit().await.stdout, &["No service is registered"]);
}

#[tokio::test]
async fn run_deregisters_a_server_that_dies_and_reports_the_signal_as_shells_do() {
    let weft = Weft::up("").await;
    let mut run = run_script(&weft, "orders", "echo ready; read a");
    run.prints("ready").await;
    weft.becomes("orders", InstanceStatus::Serving).await;
    run.signal(SIGUSR1);
    assert_eq!(run.exit().await.code, Some(128 + SIGUSR1 as i32));
    assert_eq!(weft.instances("orders").await, []);
}

#[tokio::test]
async fn run_ends_at_once_if_it_cannot_start_or_register_the_server() {
    let weft = Weft::up("").await;
    assert_eq!(run_script(&weft, "quick", "exit 3").exit().await.code, Some(3));
    assert_has(&run_script(&weft, "weft.mine", "read a").exit().await.failure(), &["refused", "Weft's own"]);
    let missing =
        weft.run(&["run", "orders", "--port", "9", "--check", "none", "--", "./no-such-server"]).await;
    assert_has(&missing.failure(), &["cannot start ./no-such-server"]);
    assert_eq!(weft.instances("orders").await, []);
}

#[tokio::test]
async fn services_shows_services_and_their_instances() {
    let (backend, closed, weft) = (Backend::start("a"), ClosedPort::at(ANY_PORT), Weft::up("").await);
    weft.register(Instance { version: "v2".into(), ..instance("orders", closed.address()) }).await;
    weft.becomes("orders", InstanceStatus::Unhealthy).await;
    weft.expose("orders", &backend).await;

    let table = weft.run(&["services"]).await.success();
    let row: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!(row, ["orders", "1/2", "v2", ECHO_SERVICE]);
    let table = weft.run(&["services", "orders"]).await.success();
    assert_has(&table, &[&backend.address.to_string(), "serving", "unhealthy: cannot connect"]);
    assert_has(&weft.run(&["services", "absent"]).await.failure(), &["no instance of absent"]);
}

#[tokio::test]
async fn a_command_says_so_when_no_mesh_answers() {
    let closed = ClosedPort::at(ANY_PORT);
    let address = closed.address().to_string();
    let output = Process::spawn(&mut weft_command(&["services", "--mesh", &address])).exit().await;
    assert_has(&output.failure(), &[&format!("no mesh answers at {address}"), "weft up"]);
}
