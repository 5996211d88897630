//! `weft make-secrets`, for the Helm chart: a template that made them could replace them.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use clap::Args;
use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api, Client,
    api::{ObjectMeta, PostParams},
};
use weft_keys::{KeyKind, KeyRing};

use crate::output::say;

#[derive(Args)]
pub(super) struct MakeSecrets {
    /// The Secret for the tokens `admin`, `gateway` and `reader`
    #[arg(long, value_name = "NAME")]
    tokens: Option<String>,
    /// The Secret for `keys.json`
    #[arg(long, value_name = "NAME")]
    keys: Option<String>,
}

impl MakeSecrets {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        ensure!(self.tokens.is_some() || self.keys.is_some(), "name a Secret with --tokens or --keys");
        ensure!(self.tokens != self.keys, "--tokens and --keys must name two Secrets");
        let secrets =
            Api::default_namespaced(Client::try_default().await.context("cannot find the cluster")?);
        if let Some(name) = self.tokens {
            let tokens =
                ["admin", "gateway", "reader"].map(|kind| Ok((kind.to_owned(), weft_admin::new_secret()?)));
            create(&secrets, name, tokens.into_iter().collect::<anyhow::Result<_>>()?).await?;
        }
        if let Some(name) = self.keys {
            let mut ring = KeyRing::default();
            ring.add(KeyKind::Shared);
            create(&secrets, name, [("keys.json".to_owned(), ring.to_json())].into()).await?;
        }
        Ok(())
    }
}

/// Only ever creates, so it needs no right to read a Secret and cannot replace one.
async fn create(
    secrets: &Api<Secret>,
    name: String,
    content: BTreeMap<String, String>,
) -> anyhow::Result<()> {
    let metadata = ObjectMeta { name: Some(name.clone()), ..ObjectMeta::default() };
    let secret = Secret { metadata, string_data: Some(content), ..Secret::default() };
    match secrets.create(&PostParams::default(), &secret).await {
        Ok(_) => say(format_args!("Made the Secret {name}.")),
        Err(kube::Error::Api(status)) if status.is_already_exists() => {
            say(format_args!("Kept the Secret {name}."))
        }
        Err(error) => return Err(error).context(format!("cannot make the Secret {name}")),
    }
    Ok(())
}
