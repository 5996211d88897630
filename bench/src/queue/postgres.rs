//! The PostgreSQL that bench/queue has started.

use std::process::Command;

use anyhow::{Context, Result};
use nix::unistd::Pid;

use super::options::Options;
use crate::process::Members;
use crate::program;

pub struct Postgres {
    url: String,
    postmaster: Pid,
}

impl Postgres {
    /// The processes that it starts later inherit the cores.
    pub fn adopt(options: &Options, cores: &str) -> Result<Self> {
        let postgres = Self { url: options.postgres.clone(), postmaster: Pid::from_raw(options.postmaster) };
        postgres.members()?.move_to(cores)?;
        Ok(postgres)
    }

    pub fn members(&self) -> Result<Members> {
        Members::family(self.postmaster)
    }

    /// Gives the URL of an empty database.
    pub fn fresh_database(&self) -> Result<String> {
        self.execute("CREATE DATABASE bench")?;
        Ok(format!("{}/bench", self.url.rsplit_once('/').context("the URL names no database")?.0))
    }

    /// Leaves no vacuum or checkpoint to run during another row.
    pub fn clear(&self) -> Result<()> {
        self.execute("DROP DATABASE IF EXISTS bench WITH (FORCE)")
    }

    fn execute(&self, statement: &str) -> Result<()> {
        program::run(Command::new("psql").args(["--no-psqlrc", "--command", statement, &self.url]))
    }
}
