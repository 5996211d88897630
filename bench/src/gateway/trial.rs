//! One measurement: a fresh proxy, a warm-up and a window.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio::time::sleep;

use super::client::Client;
use super::collector::Collector;
use super::credentials::Credentials;
use super::options::Options;
use super::proxy::{Kind, Proxy};
use super::shape::Shape;
use super::tls::Tls;
use super::{backend, config, load, plain_http, probe};
use crate::cores::Cores;
use crate::http1::Connection;
use crate::load::Load;
use crate::process::Process;
use crate::sample::Sample;
use crate::{process, socket};

const WARM_UP: Duration = Duration::from_millis(500);
/// A round of its calls takes up to a second, and the first opens the connections to the backend.
const CROWD_WARM_UP: Duration = Duration::from_secs(2);
/// Well inside the quota's period, so that the first key is still live when the window opens.
const KEYS_DEADLINE: Duration = Duration::from_secs(30);

pub struct Bench<'a> {
    pub options: &'a Options,
    pub cores: Cores,
    pub credentials: Option<Credentials>,
    pub backend: u16,
    pub http_backend: u16,
    pub collector: Collector,
    pub tls: Option<Tls>,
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
        let mut load = if shape == Shape::Http1 {
            let call = async || plain_http::call(&mut Connection::open(port).await?, port, 0).await;
            process.first_success(call).await?;
            plain_http::start_load(port, shape.connections()).await?
        } else {
            self.start_grpc_load(process, kind, shape, port).await?
        };
        sleep(if shape == Shape::Crowd { CROWD_WARM_UP } else { WARM_UP }).await;
        let sample = load.window(process, self.options.window).await?;
        load.finish().await;
        process.ensure_running()?;
        load.conclude(sample, &format!("{kind}, {shape}"))
    }

    async fn start_grpc_load(
        &self,
        process: &mut Process,
        kind: Kind,
        shape: Shape,
        port: u16,
    ) -> Result<Load> {
        let scenario = self.options.scenario;
        let credentials = self.credentials.as_ref().filter(|_| kind.gets_tokens(scenario));
        let tokens = credentials.map_or(&[][..], |credentials| &credentials.tokens);
        let client = |path, keys| Ok(Client::new(port, path, scenario, keys)?.with_tls(self.tls.as_ref()));
        let inspector = client(backend::INSPECT, 1)?.with_tokens(tokens.get(..1).unwrap_or_default());
        let reply = probe::first_reply(process, inspector).await?;
        if scenario.is_guarded() && kind != Kind::Relay {
            probe::ensure_guarded(&reply)?;
        }
        if let Some(credentials) = credentials.filter(|_| kind.authenticates(scenario)) {
            probe::ensure_authenticated(&reply, || client(backend::INSPECT, 1), credentials).await?;
        }
        if kind.keys() > 1 {
            use_every_key(client(backend::UNARY, kind.keys())?, kind.keys()).await?;
        }

        let path = if shape == Shape::Stream { backend::STREAM } else { backend::UNARY };
        let client = client(path, kind.keys())?.with_tokens(tokens);
        load::start(if shape == Shape::Headers { client.with_varied_headers()? } else { client }, shape).await
    }
}

/// Makes a call with each key, so that the proxy holds a quota for all of them.
async fn use_every_key(client: Client, keys: usize) -> Result<()> {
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
