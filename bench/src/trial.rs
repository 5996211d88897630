//! One measurement: a fresh proxy, a warm-up and a window.

use std::fs;
use std::net::TcpListener;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use tokio::time::sleep;

use crate::client::Client;
use crate::cores::Cores;
use crate::load::Load;
use crate::options::{Options, Scenario};
use crate::process::Process;
use crate::proxy::{Kind, Proxy};
use crate::shape::Shape;
use crate::{backend, config, probe, socket};

const WARM_UP: Duration = Duration::from_millis(500);
/// Well inside the quota's period, so that the first key is still live when the window opens.
const KEYS_DEADLINE: Duration = Duration::from_secs(30);

pub struct Bench<'a> {
    pub options: &'a Options,
    pub cores: Cores,
    pub backend: u16,
}

pub struct Sample {
    pub cpu_micros: f64,
    pub per_second: f64,
    pub p50_micros: f64,
    pub p99_micros: f64,
    pub peak_mib: f64,
    /// The proxy's CPU time as a share of the window.
    pub busy: f64,
    pub failed: u64,
}

impl Bench<'_> {
    pub async fn trial(&self, proxy: &Proxy, shape: Shape) -> Result<Sample> {
        let kind = proxy.kind;
        let dir = tempfile::Builder::new().prefix("weft-bench-").tempdir()?;
        let log = dir.path().join("log");
        let port = TcpListener::bind(socket::loopback(0))?.local_addr()?.port();
        let arguments = config::prepare(kind, shape, self.options, dir.path(), port, self.backend)?;
        let cores = self.cores.for_proxy(if kind.is_weft() { self.options.workers } else { 1 });

        let mut process = Process::start(&proxy.program, &arguments, &cores, &log)?;
        let sample = self.measure(&mut process, kind, shape, port).await;
        process.stop().await;
        sample.map_err(|error| {
            let log = fs::read_to_string(&log).unwrap_or_default();
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(20)..].join("\n");
            anyhow!("{kind}, {shape}: {error:#}\n{tail}")
        })
    }

    async fn measure(&self, process: &mut Process, kind: Kind, shape: Shape, port: u16) -> Result<Sample> {
        let scenario = self.options.scenario;
        let reply = probe::first_reply(process, port, scenario).await?;
        if scenario == Scenario::Guarded && kind != Kind::Relay {
            probe::ensure_guarded(&reply)?;
        }
        if kind.keys() > 1 {
            use_every_key(port, kind.keys()).await?;
        }

        let path = if shape == Shape::Stream { backend::STREAM } else { backend::UNARY };
        let mut load = Load::start(Client::new(port, path, scenario, kind.keys())?, shape).await?;
        sleep(WARM_UP).await;
        let members = process.members()?;

        // The load runs on this thread, so it stands still while the counts and clocks are read.
        load.tally().borrow_mut().latency.reset();
        let (opened, cpu_before) = (Instant::now(), members.cpu_time()?);
        sleep(self.options.window).await;
        let (window, cpu) = (opened.elapsed(), members.cpu_time()?.saturating_sub(cpu_before));
        let latency = load.tally().borrow().latency.clone();

        load.finish().await;
        process.ensure_running()?;
        let tally = load.tally().borrow();
        if let Some(error) = &tally.first_failure {
            eprintln!("{kind}, {shape}: {} failed; the first: {error:#}", tally.failed);
        }
        ensure!(!latency.is_empty(), "no {} succeeded in the window", shape.unit());
        let count = latency.len() as f64;
        Ok(Sample {
            cpu_micros: cpu.as_secs_f64() * 1e6 / count,
            per_second: count / window.as_secs_f64(),
            p50_micros: latency.value_at_quantile(0.5) as f64 / 1e3,
            p99_micros: latency.value_at_quantile(0.99) as f64 / 1e3,
            peak_mib: members.peak_resident_kib()? as f64 / 1024.0,
            busy: cpu.div_duration_f64(window),
            failed: tally.failed,
        })
    }
}

/// Makes a call with each key, so that the proxy holds a quota for all of them.
async fn use_every_key(port: u16, keys: usize) -> Result<()> {
    let client = Client::new(port, backend::UNARY, Scenario::Guarded, keys)?;
    let mut load = Load::start(client, Shape::Multiplexed).await?;
    let started = Instant::now();
    while load.tally().borrow().latency.len() < keys as u64 && load.tally().borrow().failed == 0 {
        ensure!(started.elapsed() < KEYS_DEADLINE, "{keys} keys were not all used in {KEYS_DEADLINE:?}");
        sleep(Duration::from_millis(20)).await;
    }
    load.finish().await;
    let failure = load.tally().borrow_mut().first_failure.take();
    failure.map_or(Ok(()), |error| Err(error.context("a call failed while the keys were first used")))
}
