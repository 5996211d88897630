//! The `config` section of the settings file.

use std::{collections::BTreeSet, fmt, path::PathBuf, time::Duration};

use serde::Deserialize;
use weft_keys::SpringKey;
use weft_proto::units;

use crate::{query, search::SearchPaths, source::Remote};

/// Where config comes from, and how it is served.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub(crate) directory: Option<PathBuf>,
    /// Of the directory.
    pub(crate) search_paths: SearchPaths,
    pub(crate) git: Option<GitSettings>,
    spring_key: Secret,
    spring_salt: Option<String>,
    /// Whether the server decrypts at all.
    pub(crate) decrypt: bool,
    pub(crate) refresh_spring: bool,
    /// Names whose files every service may read.
    #[serde(deserialize_with = "units::section")]
    pub(crate) shared: Names,
    /// Names that are applications, though they have no token.
    #[serde(deserialize_with = "units::section")]
    pub(crate) applications: Names,
    /// Endings that are profiles, though a service's name has them.
    #[serde(deserialize_with = "units::section")]
    pub(crate) profiles: Names,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GitSettings {
    pub(crate) uri: Remote,
    #[serde(default)]
    pub(crate) search_paths: SearchPaths,
    pub(crate) default_label: Option<String>,
    #[serde(default)]
    pub(crate) username: Secret,
    #[serde(default)]
    pub(crate) password: Secret,
    pub(crate) ca_file: Option<PathBuf>,
    pub(crate) ssh_key: Option<PathBuf>,
    pub(crate) known_hosts: Option<PathBuf>,
    #[serde(default = "default_poll", deserialize_with = "units::positive_duration")]
    pub(crate) poll: Duration,
    #[serde(default = "default_timeout", deserialize_with = "units::positive_duration")]
    pub(crate) timeout: Duration,
}

/// Never shown. Empty is the same as none.
#[derive(Clone, Default, PartialEq, Deserialize)]
pub(crate) struct Secret(Option<String>);

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub(crate) struct Names(BTreeSet<String>);

fn default_poll() -> Duration {
    Duration::from_secs(5)
}

fn default_timeout() -> Duration {
    Duration::from_secs(120)
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            directory: None,
            search_paths: SearchPaths::default(),
            git: None,
            spring_key: Secret::default(),
            spring_salt: None,
            decrypt: true,
            refresh_spring: false,
            shared: Names::default(),
            applications: Names::default(),
            profiles: Names::default(),
        }
    }
}

impl Settings {
    /// Finds what no single value shows to be wrong. The error starts with the place.
    pub fn check(&self) -> Result<(), String> {
        if self.directory.is_none() && self.search_paths != SearchPaths::default() {
            return Err(
                "config.search_paths: these are for config.directory; git has config.git.search_paths".into(),
            );
        }
        if let Some(label) = self.git.as_ref().and_then(|git| git.default_label.as_ref()) {
            query::label(label).map_err(|error| format!("config.git.default_{error}"))?;
        }
        self.salt()
            .map(drop)
            .ok_or("config.spring_salt: expected hexadecimal digits, such as deadbeef".into())
    }

    /// Whether it needs to know the registry even where another process runs that.
    pub fn needs_registry(&self) -> bool {
        self.refresh_spring
    }

    pub(crate) fn spring_key(&self) -> Option<SpringKey> {
        Some(SpringKey::new(self.spring_key.get()?, &self.salt()?))
    }

    fn salt(&self) -> Option<Vec<u8>> {
        self.spring_salt
            .as_ref()
            .map_or(Some(SpringKey::DEFAULT_SALT.into()), |salt| hex::decode(salt.trim()).ok())
    }
}

impl Secret {
    /// A secret from a mounted file often ends in a newline.
    pub(crate) fn get(&self) -> Option<&str> {
        self.0.as_deref().map(|text| text.trim_end_matches(['\r', '\n'])).filter(|text| !text.is_empty())
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(Some(text))
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}

impl Names {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    pub(crate) fn contains(&self, name: &str) -> bool {
        self.0.contains(name)
    }
}

impl TryFrom<Vec<String>> for Names {
    type Error = weft_proto::Error;

    fn try_from(names: Vec<String>) -> Result<Self, Self::Error> {
        names.iter().map(|name| query::name(name, "a name")).collect::<Result<_, _>>().map(Self)
    }
}
