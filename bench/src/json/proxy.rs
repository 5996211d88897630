//! Finds and starts the proxies under test.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::ValueEnum;
use tempfile::TempDir;

use super::call::Call;
use super::options::Options;
use super::order::Schema;
use crate::cores::Cores;
use crate::gateway::{Scenario, backend};
use crate::process::{self, Process};
use crate::{arguments, program, socket, template};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Kind {
    Weft,
    Envoy,
}

pub struct Proxies {
    pub cores: Cores,
    programs: Vec<(Kind, PathBuf)>,
    backend: u16,
    /// Holds the descriptors, and the files of the one proxy that runs at a time.
    dir: TempDir,
}

impl Proxies {
    /// Finds every program up front, so that a missing one does not end a run halfway. Starts the backend.
    pub fn find(options: &Options, schema: &Schema) -> Result<Self> {
        let (mut programs, only) = (Vec::new(), &options.only);
        if only.is_empty() || only.contains(&Kind::Weft) {
            programs.push((Kind::Weft, program::weft(options.weft.as_deref())?));
        }
        match program::find("envoy") {
            None if only.is_empty() => eprintln!("envoy is not on PATH: leaving it out"),
            envoy if only.is_empty() || only.contains(&Kind::Envoy) => {
                programs.push((Kind::Envoy, envoy.context("envoy is not on PATH")?));
            }
            _ => {}
        }
        let (cores, dir) = (Cores::claim()?, process::scratch()?);
        fs::write(dir.path().join("order.binpb"), &schema.descriptors)?;
        Ok(Self { cores, programs, backend: backend::start(Scenario::Bare)?, dir })
    }

    pub fn kinds(&self) -> impl Iterator<Item = Kind> {
        self.programs.iter().map(|(kind, _)| *kind)
    }

    pub fn versions(&self) -> String {
        let version = |(kind, path): &(Kind, PathBuf)| {
            Some(format!("{} {}", arguments::name(kind), program::version(path, "--version")?))
        };
        self.programs.iter().filter_map(version).collect::<Vec<_>>().join(", ")
    }

    /// Gives a fresh proxy, which may still be starting, and its port.
    pub fn start(&self, kind: Kind, call: Call) -> Result<(Process, u16)> {
        let (file, arguments): (_, &[_]) = match kind {
            Kind::Weft => ("weft-json.yaml", &["up", "--config"]),
            Kind::Envoy => {
                ("envoy-json.yaml", &["--concurrency", "1", "--disable-hot-restart", "-l", "warn", "-c"])
            }
        };
        let (dir, port) = (self.dir.path(), socket::free_port()?);
        let text = template::read(file, &[("#json", call.is_json()), ("#web", call.is_web())])?
            .replace("@PORT@", &port.to_string())
            .replace("@BACKEND@", &self.backend.to_string())
            .replace("@DIR@", &dir.to_string_lossy());
        let settings = dir.join(file);
        fs::write(&settings, text)?;

        let (_, program) = self.programs.iter().find(|(it, _)| *it == kind).context("it was not selected")?;
        let mut arguments: Vec<_> = arguments.iter().map(ToString::to_string).collect();
        arguments.push(settings.display().to_string());
        Ok((Process::start(program, &arguments, &self.cores.for_server(1), &dir.join("log"))?, port))
    }
}
