//! Reads config files into flat properties, as Spring Boot does.

mod directives;
mod flat;
mod profiles;
mod properties;
mod scalar;
mod yaml;

use std::fmt;

use weft_proto::config::ValueKind;

pub(crate) use self::{directives::Directives, scalar::reads_as_text};

pub(crate) const MAX_FILE_BYTES: usize = 2 << 20;
const MAX_DOCUMENTS: usize = 1000;

/// In rising precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Format {
    Json,
    Yaml,
    Yml,
    Properties,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Property {
    pub(crate) key: Box<str>,
    pub(crate) text: Box<str>,
    pub(crate) kind: ValueKind,
    pub(crate) line: u32,
    pub(crate) column: u32,
}

/// A part of a file between separators.
#[derive(Debug)]
pub(crate) struct Document {
    pub(crate) properties: Box<[Property]>,
    /// Few documents have any.
    pub(crate) directives: Option<Box<Directives>>,
}

/// Why a file cannot be read. It never quotes a value.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Fault {
    /// 0 if the fault is in no line.
    pub(crate) line: u32,
    pub(crate) cause: String,
}

impl Fault {
    pub(crate) fn at(line: u32, cause: impl Into<String>) -> Self {
        Self { line, cause: cause.into() }
    }

    pub(crate) fn of_file(cause: impl fmt::Display) -> Self {
        Self::at(0, cause.to_string())
    }

    pub(crate) fn too_large() -> Self {
        Self::of_file("a config file has at most 2 MiB")
    }

    pub(crate) fn describe(&self, path: &str) -> String {
        match self.line {
            0 => format!("{path}: {}", self.cause),
            line => format!("{path}:{line}: {}", self.cause),
        }
    }
}

impl Format {
    pub(crate) fn of(path: &str) -> Option<Self> {
        match &*path.rsplit_once('.')?.1.to_ascii_lowercase() {
            "json" => Some(Self::Json),
            "yaml" => Some(Self::Yaml),
            "yml" => Some(Self::Yml),
            "properties" => Some(Self::Properties),
            _ => None,
        }
    }

    pub(crate) fn parse(self, bytes: &[u8]) -> Result<Vec<Document>, Fault> {
        if bytes.len() > MAX_FILE_BYTES {
            return Err(Fault::too_large());
        }
        // A byte-order mark can make it UTF-16.
        let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
        if is_malformed {
            let line = 1 + text
                .chars()
                .take_while(|&c| c != char::REPLACEMENT_CHARACTER)
                .filter(|&c| c == '\n')
                .count();
            return Err(Fault::at(
                line as u32,
                format!("this is not {} text: save the file as UTF-8", encoding.name()),
            ));
        }
        let text = text.trim_start_matches('\u{feff}');
        let documents = match self {
            Self::Properties => properties::parse(text)?,
            Self::Yaml | Self::Yml => yaml::parse(text)?,
            Self::Json if text.trim().is_empty() => Vec::new(),
            Self::Json => {
                // JSON is YAML, whose parser gives each value's line but would forgive too much.
                let checked = serde_json::from_str::<serde::de::IgnoredAny>(text);
                checked.map_err(|error| Fault::at(error.line() as u32, error.to_string()))?;
                yaml::parse(&escaped_for_yaml(text)).map_err(|fault| {
                    match fault.cause.contains("flow mapping") {
                        // The one rule of YAML's syntax that valid JSON can break.
                        true => Fault::at(fault.line, "a key has at most 1,024 characters"),
                        false => fault,
                    }
                })?
            }
        };
        if documents.len() > MAX_DOCUMENTS {
            return Err(Fault::of_file(format!("a file has at most {MAX_DOCUMENTS} documents")));
        }
        let document = |properties: Vec<Property>| {
            Ok(Document {
                directives: Directives::read(&properties)?.map(Box::new),
                properties: properties.into(),
            })
        };
        documents.into_iter().map(document).collect()
    }
}

/// Valid JSON has the characters that YAML refuses only inside its strings.
fn escaped_for_yaml(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            '\u{7f}'..='\u{9f}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                escaped += &format!("\\u{:04x}", c as u32)
            }
            _ => escaped.push(c),
        }
    }
    escaped
}

#[cfg(test)]
mod tests;
