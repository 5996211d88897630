//! Starts Weft on a folder that outlasts it, and reads its metrics.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};

use super::api::Client;
use crate::cores::Cores;
use crate::process::Process;
use crate::{http1, socket, template};

pub struct Launcher<'a> {
    pub weft: PathBuf,
    pub cores: &'a Cores,
}

pub struct Server {
    pub gateway: u16,
    pub mesh: u16,
    pub admin: u16,
    pub started: Instant,
    pub process: Process,
}

impl Launcher<'_> {
    /// Runs `work` once the gateway serves the user service. `echo` is the port of a backend to route to.
    pub async fn with<T>(
        &self,
        dir: &Path,
        echo: Option<u16>,
        work: impl AsyncFnOnce(&mut Server) -> Result<T>,
    ) -> Result<T> {
        let mut server = self.start(dir, echo)?;
        let outcome = async {
            let gateway = server.gateway;
            let check = async || Client::connect(gateway).await?.expect_available("nobody-yet", true).await;
            server.process.first_success(check).await?;
            work(&mut server).await
        };
        let outcome = outcome.await;
        server.process.stop(outcome).await
    }

    fn start(&self, dir: &Path, echo: Option<u16>) -> Result<Server> {
        let (gateway, mesh, admin) = (socket::free_port()?, socket::free_port()?, socket::free_port()?);
        let text = template::read("weft-users.yaml", &[("#echo", echo.is_some())])?
            .replace("@GATEWAY@", &gateway.to_string())
            .replace("@MESH@", &mesh.to_string())
            .replace("@ADMIN@", &admin.to_string())
            .replace("@BACKEND@", &echo.unwrap_or_default().to_string())
            .replace("@DIR@", &dir.to_string_lossy());
        let settings = dir.join("settings.yaml");
        fs::write(&settings, text)?;

        let (arguments, started) =
            (["up".into(), format!("--config={}", settings.display())], Instant::now());
        let process = Process::start(&self.weft, &arguments, &self.cores.for_server(1), &dir.join("log"))?;
        Ok(Server { gateway, mesh, admin, started, process })
    }
}

/// Checks of a username so far, by what answered them.
#[derive(Default)]
pub struct NameChecks {
    pub filter: u64,
    pub database: u64,
}

impl NameChecks {
    pub async fn read(admin: u16) -> Result<Self> {
        let body = http1::Connection::open(admin).await?.get(&http1::request(admin, "/metrics")).await?;
        let text = str::from_utf8(&body)?;
        let count = |by| {
            let name = format!("weft_user_name_checks_total{{by=\"{by}\"}} ");
            let value = text.lines().find_map(|line| line.strip_prefix(&name)?.parse().ok());
            value.with_context(|| format!("the metrics lack {name}"))
        };
        Ok(Self { filter: count("filter")?, database: count("database")? })
    }
}
