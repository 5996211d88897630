//! `.properties` files, with Spring Boot's `#---` between documents and its `list[]=a,b`.

use weft_proto::config::ValueKind;

use super::{Fault, Property, flat::Flat};

const BLANKS: [char; 3] = [' ', '\t', '\u{c}'];

pub(super) fn parse(text: &str) -> Result<Vec<Vec<Property>>, Fault> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let (mut lines, mut flat, mut comment_before) = ((1..).zip(text.split('\n')), Flat::default(), None);
    while let Some((line, written)) = lines.next() {
        let mut entry = written.trim_start_matches(BLANKS).to_owned();
        let comment = entry.chars().next().filter(|first| "#!".contains(*first));
        // Within a block of comments it is only a ruler.
        if matches!(written.trim_end_matches(BLANKS), "#---" | "!---") && comment_before != comment {
            flat.end_document();
            comment_before = None;
            continue;
        }
        comment_before = comment;
        if comment.is_some() {
            continue;
        }
        let (indent, mut last) = (written.len() - entry.len(), written);
        while (last.len() - last.trim_end_matches('\\').len()) % 2 == 1 {
            entry.pop();
            last = lines.next().map_or("", |(_, next)| next.trim_start_matches(BLANKS));
            entry += last;
        }
        add(&entry, line, indent, &mut flat)?;
    }
    Ok(flat.finish())
}

fn add(entry: &str, line: u32, indent: usize, flat: &mut Flat) -> Result<(), Fault> {
    let (key, rest) = entry.split_at(find_unescaped(entry, |c| "=:".contains(c) || BLANKS.contains(&c)));
    let rest = rest.trim_start_matches(BLANKS);
    let mut value = rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start_matches(BLANKS);
    let column = (1 + indent + entry[..entry.len() - value.len()].chars().count()) as u32;
    let unescape = |text| {
        unescape(text)
            .ok_or_else(|| Fault::at(line, "a \\u needs four hexadecimal digits: write \\\\ for a backslash"))
    };
    let mut add = |key: String, text: String| {
        flat.add(Property { key: key.into(), text: text.into(), kind: ValueKind::Unspecified, line, column })
    };
    let key = unescape(key)?;
    let Some(list) = key.strip_suffix("[]") else {
        return if key.is_empty() { Ok(()) } else { add(key, unescape(value)?) };
    };
    for index in 0.. {
        let (item, rest) = value.split_at(find_unescaped(value, |c| c == ','));
        add(format!("{list}[{index}]"), unescape(item)?)?;
        value = rest.get(1..).unwrap_or_default().trim_start_matches(BLANKS);
        if value.is_empty() {
            break;
        }
    }
    Ok(())
}

/// The length of `text` if there is none.
fn find_unescaped(text: &str, is_wanted: impl Fn(char) -> bool) -> usize {
    let mut is_escaped = false;
    let found = text.find(|c| {
        let was_escaped = is_escaped;
        is_escaped = !was_escaped && c == '\\';
        !was_escaped && is_wanted(c)
    });
    found.unwrap_or(text.len())
}

/// By way of UTF-16, since two `\u` escapes can make one character.
fn unescape(mut text: &str) -> Option<String> {
    let mut units = Vec::new();
    while let Some((before, escape)) = text.split_once('\\') {
        units.extend(before.encode_utf16());
        let mut rest = escape.chars();
        let unit = match rest.next() {
            Some('u') => {
                u16::from_be_bytes(hex::FromHex::from_hex(String::from_iter(rest.by_ref().take(4))).ok()?)
            }
            Some('t') => 0x09,
            Some('n') => 0x0a,
            Some('f') => 0x0c,
            Some('r') => 0x0d,
            Some('\\') => 0x5c,
            _ => {
                text = escape;
                continue;
            }
        };
        units.push(unit);
        text = rest.as_str();
    }
    units.extend(text.encode_utf16());
    String::from_utf16(&units).ok()
}
