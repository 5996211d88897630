//! One line of a log. Whatever its values hold, it stays one line.

use std::{borrow::Cow, io::Write, time::SystemTime};

use tracing::Level;

/// How lines are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// `TIME LEVEL MESSAGE KEY=VALUE…`.
    Text,
    /// The same, for a terminal.
    Colored,
    /// One object a line.
    Json,
}

/// The value of a field.
#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    /// It is quoted.
    Text(Cow<'a, str>),
    /// A number or a truth value.
    Plain(serde_json::Value),
}

/// A line that is being written.
pub struct Line {
    format: Format,
    bytes: Vec<u8>,
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.into())
    }
}

// Writing to memory cannot fail.
impl Line {
    /// Starts one with the present time.
    pub fn new(format: Format, level: Level, message: &str) -> Self {
        let (mut bytes, time) =
            (Vec::with_capacity(384), humantime::format_rfc3339_micros(SystemTime::now()));
        let (name, color) = match level {
            Level::ERROR => ("error", 31),
            Level::WARN => ("warning", 33),
            Level::INFO => ("info", 32),
            Level::DEBUG => ("debug", 34),
            _ => ("trace", 35),
        };
        let _ = match format {
            Format::Json => write!(bytes, r#"{{"time":"{time}","level":"{name}""#),
            Format::Text => write!(bytes, "{time} {level:>5} "),
            Format::Colored => write!(bytes, "\x1b[2m{time}\x1b[0m \x1b[{color}m{level:>5}\x1b[0m "),
        };
        let mut line = Self { format, bytes };
        if format == Format::Json {
            line.field("message", &message.into());
            return line;
        }
        for symbol in message.chars() {
            let _ = match symbol.is_control() {
                true => write!(line.bytes, "{}", symbol.escape_default()),
                false => line.bytes.write_all(symbol.encode_utf8(&mut [0; 4]).as_bytes()),
            };
        }
        line
    }

    /// Adds a field. Its name is the program's own.
    pub fn field(&mut self, name: &str, value: &Value<'_>) {
        let is_json = self.format == Format::Json;
        let parts = if is_json { [",\"", name, "\":"] } else { [" ", name, "="] };
        parts.iter().for_each(|part| self.bytes.extend_from_slice(part.as_bytes()));
        match value {
            Value::Text(text) if is_json => drop(serde_json::to_writer(&mut self.bytes, text)),
            Value::Text(text) => drop(write!(self.bytes, "{text:?}")),
            Value::Plain(value) => drop(serde_json::to_writer(&mut self.bytes, value)),
        }
    }

    /// With its line end.
    pub fn finish(mut self) -> Vec<u8> {
        self.bytes.extend_from_slice(if self.format == Format::Json { b"}\n" } else { b"\n" });
        self.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\n\"b\" \x1b[2J";

    fn line(format: Format) -> String {
        let mut line = Line::new(format, Level::WARN, HOSTILE);
        line.field("name", &HOSTILE.into());
        line.field("count", &Value::Plain(3.into()));
        String::from_utf8(line.finish()).unwrap()
    }

    #[test]
    fn text_stays_on_its_line_and_steers_no_terminal() {
        let expected = r#"  WARN a\n"b" \u{1b}[2J name="a\n\"b\" \u{1b}[2J" count=3"#;
        assert!(line(Format::Text).ends_with(&format!("{expected}\n")), "{}", line(Format::Text));
    }

    #[test]
    fn json_gives_the_values_back() {
        let json: serde_json::Value = serde_json::from_str(&line(Format::Json)).unwrap();
        assert_eq!([&json["level"], &json["message"], &json["name"]], ["warning", HOSTILE, HOSTILE]);
        assert_eq!(json["count"], 3);
    }
}
