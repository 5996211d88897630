//! Config as a screen may show it.

use std::borrow::Cow;

use weft_proto::config::ValueKind;

use crate::format::{Document, Format, Property};

const HIDDEN: &str = "(hidden)";
/// A key that holds one of these names a secret, or a group of them.
const SECRET_PARTS: [&str; 7] =
    ["password", "passwd", "passphrase", "secret", "credential", "privatekey", "apikey"];
/// These do so only at its end, unlike in `token.lifetime`.
const SECRET_ENDS: [&str; 9] =
    ["key", "keys", "token", "tokens", "pwd", "pass", "salt", "authorization", "dsn"];

fn names_secret(key: &str) -> bool {
    let letters = key.to_ascii_lowercase().replace(|symbol: char| !symbol.is_ascii_alphabetic(), "");
    SECRET_PARTS.iter().any(|part| letters.contains(part))
        || SECRET_ENDS.iter().any(|end| letters.ends_with(end))
}

/// A value with what may be secret taken out.
pub(crate) fn shown<'a>(key: &str, text: &'a str, kind: ValueKind) -> Cow<'a, str> {
    if text.is_empty() || kind == ValueKind::Boolean {
        return text.into();
    }
    if names_secret(key) || text.contains(weft_keys::PREFIX) || text.contains("PRIVATE KEY-----") {
        return HIDDEN.into();
    }
    // What follows a secret's name, as in `?password=…` or `${DB_PASSWORD:…}`, has no certain end.
    let is_word = |symbol: char| symbol.is_ascii_alphanumeric() || "_-.\"' ".contains(symbol);
    let word_before = |at: usize| text[..at].rsplit(|symbol| !is_word(symbol)).next().unwrap_or_default();
    let named = text.match_indices(['=', ':']).find(|(at, _)| names_secret(word_before(*at)));
    let user = text.find("://").and_then(|at| Some(at + 3..text.rfind('@').filter(|end| *end > at)?));
    match (named.map(|(at, _)| at + 1), user) {
        (Some(end), Some(user)) if end > user.end => {
            format!("{}{HIDDEN}{}{HIDDEN}", &text[..user.start], &text[user.end..end]).into()
        }
        (Some(end), user) => {
            format!("{}{HIDDEN}", &text[..user.map_or(end, |user| user.start.min(end))]).into()
        }
        (None, Some(user)) => format!("{}{HIDDEN}{}", &text[..user.start], &text[user.end..]).into(),
        (None, None) => text.into(),
    }
}

/// Two versions of a document as `KEY: VALUE` lines, which differ wherever the values do.
pub(crate) fn comparable(name: &str, old: &[u8], new: &[u8]) -> (String, String) {
    let parse = |bytes| Format::of(name).and_then(|format| format.parse(bytes).ok()).unwrap_or_default();
    let (old, new) = (parse(old), parse(new));
    let earlier: foldhash::HashMap<_, _> =
        properties(&old).map(|(part, property)| ((part, &property.key), &property.text)).collect();
    let lines = |documents: &[Document]| {
        let (mut lines, mut last_part) = (String::new(), 0);
        for (part, Property { key, text, kind, .. }) in properties(documents) {
            let value = shown(key, text, *kind);
            let has_changed = value != **text && earlier.get(&(part, key)).is_some_and(|old| *old != text);
            let separator = if std::mem::replace(&mut last_part, part) == part { "" } else { "---\n" };
            let line = format!("{key}: {value}{}", if has_changed { " (changed)" } else { "" });
            lines += &format!("{separator}{}\n", line.replace('\n', "\\n"));
        }
        lines
    };
    (lines(&old), lines(&new))
}

fn properties(documents: &[Document]) -> impl Iterator<Item = (usize, &Property)> {
    let parts = documents.iter().enumerate();
    parts.flat_map(|(part, document)| document.properties.iter().map(move |property| (part, property)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_hidden_and_the_rest_is_not() {
        for (key, text, expected) in [
            ("db.password", "hunter2", "(hidden)"),
            ("aws.SECRET_ACCESS_KEY", "x", "(hidden)"),
            ("secrets.mail", "x", "(hidden)"),
            ("partner.api-keys[0]", "x", "(hidden)"),
            ("greeting", "{cipher}abc", "(hidden)"),
            ("url", "postgres://app:p@ss@db/shop", "postgres://(hidden)@db/shop"),
            ("url", "https://token:abc@host/", "https://(hidden)"),
            (
                "url",
                "jdbc:mysql://db/shop?user=a&password=b&c=d",
                "jdbc:mysql://db/shop?user=a&password=(hidden)",
            ),
            ("url", "amqp://a:b@mq/?token=c", "amqp://(hidden)@mq/?token=(hidden)"),
            ("login", "${DB_PASSWORD:hunter2}", "${DB_PASSWORD:(hidden)"),
            ("extra", r#"{"password": "b"}"#, r#"{"password":(hidden)"#),
            ("token.lifetime", "5m", "5m"),
            ("url", "https://shop.example/a?b=c", "https://shop.example/a?b=c"),
            ("owner", "ops@shop.example", "ops@shop.example"),
        ] {
            assert_eq!(shown(key, text, ValueKind::Unspecified), expected);
        }
    }

    #[test]
    fn a_changed_secret_is_seen_to_differ_without_being_shown() {
        let old = "db:\n  password: |\n    one\n  token: same\nsize: 1\n";
        let (old, new) = comparable("a.yml", old.as_bytes(), old.replace("one", "two").as_bytes());
        assert_eq!(old, "db.password: (hidden)\ndb.token: (hidden)\nsize: 1\n");
        assert_eq!(new, "db.password: (hidden) (changed)\ndb.token: (hidden)\nsize: 1\n");
    }
}
