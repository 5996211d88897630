//! An application's config as environment variables, for `weft run`.

use std::collections::BTreeMap;

use anyhow::{bail, ensure};
use clap::Args;

use super::{Session, read::Variant};
use crate::commands::Remote;

#[derive(Args)]
#[command(group = clap::ArgGroup::new("of_config").multiple(true).requires("config_env").args(["profile", "label", "env_prefix"]))]
pub(crate) struct ConfigEnvironment {
    /// Give the server its config as environment variables: db.url becomes DB_URL
    #[arg(long)]
    config_env: bool,
    #[command(flatten)]
    variant: Variant,
    /// What the names of those variables start with
    #[arg(long, value_name = "PREFIX")]
    env_prefix: Option<String>,
}

impl ConfigEnvironment {
    /// A variable that is set already stays, so that a key such as `path` breaks nothing.
    pub(crate) async fn variables(
        &self,
        remote: &Remote,
        service: &str,
    ) -> anyhow::Result<BTreeMap<String, String>> {
        if !self.config_env {
            return Ok(BTreeMap::new());
        }
        let config = remote
            .ask(Session::open(remote)?.client.get_config(self.variant.request(service.to_owned())))
            .await?;
        let mut variables = name_all(&config.properties, self.env_prefix.as_deref().unwrap_or_default())?;
        for (name, _) in variables.extract_if(.., |name, _| std::env::var_os(name).is_some()) {
            tracing::warn!("{name} is set in the environment, which wins over the config");
        }
        Ok(variables)
    }
}

fn name_all(properties: &BTreeMap<String, String>, prefix: &str) -> anyhow::Result<BTreeMap<String, String>> {
    let mut keys = BTreeMap::new();
    for (key, value) in properties {
        let words: Vec<_> =
            key.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).collect();
        let name = format!("{prefix}{}", words.join("_").to_uppercase());
        ensure!(
            !words.is_empty() && !value.contains('\0'),
            "the key {key:?} cannot be an environment variable"
        );
        if let Some(other) = keys.insert(name.clone(), key).filter(|other| properties[*other] != *value) {
            bail!("the keys {other} and {key} would both be {name}, and their values differ");
        }
    }
    Ok(keys.into_iter().map(|(name, key)| (name, properties[key].clone())).collect())
}
