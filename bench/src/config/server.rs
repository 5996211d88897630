//! Finds and starts the servers under test.

use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use tempfile::TempDir;

use super::options::{Options, Part};
use super::repository::Repository;
use crate::cores::Cores;
use crate::process::{self, Process};
use crate::{arguments, jvm, program, socket, template};

const SPRING_JAR: &str = "tools/spring/server.jar";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Kind {
    Weft,
    SpringGit,
    SpringNative,
    Etcd,
}

impl Kind {
    pub fn name(self) -> String {
        arguments::name(&self)
    }

    pub fn http_prefix(self) -> &'static str {
        if self == Self::Weft { "/config" } else { "" }
    }
}

pub struct Servers {
    pub cores: Cores,
    weft: PathBuf,
    java: Option<PathBuf>,
    etcd: Option<PathBuf>,
}

pub struct Server {
    pub kind: Kind,
    pub port: u16,
    pub started: Instant,
    pub process: Process,
    _dir: TempDir,
}

impl Servers {
    /// Finds every program up front, so that a missing one does not end a run halfway.
    pub fn find(options: &Options) -> Result<Self> {
        let peer =
            |part, name, package| options.runs(part).then(|| program::debian(name, package)).transpose();
        let java = peer(Part::Reads, "java", "default-jdk-headless")?;
        let jar = program::built(SPRING_JAR);
        ensure!(java.is_none() || jar.exists(), "{} is missing: bench/config builds it", jar.display());
        let etcd = peer(Part::Push, "etcd", "etcd-server")?;
        Ok(Self { cores: Cores::claim()?, weft: program::weft(options.weft.as_deref())?, java, etcd })
    }

    pub fn versions(&self) -> String {
        let programs =
            [("weft", Some(&self.weft)), ("java", self.java.as_ref()), ("etcd", self.etcd.as_ref())];
        let version = |(name, path): (_, Option<&PathBuf>)| {
            Some(format!("{name} {}", program::version(path?, "--version")?))
        };
        let spring = self
            .java
            .as_ref()
            .and_then(|_| jvm::library(&program::built(SPRING_JAR), "spring-cloud-config-server"));
        programs.into_iter().filter_map(version).chain(spring).collect::<Vec<_>>().join(", ")
    }

    /// Runs `work` against a fresh server, which may still be starting.
    pub async fn with<T>(
        &self,
        kind: Kind,
        repository: Option<&Repository>,
        work: impl AsyncFnOnce(&mut Server) -> Result<T>,
    ) -> Result<T> {
        let mut server = self.start(kind, repository)?;
        let outcome = work(&mut server).await;
        server.process.stop(outcome).await.with_context(|| kind.name())
    }

    fn start(&self, kind: Kind, repository: Option<&Repository>) -> Result<Server> {
        let (dir, port) = (process::scratch()?, socket::free_port()?);
        let settings = dir.path().join("settings.yaml").display().to_string();
        let (program, file, arguments) = match kind {
            Kind::Weft => {
                (Some(&self.weft), "weft-config.yaml", vec!["up".into(), format!("--config={settings}")])
            }
            Kind::Etcd => (self.etcd.as_ref(), "etcd.yaml", vec![format!("--config-file={settings}")]),
            Kind::SpringGit | Kind::SpringNative => {
                let arguments = vec![
                    format!("-Djava.io.tmpdir={}", dir.path().display()),
                    "-jar".into(),
                    program::built(SPRING_JAR).display().to_string(),
                    format!("--spring.config.location=file:{settings}"),
                ];
                (self.java.as_ref(), "spring.yaml", arguments)
            }
        };
        let native = kind == Kind::SpringNative;
        let text = template::read(file, &[("#git", repository.is_some() && !native), ("#native", native)])?
            .replace("@PORT@", &port.to_string())
            .replace("@PEER@", &socket::free_port()?.to_string())
            .replace("@DIR@", &dir.path().to_string_lossy())
            .replace("@REPOSITORY@", &repository.map(|it| it.path().to_string_lossy()).unwrap_or_default());
        fs::write(&settings, text)?;

        let (program, started) = (program.context("its part was not selected")?, Instant::now());
        let process =
            Process::start(program, &arguments, &self.cores.for_server(1), &dir.path().join("log"))?;
        Ok(Server { kind, port, started, process, _dir: dir })
    }
}
