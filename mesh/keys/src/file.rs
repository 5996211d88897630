//! A ring as a JSON file.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::MetadataExt,
    path::Path,
    str::FromStr,
};

use serde::Deserialize;
use tempfile::NamedTempFile;

use crate::{Key, KeyError, KeyRing};

const FORMAT: u32 = 1;

#[derive(Deserialize)]
struct Header {
    format: u32,
}

#[derive(Deserialize)]
struct Content {
    keys: Vec<Key>,
}

impl FromStr for KeyRing {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        let text = text.trim_start_matches('\u{feff}');
        // serde's own message can quote a key.
        let unreadable = |error: serde_json::Error| KeyError::NotARing(error.line());
        match serde_json::from_str::<Header>(text).map_err(unreadable)?.format {
            FORMAT => Self(serde_json::from_str::<Content>(text).map_err(unreadable)?.keys).checked(),
            format => Err(KeyError::NewerFormat(format)),
        }
    }
}

impl KeyRing {
    /// Under any other id, a key would encrypt values that nothing decrypts.
    fn checked(self) -> Result<Self, KeyError> {
        let mut ids = HashSet::new();
        match self.0.iter().position(|key| !hex::decode(&key.id).is_ok_and(|id| ids.insert(id))) {
            Some(index) => Err(KeyError::BadId(index + 1)),
            None => Ok(self),
        }
    }

    /// Reads a key file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, KeyError> {
        let failed = |error| KeyError::File(path.as_ref().to_owned(), error);
        let text = fs::read_to_string(&path).map_err(failed)?;
        text.parse().map_err(|error: KeyError| failed(io::Error::other(error)))
    }

    /// The text of a key file, with the secrets.
    pub fn to_json(&self) -> String {
        format!("{:#}", serde_json::json!({"format": FORMAT, "keys": self.0}))
    }

    /// Replaces a key file whole and durably. A new one can be read by its owner alone.
    pub fn save(&self, path: &Path) -> Result<(), KeyError> {
        let write = || {
            let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
            let folder = path.parent().unwrap_or(&path);
            let mut file = NamedTempFile::new_in(folder)?;
            if let Ok(old) = path.metadata() {
                // A server that runs as another user must still be able to read it.
                std::os::unix::fs::fchown(&file, Some(old.uid()), Some(old.gid()))?;
                file.as_file().set_permissions(old.permissions())?;
            }
            writeln!(file, "{}", self.to_json())?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
            File::open(folder)?.sync_all()
        };
        write().map_err(|error| KeyError::File(path.to_owned(), error))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::KeyKind;

    #[test]
    fn a_saved_ring_is_private_and_loads_again() {
        let (folder, mut ring) = (tempfile::tempdir().unwrap(), KeyRing::default());
        let path = folder.path().join("keys.json");
        ring.add(KeyKind::Shared);
        ring.save(&path).unwrap();
        assert_eq!(path.metadata().unwrap().mode() & 0o777, 0o600);
        assert_eq!(KeyRing::load(&path).unwrap(), ring);
        assert_eq!(
            format!("\u{feff}{}", ring.to_json().replace('\n', "\r\n")).parse::<KeyRing>().unwrap(),
            ring
        );
    }

    #[test]
    fn a_damaged_or_newer_file_is_refused_without_being_quoted() {
        let fault = |text: &str| text.parse::<KeyRing>().unwrap_err().to_string();
        assert!(fault(r#"{"format": 2, "keys": 7}"#).contains("newer weft"));
        assert_eq!(
            fault("{\"format\": 1,\n\"keys\": [\"hunter2\"]}"),
            "this is not a key file of Weft's: see line 2"
        );
    }

    #[test]
    fn a_key_that_no_ciphertext_could_name_is_refused() {
        for id in ["prod", "a:b", "AB"] {
            let mut ring = KeyRing::default();
            ring.add(KeyKind::Shared);
            ring.add(KeyKind::Shared);
            (ring.0[0].id, ring.0[1].id) = ("ab".into(), id.into());
            assert!(matches!(ring.to_json().parse::<KeyRing>(), Err(KeyError::BadId(2))), "{id}");
        }
    }
}
