//! One measurement: a fresh proxy, a warm-up and a window.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio::time::sleep;

use super::client::Client;
use super::collector::Collector;
use super::credentials::Credentials;
use super::options::{Options, Scenario};
use super::proxy::{Kind, Proxy};
use super::shape::Shape;
use super::{backend, config, load, probe};
use crate::cores::Cores;
use crate::process::Process;
use crate::sample::Sample;
use crate::{process, socket};

const WARM_UP: Duration = Duration::from_millis(500);
/// Well inside the quota's period, so that the first key is still live when the window opens.
const KEYS_DEADLINE: Duration = Duration::from_secs(30);

pub struct Bench<'a> {
    pub options: &'a Options,
    pub cores: Cores,
    pub credentials: Option<Credentials>,
    pub backend: u16,
    pub collector: Collector,
}

impl Bench<'_> {
    pub async fn trial(&self, proxy: &Proxy, shape: Shape) -> Result<Sample> {
        let kind = proxy.kind;
        let dir = process::scratch()?;
        let log = dir.path().join("log");
        let port = socket::free_port()?;
        let arguments = config::prepare(kind, shape, self, dir.path(), port)?;
        let cores = self.cores.for_server(if kind.is_weft() { self.options.workers } else { 1 });

        let variables = self.collector.variables().into_iter().filter(|_| kind == Kind::WeftTraced);
        let command = Vec::from_iter(variables.chain([proxy.program.display().to_string()]).chain(arguments));
        let mut process = Process::start("env".as_ref(), &command, &cores, &log)?;
        let sample = self.measure(&mut process, kind, shape, port).await;
        let sample = process.stop(sample).await.with_context(|| format!("{kind}, {shape}"))?;
        ensure!(self.collector.has_spans() || kind != Kind::WeftTraced, "{kind} sent no spans");
        Ok(sample)
    }

    async fn measure(&self, process: &mut Process, kind: Kind, shape: Shape, port: u16) -> Result<Sample> {
        let scenario = self.options.scenario;
        let credentials = self.credentials.as_ref().filter(|_| kind.gets_tokens(scenario));
        let tokens = credentials.map_or(&[][..], |credentials| &credentials.tokens);
        let reply = probe::first_reply(process, port, scenario, tokens).await?;
        if scenario.is_guarded() && kind != Kind::Relay {
            probe::ensure_guarded(&reply)?;
        }
        if let Some(credentials) = credentials.filter(|_| kind.authenticates(scenario)) {
            probe::ensure_authenticated(&reply, port, credentials).await?;
        }
        if kind.keys() > 1 {
            use_every_key(port, kind.keys()).await?;
        }

        let path = if shape == Shape::Stream { backend::STREAM } else { backend::UNARY };
        let mut load =
            load::start(Client::new(port, path, scenario, kind.keys())?.with_tokens(tokens), shape).await?;
        sleep(WARM_UP).await;
        let sample = load.window(process, self.options.window).await?;
        load.finish().await;
        process.ensure_running()?;
        load.conclude(sample, &format!("{kind}, {shape}"))
    }
}

/// Makes a call with each key, so that the proxy holds a quota for all of them.
async fn use_every_key(port: u16, keys: usize) -> Result<()> {
    let client = Client::new(port, backend::UNARY, Scenario::Guarded, keys)?;
    let mut load = load::start(client, Shape::Multiplexed).await?;
    let started = Instant::now();
    while load.tally().borrow().latency.len() < keys as u64 && load.tally().borrow().failed == 0 {
        ensure!(started.elapsed() < KEYS_DEADLINE, "{keys} keys were not all used in {KEYS_DEADLINE:?}");
        sleep(Duration::from_millis(20)).await;
    }
    load.finish().await;
    let failure = load.tally().borrow_mut().first_failure.take();
    failure.map_or(Ok(()), |error| Err(error.context("a call failed while the keys were first used")))
}
