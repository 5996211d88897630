//! Mutual TLS to PostgreSQL and Redis. Each test starts servers of its own, which take nothing else.

use std::{
    fs,
    os::unix::{
        fs::{MetadataExt, PermissionsExt, chown},
        process::CommandExt,
    },
    path::PathBuf,
    process::Command,
};

use sqlx::{Connection, PgConnection};

use crate::tls_support::*;

const NOBODY: u32 = 65534;

async fn a_job_passes(weft: &Weft) {
    weft.run(&["queue", "push", "mail", "a-letter"]).await.success();
    assert_has(
        &weft.run(&["queue", "pop", "mail", "--wait", "5s", "--finish"]).await.success(),
        &["a-letter"],
    );
}

struct TlsPostgres {
    process: Process,
    port: ClosedPort,
}

/// PostgreSQL refuses to run as root, and Debian keeps its programs off PATH.
fn postgres_command(program: &str, pki: &Pki) -> Command {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let path =
        versions.map(|version| version.path().join("bin").join(program)).filter(|path| path.exists()).max();
    let mut command = Command::new(path.unwrap_or(PathBuf::from(program)));
    fs::set_permissions(pki.path("server.key"), fs::Permissions::from_mode(0o600)).unwrap();
    if [0, NOBODY].contains(&fs::metadata(pki.path("")).unwrap().uid()) {
        ["", "server.key"].iter().for_each(|file| chown(pki.path(file), Some(NOBODY), None).unwrap());
        command.uid(NOBODY).gid(NOBODY);
    }
    command.current_dir(pki.path("")).args(["-D", "data"]);
    command
}

impl TlsPostgres {
    async fn start(pki: &Pki) -> Self {
        let mut initdb = postgres_command("initdb", pki);
        Process::spawn(initdb.args(["-U", "weft", "-E", "UTF8", "--no-locale", "--no-sync"]))
            .exit()
            .await
            .success();
        pki.write("data/pg_hba.conf", "hostssl all all 127.0.0.1/32 trust clientcert=verify-ca\n");
        let (port, mut postgres) = (ClosedPort::at(ANY_PORT), postgres_command("postgres", pki));
        postgres.args(["-h", "127.0.0.1", "-p", &port.address().port().to_string(), "-k", "", "--ssl=on"]);
        postgres.args([
            "--ssl_cert_file=../server.pem",
            "--ssl_key_file=../server.key",
            "--ssl_ca_file=../ca.pem",
        ]);
        let process = Process::spawn(&mut postgres);
        process.logs("ready to accept connections").await;
        Self { process, port }
    }

    fn url(&self, mode: &str, ca: &Pki, identity: &Pki) -> String {
        let (ca, cert, key) = (ca.path("ca.pem"), identity.path("client.pem"), identity.path("client.key"));
        let address = self.port.address();
        format!(
            "postgres://weft@{address}/postgres?sslmode={mode}&sslrootcert={ca}&sslcert={cert}&sslkey={key}"
        )
    }
}

impl Drop for TlsPostgres {
    /// A server that is killed leaves its shared memory behind.
    fn drop(&mut self) {
        if self.process.is_running() {
            self.process.signal(SIGQUIT);
        }
        while self.process.is_running() {
            std::thread::sleep(ms(10));
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL's programs"]
async fn every_connection_to_postgres_uses_the_urls_files_as_they_are_now() {
    let (pki, new) = (Pki::new(), Pki::until(2200));
    let mut postgres = TlsPostgres::start(&pki).await;
    for mode in ["verify-full", "require"] {
        let refusal = Setup::new(&format!("database: {}", postgres.url(mode, &new, &pki))).refusal().await;
        assert_has(&refusal, &["certificate"]);
    }
    let url = postgres.url("verify-full", &pki, &pki);
    let weft = Weft::up(&format!("database: {url}")).await;
    a_job_passes(&weft).await;
    assert_eq!(weft.metric(r#"weft_tls_certificate_expiry_seconds{use="database"}"#).await, YEAR_2100 as f64);
    let mut admin = PgConnection::connect(&url).await.unwrap();
    let listening = "SELECT count(DISTINCT query) FROM pg_stat_activity JOIN pg_stat_ssl USING (pid) \
                     WHERE query LIKE 'LISTEN%' AND ssl";
    eventually("three ledgers and the queue listen", async || {
        sqlx::query_scalar::<_, i64>(listening).fetch_one(&mut admin).await.unwrap() >= 4
    })
    .await;

    for file in ["ca.pem", "server.pem", "server.key", "client.pem", "client.key"] {
        pki.write(file, &new.read(file));
    }
    postgres.process.signal(SIGHUP);
    let only_new = postgres.url("verify-full", &new, &new);
    eventually("PostgreSQL has the new files", async || PgConnection::connect(&only_new).await.is_ok()).await;
    let end_others =
        "SELECT pg_terminate_backend(pid) FROM pg_stat_ssl WHERE ssl AND pid <> pg_backend_pid()";
    sqlx::raw_sql(end_others).execute(&mut admin).await.unwrap();
    eventually("the queue works", async || weft.run(&["queue", "push", "other", "a"]).await.code == Some(0))
        .await;
    eventually("the registry works", async || weft.try_register(unchecked("a", "1")).await.is_ok()).await;
}

struct TlsRedis {
    _process: Process,
    port: ClosedPort,
}

impl TlsRedis {
    async fn start(pki: &Pki, name: &str, settings: &str, flags: &[&str]) -> Self {
        let port = ClosedPort::at(ANY_PORT);
        let tls =
            "tls-cert-file server.pem\ntls-key-file server.key\ntls-ca-cert-file ca.pem\ntls-replication yes";
        pki.write(
            name,
            &format!("bind 127.0.0.1\nport 0\ntls-port {}\n{tls}\n{settings}\n", port.address().port()),
        );
        let process =
            Process::spawn(Command::new("redis-server").arg(name).args(flags).current_dir(pki.path("")));
        let redis = Self { _process: process, port };
        eventually("Redis answers", async || redis.ask(pki, "ping").await.contains("PONG")).await;
        redis
    }

    async fn ask(&self, pki: &Pki, command: &str) -> String {
        let port = self.port.address().port();
        let arguments = format!(
            "-h 127.0.0.1 -p {port} --tls --cacert ca.pem --cert client.pem --key client.key {command}"
        );
        Process::spawn(Command::new("redis-cli").args(arguments.split(' ')).current_dir(pki.path("")))
            .exit()
            .await
            .stdout
    }
}

fn queue_on(url: &str) -> String {
    format!("queue: {{store: redis, durability: relaxed, redis: '{url}'}}\n")
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn quotas_and_the_queue_use_one_redis_over_tls() {
    let pki = Pki::new();
    let redis = TlsRedis::start(&pki, "redis.conf", "", &[]).await;
    let url = format!("rediss://{}", redis.port.address());
    assert_has(&Setup::new(&(Pki::new().client() + &queue_on(&url))).refusal().await, &["certificate"]);
    let weft = Weft::up(&format!("{}{}redis: {url}", pki.client(), queue_on(&url))).await;
    a_job_passes(&weft).await;
    eventually("the gateway counts itself", async || weft.metric("weft_gateway_quota_replicas").await == 1.0)
        .await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_queue_finds_its_master_through_a_sentinel_over_tls() {
    let pki = Pki::new();
    let master = TlsRedis::start(&pki, "redis.conf", "user app on >secret ~* &* +@all", &[]).await;
    let monitor = format!("sentinel monitor main 127.0.0.1 {} 1", master.port.address().port());
    let sentinel = TlsRedis::start(&pki, "sentinel.conf", &monitor, &["--sentinel"]).await;
    let url = format!("rediss+sentinel://app:secret@{}/main/2", sentinel.port.address());
    let weft = Weft::up(&(pki.client() + &queue_on(&url))).await;
    a_job_passes(&weft).await;
    assert_has(&master.ask(&pki, "client list").await, &["db=2", "user=app"]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_queue_uses_a_cluster_over_tls() {
    let (pki, bus) = (Pki::new(), ClosedPort::at(ANY_PORT));
    let cluster = "cluster-enabled yes\ntls-cluster yes\ncluster-announce-ip 127.0.0.1\ncluster-port";
    let node = TlsRedis::start(&pki, "redis.conf", &format!("{cluster} {}", bus.address().port()), &[]).await;
    assert_has(&node.ask(&pki, "cluster addslotsrange 0 16383").await, &["OK"]);
    eventually("the cluster is up", async || node.ask(&pki, "cluster info").await.contains("state:ok")).await;
    let url = format!("rediss+cluster://{}", node.port.address());
    a_job_passes(&Weft::up(&(pki.client() + &queue_on(&url))).await).await;
}
