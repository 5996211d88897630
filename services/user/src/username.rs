//! Usernames, in the one form that all their spellings share.

use std::{fmt, ops::Deref, str::FromStr};

use precis_profiles::{UsernameCaseMapped, precis_core::profile::PrecisFastInvocation};
use weft_proto::{Error, ErrorKind};

/// Far more than any spelling of the longest name takes.
const MAX_TYPED_BYTES: usize = 1024;
/// Names that would pass for the operator's own.
const BLOCKED: [&str; 22] = [
    "abuse",
    "admin",
    "administrator",
    "anonymous",
    "help",
    "hostmaster",
    "moderator",
    "no-reply",
    "nobody",
    "noreply",
    "null",
    "official",
    "operator",
    "postmaster",
    "root",
    "security",
    "staff",
    "support",
    "system",
    "undefined",
    "webmaster",
    "weft",
];

/// The normal form is a stored format.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Username(String);

impl Username {
    /// For a name that was normal when it was stored.
    pub(crate) fn stored(text: String) -> Self {
        Self(text)
    }

    pub(crate) fn is_reserved(&self) -> bool {
        BLOCKED.contains(&&*self.0)
    }
}

impl FromStr for Username {
    type Err = Error;

    /// The error does not quote the text, which can be a password in the wrong field.
    fn from_str(text: &str) -> Result<Self, Error> {
        let enforce = |text: &str| UsernameCaseMapped::enforce(text).ok().map(|name| name.replace('ς', "σ"));
        // PRECIS keeps Greek's final sigma apart, though its capital is the same, and may need two passes.
        let normal = match text.trim() {
            text if text.len() > MAX_TYPED_BYTES => None,
            text if text.is_ascii() => Some(text.to_ascii_lowercase()),
            text => enforce(text).and_then(|once| enforce(&once)),
        };
        let is_allowed = |c: char| !c.is_ascii() || c.is_ascii_alphanumeric() || "-_.@+".contains(c);
        let is_name = |name: &String| {
            (2..=64).contains(&name.chars().count())
                && name.starts_with(char::is_alphanumeric)
                && name.chars().all(is_allowed)
        };
        normal.filter(is_name).map(Self).ok_or_else(|| {
            let rule =
                "a username has 2 to 64 letters, digits and `-_.@+`, and starts with a letter or digit";
            ErrorKind::UsernameInvalid.because(rule)
        })
    }
}

impl TryFrom<String> for Username {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl Deref for Username {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Username {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_width_and_composition_make_no_other_name() {
        for (normal, spellings) in [
            ("alice.1", &[" Alice.1\n", "ＡＬＩＣＥ．１"][..]),
            ("zoë", &["ZOË", "zoe\u{308}"]),
            ("иван", &["ИВАН"]),
            ("οδυσσευσ", &["ΟΔΥΣΣΕΥΣ", "οδυσσευς"]),
            ("カナ", &["ｶﾅ"]),
            ("张三", &["张三"]),
            ("שלום", &["שלום"]),
            ("नमस्ते", &["नमस्ते"]),
        ] {
            for spelling in spellings.iter().chain([&normal]) {
                assert_eq!(&*spelling.parse::<Username>().unwrap(), normal);
            }
        }
    }

    #[test]
    fn what_could_hide_or_mislead_is_refused() {
        for text in [
            "",
            "a",
            "a b",
            "a,b",
            "-ab",
            "a\0b",
            "a\u{200b}b",
            "a\u{202e}b",
            "a😀",
            "ａ，ｂ",
            &"a".repeat(65),
        ] {
            assert_eq!(text.parse::<Username>().unwrap_err().kind, ErrorKind::UsernameInvalid, "{text:?}");
        }
    }
}
