//! Reads the settings file, and says where it is wrong.

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context, anyhow, ensure};
use serde_saphyr::UserMessageFormatter;

use super::{Settings, placeholders};

const MAX_FILE_BYTES: u64 = 8 << 20;

/// How the parser's messages start, and what people should be told.
const PLAIN_WORDS: [(&str, &str); 4] = [
    ("expected sequence start", "expected a list, such as [a, b]"),
    ("expected mapping start", "expected keys with values, such as {a: b}, or {} for the defaults"),
    ("expected string scalar", "expected one text"),
    ("invalid u", "expected a whole number that is not negative, in digits alone"),
];

pub(crate) const DEFAULT_FILE: &str = "weft.yaml";

impl Settings {
    /// From the file that is named, or else from the default one if that is there.
    pub(crate) fn find(path: Option<&Path>) -> anyhow::Result<Self> {
        let path = path.or(Some(Path::new(DEFAULT_FILE)).filter(|path| path.symlink_metadata().is_ok()));
        Ok(path.map(Self::load).transpose()?.unwrap_or_default())
    }

    pub(crate) fn load(path: &Path) -> anyhow::Result<Self> {
        Self::parse(&read(path)?, &|name| std::env::var(name).ok())
            .map_err(|fault| anyhow!("{}:{fault}", path.display()))
    }

    /// The error follows the file's name and a colon.
    fn parse(text: &str, environment: &dyn Fn(&str) -> Option<String>) -> Result<Self, String> {
        let text = placeholders::fill(text, environment)?;
        // No snippet: the lines around a fault can hold secrets.
        let options = serde_saphyr::options! { with_snippet: false, coerce_quoted_scalars: true };
        let mut key = String::new();
        let parsed = serde_saphyr::with_deserializer_from_str_with_options(&text, options, |deserializer| {
            serde_path_to_error::deserialize(deserializer).map_err(|error| {
                key = error.path().to_string();
                error.into_inner()
            })
        });
        let settings: Option<Self> = parsed.map_err(|error| describe(&error, &key))?;
        let settings = settings.unwrap_or_default();
        settings.check().map_err(|fault| format!(" {fault}"))?;
        Ok(settings)
    }
}

fn read(path: &Path) -> anyhow::Result<String> {
    let mut text = String::new();
    let read = File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text));
    let length = read.with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(length as u64 <= MAX_FILE_BYTES, "{} is larger than 8 MiB", path.display());
    Ok(text)
}

fn describe(error: &serde_saphyr::Error, key: &str) -> String {
    let cause = serde_saphyr::MessageFormatter::format_message(&UserMessageFormatter, error);
    let cause =
        PLAIN_WORDS.iter().find(|(start, _)| cause.starts_with(start)).map_or(&*cause, |(_, words)| words);
    let line = error.location().map(|location| format!("{}:", location.line())).unwrap_or_default();
    let key = if matches!(key, "" | "." | "?") { String::new() } else { format!(" {key}:") };
    format!("{line}{key} {cause}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Settings, String> {
        let environment = |name: &str| match name {
            "WORKERS" => Some("3".to_owned()),
            "TRICKY" => Some("a: \"b\" # c\nzone: d".to_owned()),
            _ => None,
        };
        Settings::parse(text, &environment)
    }

    #[test]
    fn empty_files_and_sections_give_the_defaults() {
        for text in [
            "",
            "\n\n",
            "# nothing\n",
            "---\n",
            "\u{feff}",
            "gateway:\nlisten:\ntokens:\ndatabase:\n",
            "gateway:\n  routes:\n",
        ] {
            assert_eq!(parse(text), Ok(Settings::default()), "{text:?}");
        }
    }

    #[test]
    fn line_ends_and_a_byte_order_mark_change_nothing() {
        let clean = "zone: ${ZONE:zürich}\ngateway:\n  workers: ${WORKERS}\n";
        let expected = parse(clean).unwrap();
        assert_eq!((&*expected.zone, expected.gateway.workers()), ("zürich", 3));
        for text in [clean.replace('\n', "\r\n"), format!("\u{feff}{clean}"), clean.trim_end().to_owned()] {
            assert_eq!(parse(&text).as_ref(), Ok(&expected), "{text:?}");
        }
    }

    #[test]
    fn a_variable_is_only_ever_a_value() {
        assert_eq!(parse("zone: ${TRICKY}").unwrap().zone, "a: \"b\" # c\nzone: d");
        assert_eq!(
            parse("{zone: x-${WORKERS}-${NONE:a:b}, gateway: {workers: '${WORKERS}'}}").unwrap().zone,
            "x-3-a:b"
        );
        assert_eq!(parse("zone: |\n  ${WORKERS}\n  b\ndata: d # ${NONE}").unwrap().zone, "3\nb\n");
        assert_eq!(parse("zone: $${WORKERS}").unwrap().zone, "${WORKERS}");
    }

    #[test]
    fn a_block_with_a_variable_ends_at_any_line_end() {
        for end in ["\n", "\r\n", "\r"] {
            let settings = parse(&["zone: |-", "  ${WORKERS}", "data: d"].join(end)).unwrap();
            assert_eq!((&*settings.zone, settings.data), ("3", "d".into()), "{end:?}");
        }
    }

    #[test]
    fn a_no_break_space_at_the_end_of_a_block_is_text() {
        assert_eq!(parse("zone: |-\n  ${WORKERS}\n  \u{a0}").unwrap().zone, "3\n\u{a0}");
    }

    #[test]
    fn a_fault_is_named_with_its_line_and_key() {
        for (text, expected) in [
            ("zone: a\ngateway:\n  wrokers: 2", "3: gateway.wrokers: unknown field `wrokers`"),
            ("gateway:\n  workers: many", "2: gateway.workers: "),
            ("\nshutdown: {delay: 5}", "2: shutdown.delay: expected a time with its unit"),
            ("listen:\n  mesh: 7400", "2: listen.mesh: expected HOST:PORT"),
            ("\n\nzone: ${NONE}", "3: the environment variable NONE is not set"),
            ("zone: a\nzone: b", "2: "),
            ("limits: {calls: '10,000'}", "1: limits.calls: expected a whole number"),
            ("services: {a: {breaker: true}}", "1: services.a.breaker: expected keys with values"),
            ("data: ~/weft", " data: only a shell knows"),
            (
                "gateway: {routes: [{name: a, match: /a}]}",
                " gateway.routes[0]: give either `to` or `addresses`",
            ),
        ] {
            let fault = parse(text).unwrap_err();
            assert!(fault.starts_with(expected), "{fault}");
        }
    }

    #[test]
    fn two_spellings_of_one_name_are_refused() {
        let route = |keys| format!("gateway: {{routes: [{{name: a, match: /a, {keys}}}]}}");
        for text in [
            "services: {ORDERS: {}, orders: {}}".to_owned(),
            "queue: {topics: {Mail: {backoff: {}}, mail: {backoff: {}}}}".to_owned(),
            "kubernetes: {owners: {A: a, a: b}}".to_owned(),
            route("to: {A: 1, a: 2}"),
            route("to: a, headers: {X-A: a, x-a: b}"),
            route("to: a, request_headers: {set: {X-A: a, x-a: b}}"),
        ] {
            assert!(parse(&text).unwrap_err().contains("a name comes twice"), "{text}");
        }
    }

    #[test]
    fn a_guard_whose_keys_are_commented_out_is_on() {
        for place in ["services:\n  a:", "gateway:\n  defaults:"] {
            let with =
                |value| parse(&format!("{place}\n    breaker: {value}\n    retry: {value}\n")).unwrap();
            assert_eq!(with(""), with("{}"));
        }
    }

    #[test]
    fn a_fault_shows_no_secret() {
        for text in [
            "database: mysql://u:hunter2@db",
            "databse: postgres://u:hunter2@db",
            "tokens: [{name: a, kind: admin, secret: hunter2}]",
        ] {
            assert!(!parse(text).unwrap_err().contains("hunter2"), "{text}");
        }
    }
}
