//! The proxies under test, and where their programs are.

use std::path::PathBuf;
use std::{env, fmt};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use super::options::{Options, Scenario};
use crate::{arguments, program};

/// A row of the table.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Kind {
    Weft,
    WeftBaseline,
    WeftKeys,
    WeftLarge,
    WeftTraced,
    WeftLogged,
    WeftHeader,
    WeftUser,
    Haproxy,
    HaproxyCached,
    Nghttpx,
    Nginx,
    Envoy,
    Relay,
}

impl Kind {
    pub fn is_weft(self) -> bool {
        !self.is_peer() && self != Self::Relay
    }

    pub fn is_peer(self) -> bool {
        matches!(self, Self::Haproxy | Self::HaproxyCached | Self::Nghttpx | Self::Nginx | Self::Envoy)
    }

    /// Distinct API keys in the load.
    pub fn keys(self) -> usize {
        if matches!(self, Self::WeftKeys | Self::WeftLarge) { 100_000 } else { 1 }
    }

    pub fn routes(self) -> usize {
        if self == Self::WeftLarge { 1_000 } else { 1 }
    }

    pub fn authenticates(self, scenario: Scenario) -> bool {
        scenario == Scenario::Jwt || self == Self::WeftUser
    }

    pub fn gets_tokens(self, scenario: Scenario) -> bool {
        self.authenticates(scenario) || self == Self::WeftHeader
    }

    fn runs_in(self, scenario: Scenario) -> bool {
        match self {
            Self::WeftKeys | Self::WeftLarge | Self::WeftTraced | Self::WeftLogged => {
                scenario == Scenario::Guarded
            }
            Self::WeftHeader | Self::WeftUser => scenario == Scenario::User,
            Self::Haproxy | Self::Envoy => scenario != Scenario::User,
            Self::HaproxyCached => scenario == Scenario::Jwt,
            Self::Nghttpx => scenario == Scenario::Bare,
            Self::Nginx | Self::Relay => matches!(scenario, Scenario::Bare | Scenario::Guarded),
            Self::Weft | Self::WeftBaseline => true,
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&arguments::name(self))
    }
}

pub struct Proxy {
    pub kind: Kind,
    pub program: PathBuf,
}

/// Finds every program up front, so that a missing one does not end a run halfway.
pub fn select(options: &Options) -> Result<Vec<Proxy>> {
    let mut proxies = Vec::new();
    for &kind in Kind::value_variants() {
        let runs = match kind {
            Kind::WeftBaseline => options.baseline.is_some(),
            Kind::Relay if options.tls => false,
            _ => kind.runs_in(options.scenario),
        };
        if options.only.contains(&kind) {
            ensure!(
                runs,
                "{kind} has no part in this run of the {} scenario",
                arguments::name(&options.scenario)
            );
        } else if !runs || !options.only.is_empty() {
            continue;
        } else if kind == Kind::Envoy && program::find("envoy").is_none() {
            eprintln!("envoy is not on PATH: leaving it out");
            continue;
        }
        proxies.push(Proxy { kind, program: locate(kind, options)? });
    }
    Ok(proxies)
}

fn locate(kind: Kind, options: &Options) -> Result<PathBuf> {
    let debian = |package| program::debian(&kind.to_string(), package);
    match kind {
        Kind::Haproxy | Kind::HaproxyCached => program::debian("haproxy", "haproxy"),
        Kind::Nghttpx => debian("nghttp2-proxy"),
        Kind::Nginx => debian("nginx"),
        Kind::Envoy => program::find("envoy").context("envoy is not on PATH"),
        Kind::Relay => Ok(env::current_exe()?),
        Kind::WeftBaseline => program::weft(options.baseline.as_deref()),
        _ => program::weft(options.weft.as_deref()),
    }
}

impl Proxy {
    pub fn version(&self) -> Option<String> {
        let flag = if matches!(self.kind, Kind::Haproxy | Kind::Nginx) { "-v" } else { "--version" };
        program::version(&self.program, flag)
    }
}
