//! The names of services and tokens.

use std::{borrow::Borrow, fmt, ops::Deref, str::FromStr, sync::Arc};

use crate::{Error, ErrorKind};

const MAX_LENGTH: usize = 63;

/// Why a text is not a name.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum NameError {
    /// It is empty or too long.
    #[error("a name has 1 to {MAX_LENGTH} characters, not {0}")]
    Length(usize),
    /// It has a character that names do not allow.
    #[error("{0:?} is not a name: use letters, digits, `-`, `_` and `.`, and start with a letter or digit")]
    Characters(String),
}

impl From<NameError> for Error {
    fn from(error: NameError) -> Self {
        ErrorKind::BadRequest.because(error.to_string())
    }
}

/// Checks a name and gives it in lower case.
pub fn parse_name(text: &str) -> Result<String, NameError> {
    if !(1..=MAX_LENGTH).contains(&text.len()) {
        return Err(NameError::Length(text.len()));
    }
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    if !text.starts_with(|c: char| c.is_ascii_alphanumeric()) || !text.chars().all(allowed) {
        return Err(NameError::Characters(text.to_owned()));
    }
    Ok(text.to_ascii_lowercase())
}

/// The name of a service in the registry, in lower case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct ServiceName(Arc<str>);

impl FromStr for ServiceName {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        parse_name(text).map(|name| Self(name.into()))
    }
}

impl TryFrom<String> for ServiceName {
    type Error = NameError;

    fn try_from(text: String) -> Result<Self, NameError> {
        text.parse()
    }
}

impl Deref for ServiceName {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for ServiceName {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for ServiceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn letter_case_is_ignored() {
        assert_eq!("ORDERS-v2".parse::<ServiceName>(), "orders-V2".parse());
    }

    #[test]
    fn separators_and_other_scripts_are_refused() {
        for text in ["a b", "a/b", "-a", ".", "ördér", "a\n", "a\0"] {
            assert_eq!(parse_name(text), Err(NameError::Characters(text.into())));
        }
        assert_eq!(parse_name(""), Err(NameError::Length(0)));
        assert_eq!(parse_name(&"a".repeat(64)), Err(NameError::Length(64)));
    }
}
