//! A process for each role, and the schema that they share.

use futures_util::future::join_all;
use sqlx::Executor;

use super::{addresses, gateway_of};
use crate::{support::*, users::support::*};

#[tokio::test]
#[ignore = "needs PostgreSQL: run scripts/check servers"]
async fn every_role_runs_twice_in_its_own_process_and_callers_find_it() {
    let database = Postgres::create().await;
    let roles = ["discovery", "config", "user", "queue", "admin"].repeat(2);
    let starts = roles.iter().map(|role| Setup::new(&database.settings()).args(&["--only", role]).start());
    let mut replicas = join_all(starts).await;
    let migrations = "SELECT count(*), count(DISTINCT (component, version)) FROM weft_migrations";
    let (rows, distinct): (i64, i64) =
        sqlx::query_as(migrations).fetch_one(&mut database.connect().await).await.unwrap();
    assert!(rows >= 6 && rows == distinct);

    let mesh = addresses(&Vec::from_iter(&replicas));
    let (gateway, backend) = (gateway_of(&mesh).await, Backend::start("a"));
    let run = async |line: &str| {
        let mut command = weft_command(&Vec::from_iter(line.split(' ')));
        Process::spawn(command.env("WEFT_MESH", &mesh)).exit().await
    };
    replicas[0].register(exposed("echo", backend.address)).await;
    reaches(gateway.gateway, "a").await;
    for round in ["first", "second"] {
        assert_has(&run("services").await.success(), &["echo"]);
        run(&format!("queue push orders.cancel body --id {round}")).await.success();
        run(&format!("tokens create {round}")).await.success();
        run("config status").await.success();
        Person::at(gateway.gateway).join(round).await.check_login().await.unwrap();
        replicas[..5].iter_mut().for_each(Weft::kill);
    }
    replicas[5].kill();
    assert_has(&run("services").await.failure(), &["no mesh answers", "refused"]);
    assert_has(&run("users list").await.success(), &["first", "second"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run scripts/check servers"]
async fn a_newer_schema_is_refused_only_if_it_says_so() {
    let database = Postgres::create().await;
    drop(Weft::up(&database.settings()).await);
    let mut sql = database.connect().await;
    sql.execute("INSERT INTO weft_migrations VALUES ('discovery', 98, 0)").await.unwrap();
    Weft::up(&database.settings()).await.register(unchecked("orders", "1")).await;
    sql.execute("INSERT INTO weft_migrations VALUES ('discovery', 99, 99)").await.unwrap();
    assert_has(
        &Setup::new(&database.settings()).refusal().await,
        &["discovery data needs a newer weft", "99"],
    );
}

#[tokio::test]
async fn a_role_that_no_address_has_is_said_to_be_missing() {
    let start = || Setup::new("").args(&["--only", "discovery"]).start();
    let (one, two) = tokio::join!(start(), start());
    let output = one.run(&["tokens", "list", "--mesh", &addresses(&[&one, &two])]).await;
    assert_has(&output.failure(), &["does not run the role"]);
}

#[tokio::test]
async fn config_is_not_ready_until_its_repository_has_been_fetched() {
    let folder = tempfile::tempdir().unwrap();
    let repository = folder.path().join("later");
    let weft = Weft::up(&format!("config: {{git: {{uri: {repository:?}, poll: 100ms}}}}")).await;
    let health = async |service: &str| {
        let request = tonic_health::pb::HealthCheckRequest { service: service.into() };
        let mut client = tonic_health::pb::health_client::HealthClient::new(channel(weft.admin));
        client.check(request).await.unwrap().into_inner().status().as_str_name()
    };
    assert_eq!([health("").await, health("liveness").await], ["NOT_SERVING", "SERVING"]);
    assert!(
        std::process::Command::new("git").args(["init", "-q"]).arg(&repository).status().unwrap().success()
    );
    eventually("it is ready", async || health("").await == "SERVING").await;
}
