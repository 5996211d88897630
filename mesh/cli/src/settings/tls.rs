//! The `tls` section of the settings file.

use serde::{Deserialize, Deserializer};
use weft_proto::units;
use weft_tls::{ClientFiles, ServerFiles};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Tls {
    #[serde(deserialize_with = "never_blank")]
    pub(crate) gateway: Option<ServerFiles>,
    #[serde(deserialize_with = "never_blank")]
    pub(crate) mesh: Option<ServerFiles>,
    #[serde(deserialize_with = "never_blank")]
    pub(crate) admin: Option<ServerFiles>,
    #[serde(deserialize_with = "units::section")]
    client: ClientFiles,
}

/// A section that is left blank, as by a template, must not mean cleartext.
fn never_blank<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<ServerFiles>, D::Error> {
    let files = Option::deserialize(deserializer)?;
    files.map(Some).ok_or_else(|| serde::de::Error::custom("give cert and key, or leave the port out"))
}

impl Tls {
    /// What the process calls with. The environment fills in what the settings leave out.
    pub(crate) fn client(&self) -> ClientFiles {
        self.client.clone().or(ClientFiles::from_env())
    }

    /// The files are not read, since they may be only where the mesh runs.
    pub(super) fn check(&self) -> Result<(), String> {
        match self.client.cert.is_some() == self.client.key.is_some() {
            true => Ok(()),
            false => Err("tls.client: give both cert and key, or neither".to_owned()),
        }
    }
}
