//! Finds and starts the servers under test.

use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, fs};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use tempfile::TempDir;

use super::client::{Client, Protocol};
use super::instance::Instance;
use super::options::Options;
use crate::cores::Cores;
use crate::load::Load;
use crate::process::{self, Process};
use crate::{arguments, jvm, program, socket, template};

const EUREKA_JAR: &str = "tools/eureka/server.jar";
/// Eureka takes minutes on a slow machine.
const START_LIMIT: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Kind {
    Weft,
    Etcd,
    /// Weft through /eureka
    WeftEureka,
    Eureka,
}

impl Kind {
    pub fn protocol(self) -> Protocol {
        match self {
            Self::Weft => Protocol::Weft,
            Self::Etcd => Protocol::Etcd,
            Self::WeftEureka | Self::Eureka => Protocol::Eureka,
        }
    }

    /// The server that one of Weft's rows is compared with.
    pub fn peer(self) -> Option<Self> {
        match self {
            Self::Weft => Some(Self::Etcd),
            Self::WeftEureka => Some(Self::Eureka),
            Self::Etcd | Self::Eureka => None,
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&arguments::name(self))
    }
}

pub struct Servers {
    pub cores: Cores,
    programs: Vec<(Kind, PathBuf)>,
    warm_up: Duration,
}

pub struct Server {
    pub kind: Kind,
    pub port: u16,
    pub process: Process,
    _dir: TempDir,
}

impl Servers {
    /// Finds every program up front, so that a missing one does not end a run halfway.
    pub fn find(options: &Options) -> Result<Self> {
        let locate = |kind| match kind {
            Kind::Weft | Kind::WeftEureka => program::weft(options.weft.as_deref()),
            Kind::Etcd => program::debian("etcd", "etcd-server"),
            Kind::Eureka => {
                let jar = program::built(EUREKA_JAR);
                ensure!(jar.exists(), "{} is missing: bench/discovery builds it", jar.display());
                program::debian("java", "default-jdk-headless")
            }
        };
        let programs = options.kinds().map(|kind| Ok((kind, locate(kind)?))).collect::<Result<_>>()?;
        Ok(Self { cores: Cores::claim()?, programs, warm_up: options.warm_up })
    }

    pub fn versions(&self) -> String {
        let version = |(kind, path): &(Kind, PathBuf)| {
            let version = program::version(path, "--version")?;
            if *kind != Kind::Eureka {
                return Some(format!("{kind} {version}"));
            }
            let library = |name| jvm::library(&program::built(EUREKA_JAR), name);
            let (spring, core) = (library("spring-cloud-netflix-eureka-server")?, library("eureka-core")?);
            Some(format!("{spring} on java {version}, with {core}"))
        };
        self.programs.iter().filter_map(version).collect::<Vec<_>>().join(", ")
    }

    /// Runs `work` once a fresh server answers.
    pub async fn with<T>(&self, kind: Kind, work: impl AsyncFnOnce(&Server) -> Result<T>) -> Result<T> {
        let mut server = self.start(kind)?;
        let outcome = async {
            let port = server.port;
            let ask = async || Client::connect(kind.protocol(), port).await?.list("nobody").await;
            server.process.first_success_within(START_LIMIT, ask).await?;
            work(&server).await
        };
        let outcome = outcome.await;
        server.process.stop(outcome).await.with_context(|| kind.to_string())
    }

    /// A JVM must go through this before it is measured. It repeats `call` with an instance of its own,
    /// and gives a line for the report.
    pub async fn warm_up(
        &self,
        server: &Server,
        call: impl AsyncFn(&mut Client, &Instance) -> Result<()> + 'static,
    ) -> Result<String> {
        if server.kind != Kind::Eureka {
            return Ok(String::new());
        }
        let (mut client, instance) = (server.connect().await?, Instance::of("warm-up", 0));
        client.register(&instance).await?;
        let mut load = Load::new()?;
        load.repeat(async move |progress| {
            call(&mut client, &instance).await.map(|()| progress.succeed(Duration::ZERO))
        });
        jvm::warm_up(&server.kind.to_string(), &server.process, &self.cores, load, self.warm_up).await
    }

    fn start(&self, kind: Kind) -> Result<Server> {
        let (dir, port) = (process::scratch()?, socket::free_port()?);
        let settings = dir.path().join("settings.yaml").display().to_string();
        let (file, arguments) = match kind {
            Kind::Weft | Kind::WeftEureka => {
                ("weft-discovery.yaml", vec!["up".into(), format!("--config={settings}")])
            }
            Kind::Etcd => ("etcd.yaml", vec![format!("--config-file={settings}")]),
            Kind::Eureka => {
                let arguments = vec![
                    // It starts on two cores, but must choose its collector for the one that it keeps.
                    "-XX:ActiveProcessorCount=1".into(),
                    format!("-Djava.io.tmpdir={}", dir.path().display()),
                    "-jar".into(),
                    program::built(EUREKA_JAR).display().to_string(),
                    format!("--spring.config.location=file:{settings}"),
                ];
                ("eureka.yaml", arguments)
            }
        };
        let text = template::read(file, &[])?
            .replace("@PORT@", &port.to_string())
            .replace("@PEER@", &socket::free_port()?.to_string())
            .replace("@DIR@", &dir.path().to_string_lossy());
        fs::write(&settings, text)?;

        let (_, program) = self.programs.iter().find(|(it, _)| *it == kind).context("it was not selected")?;
        let cores = if kind == Kind::Eureka { self.cores.both() } else { self.cores.for_server(1) };
        let process = Process::start(program, &arguments, &cores, &dir.path().join("log"))?;
        Ok(Server { kind, port, process, _dir: dir })
    }
}

impl Server {
    pub async fn connect(&self) -> Result<Client> {
        Client::connect(self.kind.protocol(), self.port).await
    }
}
