//! `weft xds-bootstrap`.

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use clap::Args;
use serde_json::{Map, Value, json};
use uuid::Uuid;
use weft_client::parse_mesh_addresses;
use weft_proto::{
    ErrorKind,
    admin::{admin_service_client::AdminServiceClient, *},
    discovery::ListServicesRequest,
    xds,
};
use weft_tls::ClientFiles;

use super::Remote;
use crate::output::print;

const ASKING_TIME: Duration = Duration::from_secs(5);
/// How often a client reads its certificates again.
const REFRESH: &str = "60s";

#[derive(Args)]
pub(super) struct XdsBootstrap {
    /// The client's zone, whose instances it prefers
    #[arg(long, env = "WEFT_ZONE")]
    zone: Option<String>,
    /// The client's name in the mesh's log
    #[arg(long, default_value = "weft-client")]
    id: String,
    /// The name of the reader's token to make, if WEFT_TOKEN is an admin's [default: xds-RANDOM]
    #[arg(long, value_name = "NAME")]
    token_name: Option<String>,
    /// Let it call services that have TLS, with the files in WEFT_TLS_*. Its channels need xDS credentials
    #[arg(long)]
    backend_tls: bool,
}

impl XdsBootstrap {
    pub(super) async fn run(self, remote: &Remote) -> anyhow::Result<()> {
        let (files, addresses) = (ClientFiles::from_env(), parse_mesh_addresses(&remote.mesh)?);
        let certificates = certificates(&files)?;
        let servers = addresses.iter().map(|(address, is_tls)| {
            let credentials = match is_tls {
                true => json!({"type": "tls", "config": certificates}),
                false => json!({"type": "insecure"}),
            };
            json!({"server_uri": address.to_string(), "channel_creds": [credentials], "server_features": ["xds_v3"]})
        });
        let mut file = json!({
            "xds_servers": Value::from_iter(servers),
            // Node's client refuses a node without a locality.
            "node": {"id": self.id, "locality": {"zone": self.zone.as_deref().unwrap_or_default()}, "metadata": {}},
        });
        if self.backend_tls {
            ensure!(files.ca.is_some(), "--backend-tls needs the authorities to trust in WEFT_TLS_CA");
            file["certificate_providers"][xds::CERTIFICATE_PROVIDER] =
                json!({"plugin_name": "file_watcher", "config": certificates});
            let kind = if files.cert.is_some() { xds::MUTUAL_TLS } else { xds::TLS };
            file["node"]["metadata"][xds::BACKEND_TLS_KEY] = kind.into();
        }
        // Last, so that a command that fails leaves no token behind.
        if let Some(secret) = self.reader_token(remote).await? {
            file["node"]["metadata"][xds::TOKEN_KEY] = secret.into();
        }
        if addresses.iter().any(|(_, is_tls)| *is_tls) {
            eprintln!("warning: Node's client cannot reach a mesh port with TLS");
        }
        print(format_args!("{file:#}"));
        Ok(())
    }

    /// The file is copied about, and clients show it in their debug pages. So it gets no stronger token.
    async fn reader_token(&self, remote: &Remote) -> anyhow::Result<Option<String>> {
        let secret = std::env::var("WEFT_TOKEN").unwrap_or_default().trim().to_owned();
        if secret.is_empty() {
            match needs_token(remote).await? {
                Some(true) => {
                    bail!("the mesh needs a token: set WEFT_TOKEN to a reader's, or an admin's to make one")
                }
                Some(false) => {}
                None => eprintln!("warning: cannot ask the mesh at {} whether it needs a token", remote.mesh),
            }
            return Ok(None);
        }
        let mut admin = AdminServiceClient::new(remote.connect()?.control());
        let own = remote.ask(admin.get_own_token(GetOwnTokenRequest {})).await?.token.unwrap_or_default();
        if own.kind() == TokenKind::Reader {
            return Ok(Some(secret));
        }
        if self.token_name.is_none() && needs_token(remote).await? == Some(false) {
            return Ok(None);
        }
        ensure!(
            own.kind() == TokenKind::Admin,
            "the token {} can do more than resolve: set WEFT_TOKEN to a reader's, or an admin's to make one",
            own.name
        );
        let name =
            self.token_name.clone().unwrap_or_else(|| format!("xds-{:08x}", Uuid::new_v4().as_fields().0));
        let token = Some(Token { name: name.clone(), kind: TokenKind::Reader.into(), ..Token::default() });
        let made = remote.ask(admin.create_token(CreateTokenRequest { token })).await?;
        eprintln!("Made the reader's token {name}. `weft tokens revoke {name}` ends it.");
        Ok(Some(made.secret))
    }
}

/// Nothing if the mesh does not say. It need not be running when an image is built.
async fn needs_token(remote: &Remote) -> anyhow::Result<Option<bool>> {
    let mut discovery = remote.connect_with("")?.discovery();
    let asking = discovery.list_services(ListServicesRequest { page_size: 1, ..Default::default() });
    Ok(tokio::time::timeout(ASKING_TIME, asking).await.ok().and_then(|reply| match reply {
        Ok(_) => Some(false),
        Err(status) => {
            matches!(ErrorKind::of(&status), Some(ErrorKind::Unauthenticated | ErrorKind::Forbidden))
                .then_some(true)
        }
    }))
}

/// The paths are absolute, since the client runs in a folder of its own.
fn certificates(files: &ClientFiles) -> anyhow::Result<Map<String, Value>> {
    let mut config = Map::from_iter([("refresh_interval".to_owned(), REFRESH.into())]);
    for (key, path) in [
        ("ca_certificate_file", &files.ca),
        ("certificate_file", &files.cert),
        ("private_key_file", &files.key),
    ] {
        if let Some(path) = path {
            let absolute = std::path::absolute(path).with_context(|| path.display().to_string())?;
            let text = absolute.to_str().ok_or_else(|| anyhow!("{} is not UTF-8", path.display()))?;
            config.insert(key.to_owned(), text.into());
        }
    }
    Ok(config)
}
