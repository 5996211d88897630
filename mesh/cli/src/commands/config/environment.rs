//! An application's config as environment variables, for `weft run`.

use std::collections::BTreeMap;

use anyhow::{bail, ensure};
use clap::Args;
use weft_proto::config::{GetConfigRequest, GetConfigResponse};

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
        let request = GetConfigRequest { with_origins: true, ..self.variant.request(service.to_owned()) };
        let config = remote.ask(Session::open(remote)?.client.get_config(request)).await?;
        let mut variables = name_all(&config, self.env_prefix.as_deref().unwrap_or_default())?;
        for (name, _) in variables.extract_if(.., |name, _| std::env::var_os(name).is_some()) {
            tracing::warn!("{name} is set in the environment, which wins over the config");
        }
        Ok(variables)
    }
}

#[derive(Clone, Copy)]
struct Setting<'a> {
    key: &'a str,
    value: &'a str,
    rank: u32,
    /// The key up to its first bracket, and the rest.
    head: &'a str,
    tail: &'a str,
}

impl Setting<'_> {
    /// The same for `pool-size`, `poolSize` and `pool_size`, as in Spring.
    fn relaxed_head(&self) -> String {
        self.head.replace(['-', '_'], "").to_lowercase()
    }

    /// A list is replaced whole, and a map key by key.
    fn replaces(&self, other: &Self) -> bool {
        let is_whole = |tail: &str| tail.is_empty() || tail.starts_with("[0]");
        let is_item = other.tail.chars().nth(1).is_none_or(|c| c.is_ascii_digit());
        self.rank > other.rank && (self.tail == other.tail || is_whole(self.tail) && is_item)
    }
}

/// The settings that no stronger spelling replaces, each under the weakest spelling, so that a profile
/// does not rename a variable.
fn winners(config: &GetConfigResponse) -> Vec<(String, Setting<'_>)> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (key, value) in &config.properties {
        let (head, tail) = key.split_at(key.find('[').unwrap_or(key.len()));
        let rank = config.origins.get(key).map_or(0, |origin| origin.rank);
        let setting = Setting { key, value, rank, head, tail };
        groups.entry(setting.relaxed_head()).or_default().push(setting);
    }
    let mut winners = Vec::new();
    for mut group in groups.into_values() {
        group.sort_by_key(|setting| setting.rank);
        let (weakest_rank, weakest_head) = (group[0].rank, group[0].head);
        for setting in &group {
            let stronger = &group[group.partition_point(|other| other.rank <= setting.rank)..];
            if !stronger.iter().any(|other| other.replaces(setting)) {
                let head = if setting.rank == weakest_rank { setting.head } else { weakest_head };
                winners.push((format!("{head}{}", setting.tail), *setting));
            }
        }
    }
    winners
}

fn name_all(config: &GetConfigResponse, prefix: &str) -> anyhow::Result<BTreeMap<String, String>> {
    let mut named = BTreeMap::new();
    for (spelling, Setting { key, value, .. }) in winners(config) {
        let words: Vec<_> = spelling
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .filter(|word| !word.is_empty())
            .collect();
        let name = format!("{prefix}{}", words.join("_").to_uppercase());
        ensure!(
            !words.is_empty() && !value.contains('\0'),
            "the key {key:?} cannot be an environment variable"
        );
        if let Some((other, _)) =
            named.insert(name.clone(), (key, value)).filter(|(_, other)| *other != value)
        {
            bail!("the keys {other} and {key} would both be {name}, and their values differ");
        }
    }
    Ok(named.into_iter().map(|(name, (_, value))| (name, value.to_owned())).collect())
}
