//! The certificates of one process, and the metric of their expiry.

use std::{fmt, path::PathBuf};

use anyhow::anyhow;
use prometheus_client::{collector::Collector, encoding::DescriptorEncoder, metrics::MetricType};
use weft_tls::{Acceptor, ClientFiles, Connector, ServerFiles};

use super::{Role, Up};
use crate::settings::Settings;

#[derive(Clone)]
pub(super) struct Certificates {
    pub(super) gateway: Option<Acceptor>,
    pub(super) mesh: Option<Acceptor>,
    pub(super) admin: Option<Acceptor>,
    pub(super) client: Connector,
    /// Only for the metric. sqlx reads these files itself, and reports their faults.
    database: Option<Connector>,
}

impl Certificates {
    /// A port that this process does not open needs no files.
    pub(super) fn load(up: &Up, settings: &Settings) -> anyhow::Result<Self> {
        let port = |name: &str, files: &Option<ServerFiles>, is_open: bool| {
            let loaded = files.as_ref().filter(|_| is_open).map(Acceptor::new).transpose();
            loaded.map_err(|cause| anyhow!("tls.{name}: {cause}"))
        };
        let tls = &settings.tls;
        Ok(Self {
            gateway: port("gateway", &tls.gateway, up.runs(Role::Gateway))?,
            mesh: port("mesh", &tls.mesh, up.runs_control())?,
            admin: port("admin", &tls.admin, true)?,
            client: Connector::new(&tls.client()).map_err(|cause| anyhow!("tls.client: {cause}"))?,
            database: Connector::new(&database_files(settings)).ok(),
        })
    }
}

fn database_files(settings: &Settings) -> ClientFiles {
    settings.database.0.as_deref().map(weft_store::postgres_files).unwrap_or_default()
}

/// Every private key that the settings or the environment name, whichever roles run.
pub(super) fn key_files(settings: &Settings) -> Vec<PathBuf> {
    let tls = &settings.tls;
    let ports = [&tls.gateway, &tls.mesh, &tls.admin].into_iter().flatten().map(|files| files.key.clone());
    let clients = [tls.client(), ClientFiles::from_env(), database_files(settings)];
    ports.chain(clients.into_iter().filter_map(|files| files.key)).collect()
}

impl Collector for Certificates {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let uses = [
            ("gateway", "gateway_client_ca", self.gateway.as_ref().map(Acceptor::expiry)),
            ("mesh", "mesh_client_ca", self.mesh.as_ref().map(Acceptor::expiry)),
            ("admin", "admin_client_ca", self.admin.as_ref().map(Acceptor::expiry)),
            ("client", "client_ca", Some(self.client.expiry())),
            ("database", "database_ca", self.database.as_ref().map(Connector::expiry)),
        ];
        let help = "When the first certificate of a file ends, in Unix time.";
        let mut family =
            encoder.encode_descriptor("tls_certificate_expiry_seconds", help, None, MetricType::Gauge)?;
        for (own, ca, expiry) in uses {
            let expiry = expiry.unwrap_or_default();
            for (name, end) in [(own, expiry.certificate), (ca, expiry.ca)] {
                if let Some(end) = end {
                    family.encode_family(&[("use", name)])?.encode_gauge(&end.cast_signed())?;
                }
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Certificates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Certificates")
    }
}
