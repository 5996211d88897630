//! Turns flat keys such as `db.hosts[0]` back into maps and lists.

use std::fmt::{self, Write};

use indexmap::IndexMap;
use weft_proto::config::ValueKind;

use super::{Value, Values};

/// The rest of a longer key stays flat, which bounds the recursion.
const MAX_DEPTH: usize = 128;

/// Nested settings. They display as JSON.
pub enum Node<'a> {
    /// A value.
    Leaf(&'a Value<'a>),
    /// Items whose indexes run from 0 without a gap.
    List(Vec<Node<'a>>),
    /// Anything else.
    Map(Vec<(&'a str, Node<'a>)>),
}

/// A whole key, the length of its part that is used up, and its value.
type Entry<'a> = (&'a str, usize, &'a Value<'a>);

impl Values<'_> {
    /// The settings as maps and lists. If both `a` and `a.b` have a value, `a.b` stays one key.
    pub fn nest(&self) -> Node<'_> {
        branch(self.0.iter().map(|(key, value)| (*key, 0, value)).collect(), 0)
    }
}

/// The first name in `rest`, whether it is in brackets, and the length that it takes up.
fn step(rest: &str, depth: usize) -> (&str, bool, usize) {
    let name = rest.strip_prefix('.').filter(|_| depth > 0).unwrap_or(rest);
    match name.strip_prefix('[').and_then(|inner| inner.split_once(']')) {
        _ if depth == MAX_DEPTH => (name, false, rest.len()),
        Some((inner, after)) => (inner, true, rest.len() - after.len()),
        None => {
            let length =
                name.bytes().skip(1).position(|byte| b".[".contains(&byte)).map_or(name.len(), |at| at + 1);
            (&name[..length], false, rest.len() - name.len() + length)
        }
    }
}

fn branch(entries: Vec<Entry<'_>>, depth: usize) -> Node<'_> {
    let (mut groups, mut is_list) = (IndexMap::<&str, Vec<(usize, Entry<'_>)>>::new(), !entries.is_empty());
    for (key, used, value) in entries {
        let (name, is_bracketed, length) = step(&key[used..], depth);
        is_list &= is_bracketed;
        groups.entry(name).or_default().push((used, (key, used + length, value)));
    }
    is_list &= (0..groups.len()).all(|index| groups.contains_key(&*index.to_string()));
    if is_list {
        groups.sort_by_cached_key(|name, _| name.parse::<usize>().ok());
    }
    let mut members = IndexMap::new();
    for (name, group) in groups {
        let (own, below): (Vec<_>, Vec<_>) =
            group.into_iter().partition(|(_, (key, used, _))| *used == key.len());
        let is_blank = |value: &Value<'_>| matches!(value.kind, ValueKind::Null | ValueKind::EmptyMap);
        match own.last().filter(|(_, (.., value))| below.is_empty() || !is_list && !is_blank(value)) {
            Some((_, (.., value))) => {
                members.insert(name, Node::Leaf(value));
                // `[a.b]` can have the same name, and wins.
                for (start, (key, _, value)) in below {
                    members.entry(key[start..].trim_start_matches('.')).or_insert(Node::Leaf(value));
                }
            }
            None => {
                members.insert(name, branch(below.into_iter().map(|(_, entry)| entry).collect(), depth + 1));
            }
        }
    }
    if is_list {
        Node::List(members.into_values().collect())
    } else {
        Node::Map(members.into_iter().collect())
    }
}

impl fmt::Display for Value<'_> {
    /// As JSON.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            ValueKind::Number | ValueKind::Boolean => f.write_str(&self.text),
            ValueKind::Null => f.write_str("null"),
            ValueKind::EmptyList => f.write_str("[]"),
            ValueKind::EmptyMap => f.write_str("{}"),
            ValueKind::Unspecified => Quoted(&self.text).fmt(f),
        }
    }
}

impl fmt::Display for Node<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let comma = |index| if index > 0 { "," } else { "" };
        match self {
            Self::Leaf(value) => value.fmt(f),
            Self::List(items) => {
                f.write_char('[')?;
                items.iter().enumerate().try_for_each(|(index, item)| write!(f, "{}{item}", comma(index)))?;
                f.write_char(']')
            }
            Self::Map(members) => {
                f.write_char('{')?;
                for (index, (name, member)) in members.iter().enumerate() {
                    write!(f, "{}{}:{member}", comma(index), Quoted(name))?;
                }
                f.write_char('}')
            }
        }
    }
}

/// Displays a text in double quotes, which JSON and YAML 1.1 both read back unchanged.
pub struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        serde_json::to_string(self.0).map_err(|_| fmt::Error)?.chars().try_for_each(|c| match c {
            // JSON takes these as they are. YAML refuses them, or reads a line break.
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                write!(f, "\\u{:04x}", c as u32)
            }
            _ => f.write_char(c),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nested(keys: &[&str]) -> String {
        let texts: Vec<_> = (0..keys.len()).map(|index| index.to_string()).collect();
        let pairs = keys.iter().zip(&texts).map(|(key, text)| (*key, Value::new(text, ValueKind::Number)));
        Values(pairs.collect()).nest().to_string()
    }

    #[test]
    fn keys_become_maps_and_lists() {
        assert_eq!(nested(&[]), "{}");
        assert_eq!(
            nested(&["a.l[1]", "é", "a.l[0].x", "a.l[0].y[0]"]),
            r#"{"a":{"l":[{"x":2,"y":[3]},0]},"é":1}"#
        );
    }

    #[test]
    fn brackets_that_are_no_list_name_a_map_key() {
        assert_eq!(
            nested(&["m[80]", "m[x.y].z", "n[99999999999]"]),
            r#"{"m":{"80":0,"x.y":{"z":1}},"n":{"99999999999":2}}"#
        );
    }

    #[test]
    fn a_key_below_a_value_stays_flat() {
        assert_eq!(nested(&["level.com", "level.com.shop"]), r#"{"level":{"com":0,"com.shop":1}}"#);
    }

    #[test]
    fn a_key_of_any_depth_is_kept() {
        let json = nested(&[&"a.".repeat(100_000)]);
        assert_eq!((json.matches('{').count(), json.matches('a').count()), (MAX_DEPTH + 1, 100_000));
    }

    #[test]
    fn a_flat_key_is_whole_and_comes_once_however_its_neighbours_are_spelt() {
        assert_eq!(nested(&["[a].b", "a.b.c"]), r#"{"a":{"b":0,"b.c":1}}"#);
        assert_eq!(nested(&["[x.y]", "x", "x.y"]), r#"{"x.y":0,"x":1}"#);
        assert_eq!(nested(&["x", "x.y", "[x.y]"]), r#"{"x":0,"x.y":2}"#);
    }
}
