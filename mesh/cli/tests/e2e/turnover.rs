//! Instances leave under load.

use crate::support::*;

const CALLS_IN_FLIGHT: usize = 12;

async fn three_under_load() -> (Weft, [Demo; 3], Load) {
    let weft = Weft::up("").await;
    let demos = [Demo::start("a").await, Demo::start("b").await, Demo::start("c").await];
    for (demo, version) in demos.iter().zip(["a", "b", "c"]) {
        weft.register(exposed("echo", demo.address)).await;
        reaches(weft.gateway, version).await;
    }
    let load = Load::start(weft.gateway, CALLS_IN_FLIGHT, slow(ms(5)));
    load.answered_by("a", 30).await;
    (weft, demos, load)
}

#[tokio::test]
async fn one_of_three_stops_gracefully_without_deregistering_and_no_call_fails() {
    let (weft, [mut leaving, _b, _c], load) = three_under_load().await;
    leaving.process.signal(SIGTERM);
    leaving.process.exit().await.success();
    eventually("it is out", async || weft.resolve("echo").await.len() == 2).await;
    load.answered_by("b", 50).await;
    load.assert_no_failure().await;
}

#[tokio::test]
async fn a_rolling_restart_of_registered_servers_fails_no_call() {
    let (weft, mut servers) = (Weft::up("").await, Vec::new());
    let start = async |version: &str| {
        let server = crate::client::Served::start(&weft.client(), version).await;
        reaches(weft.gateway, version).await;
        server
    };
    for version in ["a", "b", "c"] {
        servers.push(start(version).await);
    }
    let load = Load::start(weft.gateway, CALLS_IN_FLIGHT, slow(ms(5)));
    for version in ["d", "e", "f"] {
        servers.remove(0).stop().await;
        servers.push(start(version).await);
        load.answered_by(version, 10).await;
    }
    load.assert_no_failure().await;
}

#[tokio::test]
async fn one_of_three_is_killed_and_only_the_calls_in_flight_on_it_fail() {
    let (weft, [mut dying, _b, _c], load) = three_under_load().await;
    dying.process.kill();
    let later = Load::start(weft.gateway, 4, hello());
    eventually("it is out", async || weft.resolve("echo").await.len() == 2).await;
    load.answered_by("b", 50).await;

    later.assert_no_failure().await;
    let failures = load.stop().await.failures;
    assert!(failures.len() <= CALLS_IN_FLIGHT, "{failures:?}");
    assert!(failures.iter().all(|status| status.code() == Code::Unavailable), "{failures:?}");
}
