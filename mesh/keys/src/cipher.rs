//! Encrypted config values: `{cipher}weft1:KEY:APPLICATION:BASE64URL`.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};

use crate::{KeyError, KeyRing, SpringKey, spring};

/// What an encrypted value starts with.
pub const PREFIX: &str = "{cipher}";
/// A value that is bound to this name decrypts for every application.
pub const EVERY_APPLICATION: &str = "application";
const FORMAT: &str = "weft1:";

/// The keys that config values are encrypted with.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cipher {
    /// For Weft's values.
    pub ring: KeyRing,
    /// For Spring's.
    pub spring: Option<SpringKey>,
}

/// A value that was decrypted.
pub struct Decrypted {
    /// The value.
    pub plaintext: String,
    /// The application that it is bound to. Spring's values are bound to none.
    pub application: Option<String>,
}

fn context(application: &str) -> Vec<u8> {
    format!("config {FORMAT}{application}").into_bytes()
}

/// Reads `KEY:APPLICATION:BASE64URL`.
fn split(text: &str) -> Option<(&str, &str, Vec<u8>)> {
    let (key, rest) = text.split_once(':').filter(|(key, _)| hex::decode(key).is_ok())?;
    let (application, sealed) = rest.split_once(':')?;
    Some((key, application, URL_SAFE_NO_PAD.decode(sealed).ok()?))
}

impl Cipher {
    /// Encrypts a value for one application, whose name has no colon.
    pub fn encrypt(&self, application: &str, plaintext: &str) -> Result<String, KeyError> {
        let application = application.to_lowercase();
        let (key, sealed) = self.ring.seal(&context(&application), plaintext.as_bytes())?;
        Ok(format!("{PREFIX}{FORMAT}{key}:{application}:{}", URL_SAFE_NO_PAD.encode(sealed)))
    }

    /// Decrypts a value, whoever it is bound to. The prefix may be left out.
    pub fn decrypt(&self, value: &str) -> Result<Decrypted, KeyError> {
        let value = value.trim().trim_start_matches(PREFIX);
        let (bytes, application) = match value.strip_prefix(FORMAT) {
            None => (spring::decrypt(self.spring.as_ref(), value)?, None),
            Some(rest) => {
                let (key, application, sealed) = split(rest).ok_or(KeyError::Malformed)?;
                (self.ring.open(key, &context(application), &sealed)?, Some(application.to_owned()))
            }
        };
        Ok(Decrypted { plaintext: String::from_utf8(bytes).map_err(|_| KeyError::Mismatch)?, application })
    }

    /// Decrypts a value if it is bound to one of these applications (in lower case), to all, or to none.
    pub fn decrypt_for(&self, applications: &[impl AsRef<str>], value: &str) -> Result<String, KeyError> {
        let Decrypted { plaintext, application } = self.decrypt(value)?;
        match application {
            Some(owner)
                if owner != EVERY_APPLICATION && applications.iter().all(|own| own.as_ref() != owner) =>
            {
                Err(KeyError::OtherApplication(owner))
            }
            _ => Ok(plaintext),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::KeyKind;

    fn with_spring_key(password: &str) -> Cipher {
        Cipher { spring: Some(SpringKey::new(password, &SpringKey::DEFAULT_SALT)), ..Cipher::default() }
    }

    #[test]
    fn a_value_cannot_be_moved_to_another_application() {
        let mut cipher = Cipher::default();
        cipher.ring.add(KeyKind::Shared);
        let value = cipher.encrypt("Orders", "pässword").unwrap();
        assert_eq!(cipher.decrypt_for(&["orders"], &value).unwrap(), "pässword");
        assert!(matches!(cipher.decrypt_for(&["billing"], &value), Err(KeyError::OtherApplication(_))));
        let relabelled = value.replace(":orders:", ":billing:");
        assert!(matches!(cipher.decrypt_for(&["billing"], &relabelled), Err(KeyError::Mismatch)));
    }

    /// The example in Spring Cloud Config's manual.
    #[test]
    fn springs_values_are_read() {
        let hex = "682bc583f4641835fa2db009355293665d2647dade3375c0ee201de2a49f7bda";
        for value in [format!("{{cipher}}{hex}"), format!("{{cipher}}{{key:a}}{}\n", hex.to_uppercase())] {
            assert_eq!(with_spring_key("foo").decrypt_for(&["any"], &value).unwrap(), "mysecret");
        }
        assert!(matches!(with_spring_key("bar").decrypt(hex), Err(KeyError::Mismatch)));
        assert!(matches!(Cipher::default().decrypt(hex), Err(KeyError::NoSpringKey)));
    }

    /// What users have stored must open in every later release.
    #[test]
    fn values_of_format_1_open() {
        let cipher = Cipher { ring: RING.parse().unwrap(), spring: None };
        for value in VALUES {
            assert_eq!(cipher.decrypt_for(&["orders"], value).unwrap(), "hunter2");
        }
    }

    const RING: &str = r#"{"format": 1, "keys": [
        {"id": "7ff8f54c", "kind": "shared", "state": "standby",
         "material": "42ae03497900e8f46501fda00c7a5261a4b6c4e8faf07fc1cb462bc1e8acbe84"},
        {"id": "edf33735", "kind": "pair", "state": "active",
         "material": "c7c9155199aced58eb70c3f73ee176b0dcff53f651a80d65c8d19a9cd517ccc8"}]}"#;
    const VALUES: [&str; 2] = [
        "{cipher}weft1:7ff8f54c:orders:BH_0VRz_C6NqJfxx2E2SeU4V2_vlLNGjCBwEtcXI_DVojs0",
        "{cipher}weft1:edf33735:orders:ZF1oE2oA20TG6WYF22OFTk2N31VFOsJoAEJ6zwqkQHfr74cTd3wxkdfTdfjhN9nD6s4n4MoiyA",
    ];
}
