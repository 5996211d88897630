//! `weft config get`.

use anyhow::Context;
use clap::Args;
use weft_proto::config::{GetConfigRequest, GetConfigResponse};

use super::Session;
use crate::output::{say, shown, table, warn_if_stale};

#[derive(Args)]
pub(crate) struct Get {
    /// The application
    application: String,
    /// Print only this key's value
    key: Option<String>,
    #[command(flatten)]
    variant: Variant,
    /// Show the file and line of each value
    #[arg(long, conflicts_with_all = ["key", "json"])]
    origins: bool,
    /// Print one JSON object
    #[arg(long, conflicts_with = "key")]
    json: bool,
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
        let GetConfigResponse { properties, origins, stale, .. } =
            self.remote.ask(self.client.get_config(request)).await?;
        warn_if_stale(stale);
        if let Some(key) = get.key {
            say(properties.get(&key).with_context(|| format!("the config has no key {key}"))?);
        } else if get.json {
            say(serde_json::to_string_pretty(&properties)?);
        } else if get.origins {
            let rows = properties.iter().zip(origins.values()).map(|((key, value), from)| {
                [shown(key), shown(value), format!("{}:{}:{}", from.source, from.file, from.line)]
            });
            table(["KEY", "VALUE", "FROM"], rows);
        } else {
            properties.iter().for_each(|(key, value)| say(format_args!("{}={}", shown(key), shown(value))));
        }
        Ok(())
    }
}
