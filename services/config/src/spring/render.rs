//! Config as the texts that Spring's server gives.

use std::fmt::Write;

use weft_client::config::{Node, Quoted, Value, Values};
use weft_keys::Cipher;
use weft_proto::config::ValueKind;

use crate::{
    catalog::Choice,
    format::{Format, reads_as_text},
    query::Asked,
};

/// YAML wants a `?` before a key of more than 1,024 characters.
const MAX_SIMPLE_KEY_BYTES: usize = 1000;

/// Spring has no null, `[]` or `{}`.
fn as_in_spring(value: &mut Value<'_>) {
    if !matches!(value.kind, ValueKind::Number | ValueKind::Boolean) {
        value.kind = ValueKind::Unspecified;
    }
}

fn or_null(text: &str) -> String {
    if text.is_empty() { "null".to_owned() } else { Quoted(text).to_string() }
}

/// Every document on its own, the strongest first. The values that win are known to decrypt; one that
/// loses and does not is left out.
pub(crate) fn environment(
    asked: &Asked,
    choice: &Choice,
    cipher: Option<&Cipher>,
    with_origins: bool,
) -> String {
    let (name, profiles) = (or_null(&asked.application.replace("(_)", "/")), Quoted(&asked.profiles));
    let (label, version) = (or_null(&asked.label.replace("(_)", "/")), or_null(&choice.commit));
    let mut json = format!(
        r#"{{"name":{name},"profiles":[{profiles}],"label":{label},"version":{version},"state":"","propertySources":["#
    );
    let mut names = foldhash::HashSet::default();
    for (position, document) in choice.documents.iter().rev().enumerate() {
        // Spring's client takes `-PROFILE` anywhere in a name to mean a profile's file.
        let mut name = format!("{}:/{}", document.source, document.file.path);
        if document.file.documents.as_ref().is_some_and(|all| all.len() > 1) {
            let _ = write!(name, " (document #{})", document.index);
        }
        // With several labels a file comes several times, and the client keeps one source for each name.
        if !names.insert(name.clone()) {
            name.insert_str(document.source.len(), &position.to_string());
        }
        let _ = write!(json, r#"{{"name":{},"source":{{"#, Quoted(&name));
        for property in document.properties() {
            let mut value = Value::new(&property.text, property.kind);
            if cipher.is_some_and(|cipher| {
                value.decrypt(&property.key, cipher, &choice.query.applications).is_err()
            }) {
                continue;
            }
            as_in_spring(&mut value);
            let key = Quoted(&property.key);
            let _ = match with_origins {
                true => write!(
                    json,
                    r#"{key}:{{"value":{value},"origin":"{}:{}"}},"#,
                    property.line, property.column
                ),
                false => write!(json, "{key}:{value},"),
            };
        }
        close(&mut json, "}},");
    }
    close(&mut json, "]}");
    json
}

/// Puts `end` in place of a last comma.
fn close(json: &mut String, end: &str) {
    json.truncate(json.trim_end_matches(',').len());
    json.push_str(end);
}

pub(crate) fn merged(mut values: Values<'_>, format: Format) -> String {
    values.0.values_mut().for_each(as_in_spring);
    match format {
        Format::Json => values.nest().to_string(),
        // Unescaped, as Spring's are.
        Format::Properties => {
            Vec::from_iter(values.0.iter().map(|(key, value)| format!("{key}: {}", value.text))).join("\n")
        }
        Format::Yaml | Format::Yml => {
            let mut text = String::new();
            match values.nest() {
                Node::Map(members) if members.len() == 1 && members[0].0 == "document" => {
                    yaml(&members[0].1, 0, &mut text)
                }
                root => yaml(&root, 0, &mut text),
            }
            text
        }
    }
}

/// Writes a node whose first line is already indented.
fn yaml(node: &Node<'_>, indent: usize, text: &mut String) {
    let scalar = |text: &str| if reads_as_text(text) { text.to_owned() } else { Quoted(text).to_string() };
    let margin = |index: usize| " ".repeat(if index == 0 { 0 } else { indent });
    match node {
        Node::Leaf(value) if value.kind == ValueKind::Unspecified => *text += &(scalar(&value.text) + "\n"),
        Node::Leaf(value) => *text += &format!("{}\n", value.text),
        Node::Map(members) if members.is_empty() => *text += "{}\n",
        Node::List(items) => {
            for (index, item) in items.iter().enumerate() {
                *text += &(margin(index) + "- ");
                yaml(item, indent + 2, text);
            }
        }
        Node::Map(members) => {
            for (index, (name, member)) in members.iter().enumerate() {
                let gap = if matches!(member, Node::Leaf(_)) {
                    " ".to_owned()
                } else {
                    format!("\n{}", " ".repeat(indent + 2))
                };
                let key = match scalar(name) {
                    key if key.len() > MAX_SIMPLE_KEY_BYTES => format!("? {key}\n{}", " ".repeat(indent)),
                    key => key,
                };
                *text += &format!("{}{key}:{gap}", margin(index));
                yaml(member, indent + 2, text);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_key_is_written_as_valid_yaml() {
        let key = format!("a[0].{0}.{0}", "k".repeat(2000));
        let values = Values([(&*key, Value::new("v", ValueKind::Unspecified))].into_iter().collect());
        let documents = Format::Yml.parse(merged(values, Format::Yml).as_bytes()).unwrap();
        assert_eq!(*documents[0].properties[0].key, key);
    }
}
