//! The `kubernetes` section of the settings file.

use std::collections::BTreeMap;

use serde::Deserialize;
use weft_proto::{ServiceName, units};

pub(super) const ALL_NAMESPACES: &str = "*";

/// Which Kubernetes Services join the registry.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct KubernetesSettings {
    pub(super) enabled: bool,
    /// None means the process's own.
    #[serde(deserialize_with = "units::section")]
    pub(super) namespaces: Vec<String>,
    #[serde(default, deserialize_with = "units::names")]
    owners: BTreeMap<ServiceName, String>,
}

impl KubernetesSettings {
    /// The error starts with the place.
    pub fn check(&self) -> Result<(), String> {
        let is_wrong = |name: &str| {
            !(1..=63).contains(&name.len())
                || !name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        };
        let listed = self.namespaces.iter().filter(|name| *name != ALL_NAMESPACES);
        let mut named =
            listed.map(|name| ("namespaces", name)).chain(self.owners.values().map(|name| ("owners", name)));
        match named.find(|(_, name)| is_wrong(name)) {
            Some((key, name)) => Err(format!(
                "kubernetes.{key}: {name:?} is not a namespace, which has small letters, digits and `-`"
            )),
            None => Ok(()),
        }
    }

    pub(super) fn owner_of(&self, service: &str) -> Option<String> {
        self.owners.get(service).cloned()
    }
}
