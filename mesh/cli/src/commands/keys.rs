//! `weft keys`. It works on the key file itself, so no key crosses the network.

use std::{
    fs::{DirBuilder, File},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use clap::{Args, Subcommand};
use weft_keys::{KeyKind, KeyRing};

use crate::{
    output::{is_json, print, say, table, value},
    settings::Settings,
};

#[derive(Args)]
pub(super) struct Keys {
    /// The key file [default: that of the settings]
    #[arg(long, global = true, value_name = "FILE")]
    file: Option<PathBuf>,
    /// The settings file [default: ./weft.yaml, if there is one]
    #[arg(long, global = true, value_name = "FILE", conflicts_with = "file")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// List the keys
    List,
    /// Make a key and print its id. The first in a file is active at once
    Add {
        /// Make a key pair, whose public half can encrypt but not decrypt
        #[arg(long)]
        pair: bool,
    },
    /// Encrypt with this key from now on
    Activate {
        /// The key's id
        id: String,
    },
    /// Stop decrypting with this key. `activate` brings it back
    Retire {
        /// The key's id
        id: String,
    },
    /// Print a key file with only the public halves of the pairs
    Public,
}

impl Keys {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let path = match self.file {
            Some(path) => path,
            None => {
                let path = Settings::find(self.config.as_deref())?.key_file();
                path.context("with PostgreSQL, all replicas need the same key file: name it under `keys`, or with --file")?
            }
        };
        match self.action.unwrap_or(Action::List) {
            Action::List => {
                ensure!(
                    path.exists(),
                    "there is no key file {}: `weft up` or `weft keys add` makes it",
                    path.display()
                );
                let ring = KeyRing::load(&path)?;
                let lower = |name: String| name.to_lowercase();
                let rows = ring.keys().iter().map(|key| {
                    [key.id.clone(), lower(format!("{:?}", key.kind)), lower(format!("{:?}", key.state))]
                });
                let object = |[id, kind, state]: [String; 3]| serde_json::json!({"id": id, "kind": kind, "state": state});
                match is_json() {
                    true => print(rows.map(object).collect::<serde_json::Value>()),
                    false => table(["ID", "KIND", "STATE"], rows),
                }
            }
            Action::Add { pair } => {
                let kind = if pair { KeyKind::Pair } else { KeyKind::Shared };
                value("id", edit(&path, |ring| Ok(ring.add(kind).id.clone()))?);
            }
            Action::Activate { id } => {
                edit(&path, |ring| Ok(ring.activate(&id)?))?;
                say(format_args!(
                    "New values are encrypted with {id}. `weft config reencrypt` and `weft users reencrypt` renew the old ones."
                ));
            }
            Action::Retire { id } => {
                edit(&path, |ring| Ok(ring.retire(&id)?))?;
                say(format_args!("Retired {id}."));
            }
            Action::Public => {
                let public = KeyRing::load(&path)?.public();
                ensure!(
                    public.active().is_ok(),
                    "the active key is no pair: run `weft keys add --pair`, and activate that key"
                );
                print(public.to_json());
            }
        }
        Ok(())
    }
}

/// Changes a key file, or makes it. Two changes at once would lose a key, so the folder is locked.
pub(crate) fn edit<T>(
    path: &Path,
    change: impl FnOnce(&mut KeyRing) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    let lock = || {
        DirBuilder::new().mode(0o700).recursive(true).create(folder)?;
        File::open(folder).and_then(|folder| folder.lock().map(|()| folder))
    };
    let _lock = lock().with_context(|| format!("cannot use {}", folder.display()))?;
    let mut ring = if path.symlink_metadata().is_ok() { KeyRing::load(&path)? } else { KeyRing::default() };
    let result = change(&mut ring)?;
    ring.save(&path)?;
    Ok(result)
}
