//! Finds and starts the servers of a row, with the client that drives them.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::net::TcpStream;

use super::beanstalkd::Beanstalkd;
use super::bullmq::{self, Bullmq};
use super::options::Options;
use super::plan::{Pace, Plan};
use super::postgres::Postgres;
use super::record::Record;
use super::run;
use super::system::System;
use super::weft::Weft;
use crate::cores::Cores;
use crate::process::{self, Members, Process};
use crate::{program, socket, template};

pub struct Servers {
    pub cores: Cores,
    weft: PathBuf,
    beanstalkd: PathBuf,
    redis: PathBuf,
    node: PathBuf,
    postgres: Postgres,
}

pub struct Server<'a> {
    driver: Driver,
    processes: &'a [Process],
    postgres: Option<&'a Postgres>,
}

enum Driver {
    Weft(Weft),
    Beanstalkd(Beanstalkd),
    Bullmq(Bullmq),
}

impl Server<'_> {
    pub async fn run(&mut self, plan: Plan) -> Result<Record> {
        match &mut self.driver {
            Driver::Weft(client) => run::drive(client, plan).await,
            Driver::Beanstalkd(client) => run::drive(client, plan).await,
            Driver::Bullmq(driver) => driver.run(plan).await,
        }
    }

    pub async fn warm_up(&mut self) -> Result<()> {
        // Node's JIT compiler needs longer.
        let length =
            Duration::from_millis(if matches!(self.driver, Driver::Bullmq(_)) { 2_000 } else { 300 });
        self.run(Plan { pace: Pace::FlatOut(4), consumers: 16, batch: 4, length }).await.map(drop)
    }

    pub fn weft(&mut self) -> Result<&mut Weft> {
        let Driver::Weft(client) = &mut self.driver else { bail!("this part is for Weft alone") };
        Ok(client)
    }

    /// The store's processes too.
    pub fn members(&self) -> Result<Members> {
        self.processes.iter().map(Process::members).chain(self.postgres.map(Postgres::members)).collect()
    }
}

impl Servers {
    /// Finds every program up front, so that a missing one does not end a run halfway.
    pub fn find(options: &Options) -> Result<Self> {
        let cores = Cores::claim()?;
        Ok(Self {
            weft: program::weft(options.weft.as_deref())?,
            beanstalkd: program::debian("beanstalkd", "beanstalkd")?,
            redis: program::debian("redis-server", "redis-server")?,
            node: program::debian("node", "nodejs")?,
            postgres: Postgres::adopt(options, &cores.for_server(1))?,
            cores,
        })
    }

    pub fn versions(&self) -> String {
        let programs = [
            ("weft", &*self.weft, "--version"),
            ("beanstalkd", &self.beanstalkd, "-v"),
            ("redis", &self.redis, "--version"),
            ("postgres", Path::new("psql"), "--version"),
            ("node", &self.node, "--version"),
        ];
        let version = |(name, path, flag)| Some(format!("{name} {}", program::version(path, flag)?));
        programs.into_iter().filter_map(version).chain(bullmq::version()).collect::<Vec<_>>().join(", ")
    }

    /// Runs `work` against fresh servers with an empty store.
    pub async fn with<T>(
        &self,
        system: System,
        work: impl AsyncFnOnce(&mut Server) -> Result<T>,
    ) -> Result<T> {
        let (dir, mut processes) = (process::scratch()?, Vec::new());
        let postgres = (system == System::WeftPostgres).then_some(&self.postgres);
        let mut outcome = match self.start(system, dir.path(), &mut processes).await {
            Ok(driver) => work(&mut Server { driver, processes: &processes, postgres }).await,
            Err(error) => Err(error),
        };
        while let Some(process) = processes.pop() {
            outcome = process.stop(outcome).await;
        }
        postgres.map(Postgres::clear).transpose()?;
        outcome.with_context(|| system.name())
    }

    async fn start(&self, system: System, dir: &Path, processes: &mut Vec<Process>) -> Result<Driver> {
        let mut launch = async |name: &str, program, arguments: &[String], port| {
            let log = dir.join(format!("{name}.log"));
            let mut process = Process::start(program, arguments, &self.cores.for_server(1), &log)?;
            let listens =
                process.first_success(async || Ok(TcpStream::connect(socket::loopback(port)).await?)).await;
            processes.push(process);
            listens.map(drop)
        };
        let port = socket::free_port()?;
        if system.is_beanstalkd() {
            let millis = if system.is_relaxed() { 50 } else { 0 };
            let arguments = [
                "-l127.0.0.1".into(),
                format!("-p{port}"),
                format!("-b{}", dir.display()),
                format!("-f{millis}"),
            ];
            launch("beanstalkd", &self.beanstalkd, &arguments, port).await?;
            return Ok(Driver::Beanstalkd(Beanstalkd::connect(port).await?));
        }
        if system.uses_redis() {
            launch("redis", &self.redis, &[settings("redis.conf", system, dir, port, "")?], port).await?;
        }
        let store = match system {
            _ if system.is_bullmq() => return Ok(Driver::Bullmq(Bullmq::start(&self.node, port)?)),
            _ if system.uses_redis() => format!("redis://{}", socket::loopback(port)),
            System::WeftPostgres => self.postgres.fresh_database()?,
            _ => String::new(),
        };
        let port = socket::free_port()?;
        let config = format!("--config={}", settings("weft-queue.yaml", system, dir, port, &store)?);
        launch("weft", &self.weft, &["up".into(), config], port).await?;
        let weft = processes.last_mut().context("Weft was not started")?;
        Ok(Driver::Weft(weft.first_success(async || Weft::connect(port).await).await?))
    }
}

/// Fills in a template, and gives the file's path.
fn settings(file: &str, system: System, dir: &Path, port: u16, store: &str) -> Result<String> {
    let marks = [
        ("#postgres", system == System::WeftPostgres),
        ("#redis", system.uses_redis()),
        ("#relaxed", system.is_relaxed()),
        ("#strict", !system.is_relaxed()),
    ];
    let text = template::read(file, &marks)?
        .replace("@PORT@", &port.to_string())
        .replace("@DIR@", &dir.to_string_lossy())
        .replace("@STORE@", store);
    let path = dir.join(file);
    fs::write(&path, text)?;
    Ok(path.display().to_string())
}
