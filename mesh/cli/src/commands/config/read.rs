//! `weft config get`.

use anyhow::Context;
use clap::Args;
use weft_proto::config::{GetConfigRequest, GetConfigResponse};

use super::Session;
use crate::output::{is_json, json_of, note, print, shown, table, value, warn_if_stale};

#[derive(Args)]
pub(crate) struct Get {
    /// The application
    application: String,
    /// Print only this key's value
    key: Option<String>,
    #[command(flatten)]
    variant: Variant,
    /// Show the file and line of each value
    #[arg(long, conflicts_with = "key")]
    origins: bool,
    /// Show secrets in the clear
    #[arg(long)]
    decrypt: bool,
}

/// Which of an application's configs.
#[derive(Args)]
pub(crate) struct Variant {
    /// Its config profiles, between commas; the last wins
    #[arg(long, alias = "profiles", value_name = "PROFILES")]
    profile: Vec<String>,
    /// The git branch, tag or commit of its config
    #[arg(long)]
    label: Option<String>,
}

impl Variant {
    pub(super) fn request(&self, application: String) -> GetConfigRequest {
        let (profiles, label) = (self.profile.clone(), self.label.clone().unwrap_or_default());
        GetConfigRequest { application, profiles, label, ..GetConfigRequest::default() }
    }
}

impl Session<'_> {
    pub(super) async fn get(&mut self, get: Get) -> anyhow::Result<()> {
        let request = GetConfigRequest {
            with_origins: get.origins,
            keep_encrypted: !get.decrypt,
            ..get.variant.request(get.application)
        };
        let reply = self.remote.ask(self.client.get_config(request)).await?;
        let GetConfigResponse { properties, origins, stale, .. } = &reply;
        warn_if_stale(*stale);
        if properties.is_empty() {
            note("no source has config for this application and profile: see `weft config status`");
        }
        if let Some(key) = get.key {
            value(
                "value",
                properties
                    .get(&key)
                    .with_context(|| format!("the config has no key {key}: leave it out to see all"))?,
            );
        } else if is_json() {
            print(if get.origins { json_of(&reply) } else { serde_json::to_value(properties)? });
        } else if get.origins {
            let rows = properties.iter().zip(origins.values()).map(|((key, value), from)| {
                [shown(key), shown(value), format!("{}:{}:{}", from.source, from.file, from.line)]
            });
            table(["KEY", "VALUE", "FROM"], rows);
        } else {
            properties.iter().for_each(|(key, value)| print(format_args!("{}={}", shown(key), shown(value))));
        }
        Ok(())
    }
}
