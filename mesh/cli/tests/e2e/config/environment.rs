//! `weft run --config-env`.

use super::support::*;

async fn run(weft: &Weft, options: &[&str], script: &str) -> Output {
    let mut command = weft.command(&["run", "orders", "--port", "9", "--check", "none", "--config-env"]);
    Process::spawn(command.args(options).args(["--", "sh", "-c", script]).env("TAKEN", "outside"))
        .exit()
        .await
}

#[tokio::test]
async fn the_server_gets_its_config_as_variables_and_those_that_are_set_win() {
    let weft = Weft::up("").await;
    let secret = weft.config().encrypt("orders", "hunter2").await;
    let text = format!("db: {{pool-size: 1, password: '{secret}'}}\nhosts: [a b]\ntaken: inside");
    weft.config().publish("orders.yml", &text).await;
    weft.config().publish("orders-prod.yml", "db.pool-size: 2").await;

    let output = run(&weft, &["--profile", "prod"], "echo $DB_POOL_SIZE,$DB_PASSWORD,$HOSTS_0,$TAKEN").await;
    assert_has(&output.stderr, &["TAKEN is set in the environment"]);
    assert_lacks(&output.stderr, &["hunter2"]);
    assert_has(&output.success(), &["2,hunter2,a b,outside\n"]);
    let output =
        run(&weft, &["--env-prefix", "APP_"], "echo $APP_DB_POOL_SIZE,$APP_TAKEN,$DB_POOL_SIZE.").await;
    assert_has(&output.success(), &["1,inside,.\n"]);
}

#[tokio::test]
async fn the_server_is_not_started_without_its_config() {
    let mut weft = Weft::up("").await;
    let fails_with = async |weft: &Weft, cause: &str| {
        let output = run(weft, &[], "echo started").await;
        assert_eq!(output.stdout, "");
        assert_has(&output.failure(), &[cause]);
    };
    weft.config().publish("application.yml", "b: ${a}").await;
    weft.config().publish("orders.yml", "a: ${b}").await;
    fails_with(&weft, "C0201").await;
    weft.config().publish("orders.yml", "a-b: 1\na.b: 2").await;
    fails_with(&weft, "would both be A_B").await;
    weft.kill();
    fails_with(&weft, &weft.mesh.to_string()).await;
}

#[tokio::test]
async fn the_stronger_of_two_spellings_gives_the_one_variable() {
    let weft = Weft::up("").await;
    weft.config().publish("orders.yml", "my: {pool-size: 1, max-age: 1, all-hosts: [a, b]}").await;
    weft.config().publish("orders-p.yml", "my: {poolSize: 2, max_age: 2, allHosts: [c]}").await;
    let output = run(&weft, &["--profile", "p"], "echo [$(env | grep ^MY_ | sort)]").await;
    assert_has(&output.success(), &["[MY_ALL_HOSTS_0=c MY_MAX_AGE=2 MY_POOL_SIZE=2]"]);
    assert_has(&weft.config().get("orders/p").await, &["my.pool-size=1", "my.poolSize=2"]);
}
