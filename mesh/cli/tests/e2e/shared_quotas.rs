//! Quotas that two gateways share through Redis. Each test has a server of its own, which it may stop.

use std::process::Command;

use futures_util::future::join_all;
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;

use crate::{filters::route_with, quotas::allowed_of, support::*};

pub struct Redis {
    pub process: Process,
    pub port: ClosedPort,
    folder: TempDir,
}

impl Redis {
    pub async fn start() -> Self {
        let (port, folder) = (ClosedPort::at(ANY_PORT), TempDir::new().unwrap());
        Self { process: Self::launch(&port, &folder).await, port, folder }
    }

    async fn launch(port: &ClosedPort, folder: &TempDir) -> Process {
        let port = port.address().port().to_string();
        let arguments = ["--bind", "127.0.0.1", "--port", &port, "--save", ""];
        let mut process = Process::spawn(Command::new("redis-server").args(arguments).current_dir(folder));
        process.prints("Ready to accept connections").await;
        process
    }

    /// It comes back empty.
    pub async fn restart(&mut self) {
        self.process.kill();
        self.process = Self::launch(&self.port, &self.folder).await;
    }

    /// The raw replies to inline commands.
    pub async fn ask(&self, commands: &str) -> String {
        let mut stream = connect(self.port.address()).await;
        stream.write_all(format!("{commands}\r\nQUIT\r\n").as_bytes()).await.unwrap();
        String::from_utf8_lossy(&until_closed(&mut stream).await).into_owned()
    }

    /// The scripts that it has run: one for each round trip of a gateway.
    async fn round_trips(&self) -> usize {
        let stats = self.ask("INFO commandstats").await;
        let scripts = stats.lines().filter(|line| line.starts_with("cmdstat_eval"));
        scripts.map(|line| line.split(['=', ',']).nth(1).unwrap().parse::<usize>().unwrap()).sum()
    }
}

struct Pair {
    gateways: [Weft; 2],
    redis: Redis,
    backend: Backend,
}

impl Pair {
    async fn with(quotas: &str) -> Self {
        let (redis, backend) = (Redis::start().await, Backend::start("a"));
        let route = route_with(backend.address, &format!("quotas: {quotas}"));
        let yaml = format!("{route}redis: redis://{}", redis.port.address());
        let pair = Self { gateways: tokio::join!(Weft::up(&yaml), Weft::up(&yaml)).into(), redis, backend };
        pair.each_sees(2.0).await;
        pair
    }

    async fn each_sees(&self, replicas: f64) {
        for weft in &self.gateways {
            let sees = async || weft.metric("weft_gateway_quota_replicas").await == replicas;
            eventually(&format!("a gateway sees {replicas} replicas"), sees).await;
        }
    }

    /// Makes this many calls to each gateway at the same time, and counts those that each allows.
    async fn allowed_of(&self, calls: usize, headers: Headers<'_>) -> Vec<usize> {
        join_all(self.gateways.iter().map(|weft| allowed_of(weft.gateway, calls, headers))).await
    }

    async fn total_of(&self, calls: usize, headers: Headers<'_>) -> usize {
        self.allowed_of(calls, headers).await.into_iter().sum()
    }
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/check servers"]
async fn a_small_limit_is_exact() {
    let pair = Pair::with("[{limit: 51, per: 1h, by: [{header: x-key}]}]").await;
    assert_eq!(pair.total_of(80, &[("x-key", "both")]).await, 51);
    assert_eq!(allowed_of(pair.gateways[0].gateway, 80, &[("x-key", "one")]).await, 51);
    assert_eq!(allowed_of(pair.gateways[1].gateway, 80, &[("x-key", "one")]).await, 0);
    assert_eq!(pair.backend.calls(), 102);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/check servers"]
async fn replies_count_down_across_gateways() {
    let pair = Pair::with("[{limit: 4, per: 1h}]").await;
    for (weft, remaining) in pair.gateways.iter().cycle().zip(["3", "2", "1", "0", "0"]) {
        let reply = RawCaller::connect(weft.gateway).await.call(ECHO, &[], &hello()).await;
        assert_eq!(values(&reply.headers, "x-ratelimit-remaining"), [remaining]);
    }
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/check servers"]
async fn a_used_up_window_ends_for_both_gateways() {
    let pair = Pair::with("[{limit: 2, per: 2s}]").await;
    let started = Instant::now();
    assert_eq!(pair.total_of(3, &[]).await, 2);
    for weft in &pair.gateways {
        eventually("a call is allowed again", async || call(weft.gateway, ECHO).await.is_ok()).await;
        assert!(started.elapsed() >= ms(1990));
    }
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/check servers"]
async fn a_large_limit_is_never_passed_and_takes_few_round_trips() {
    let pair = Pair::with("[{limit: 1000, per: 1h}]").await;
    let before = pair.redis.round_trips().await;
    let allowed = pair.total_of(700, &[]).await;
    assert!((950..=1000).contains(&allowed), "{allowed}");
    let round_trips = pair.redis.round_trips().await - before;
    assert!((1..=140).contains(&round_trips), "{round_trips} for 1,400 calls");
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/check servers"]
async fn an_idle_gateway_holds_back_little_of_a_large_limit() {
    let pair = Pair::with("[{limit: 1000, per: 1h}]").await;
    let [idle, busy] = &pair.gateways;
    let allowed = allowed_of(idle.gateway, 8, &[]).await + allowed_of(busy.gateway, 1100, &[]).await;
    assert!((950..=1000).contains(&allowed), "{allowed}");
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/check servers"]
async fn time_spent_through_one_gateway_counts_at_the_other() {
    let pair = Pair::with("[{busy: 2s, per: 1h}]").await;
    let [first, second] = &pair.gateways;
    let echo = echo_client(first.gateway);
    join_all([(); 4].map(async |()| echo.clone().echo(slow(ms(600))).await.unwrap())).await;
    // The time reaches Redis after the reply. These few calls cannot use up the quota themselves.
    for _ in 0..20 {
        if call(second.gateway, ECHO).await.is_ok() {
            sleep(ms(100)).await;
        }
    }
    assert_eq!(pair.total_of(1, &[]).await, 0);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/check servers"]
async fn a_call_that_one_quota_refuses_uses_up_no_other() {
    let (all, each) = ("{limit: 12, per: 1h}", "{limit: 5, per: 1h, by: [{header: x-key}]}");
    for quotas in [format!("[{all}, {each}]"), format!("[{each}, {all}]")] {
        let pair = Pair::with(&quotas).await;
        for (key, allowed) in [("a", 5), ("b", 5), ("c", 2)] {
            assert_eq!(pair.total_of(20, &[("x-key", key)]).await, allowed, "{key} under {quotas}");
        }
    }
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/check servers"]
async fn without_redis_each_gateway_keeps_to_its_share_until_it_is_back() {
    let mut pair = Pair::with("[{limit: 20, per: 1h, by: [{header: x-key}]}]").await;
    pair.redis.process.kill();
    assert_eq!(pair.allowed_of(30, &[("x-key", "at once")]).await, [10, 10]);
    pair.each_sees(0.0).await;
    assert_eq!(pair.allowed_of(30, &[("x-key", "later")]).await, [10, 10]);

    pair.redis.restart().await;
    pair.each_sees(2.0).await;
    assert_eq!(allowed_of(pair.gateways[0].gateway, 30, &[("x-key", "after")]).await, 20);
    assert_eq!(allowed_of(pair.gateways[1].gateway, 30, &[("x-key", "after")]).await, 0);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/check servers"]
async fn a_frozen_redis_does_not_hold_up_every_call() {
    let mut pair = Pair::with("[{limit: 200, per: 1h}]").await;
    pair.redis.process.signal(SIGSTOP);
    let started = Instant::now();
    assert_eq!(pair.allowed_of(160, &[]).await, [100, 100]);
    assert!(started.elapsed() < secs(5), "{:?}", started.elapsed());
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/check servers"]
async fn calls_that_are_cancelled_while_redis_is_asked_waste_no_batch() {
    let pair = Pair::with("[{limit: 1000, per: 1h}]").await;
    let (gateway, caller) = (&pair.gateways[0], RawCaller::connect(pair.gateways[0].gateway).await);
    let mut redis = connect(pair.redis.port.address()).await;
    redis.write_all(b"CLIENT PAUSE 300 ALL\r\nQUIT\r\n").await.unwrap();
    for _ in 0..20 {
        let call = caller.send(ECHO, &[], &hello()).await;
        let _ = tokio::time::timeout(std::time::Duration::from_millis(10), call).await;
    }
    let allowed = allowed_of(gateway.gateway, 1100, &[]).await;
    assert!((980..=1000).contains(&allowed), "{allowed}");
}
