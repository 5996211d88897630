//! Fills `${NAME}` and `${NAME:default}` into the values of a YAML text.
//!
//! Pasting a variable into the text would let it change the structure. So each placeholder is first
//! swapped for a mark, the parser finds the values with marks, and those are written anew in quotes,
//! on the same lines.

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};
use weft_client::config::Quoted;

/// From Unicode's private use area. A mark is a placeholder's number between two of these.
const MARK: char = '\u{f8fe}';

/// The error starts with the line.
pub(super) fn fill(text: &str, environment: &dyn Fn(&str) -> Option<String>) -> Result<String, String> {
    if let Some((before, _)) = text.split_once(MARK) {
        return Err(format!("{}: the character U+F8FE cannot be used", 1 + before.matches('\n').count()));
    }
    let (marked, placeholders) = mark(text);
    let (mut filled, mut copied, mut last_end) = (String::new(), 0, 0);
    // A syntax error stops this early, and the real parse reports it.
    for (event, span) in Parser::new_from_str(&marked).map_while(Result::ok) {
        let (Event::Scalar { value, style, .. }, Some(mut range)) = (event, span.byte_range()) else {
            continue;
        };
        let after_last = std::mem::replace(&mut last_end, range.end).clamp(copied, range.start);
        if !value.contains(MARK) {
            continue;
        }
        let pieces = value.split(MARK).enumerate().map(|(index, piece)| {
            match piece
                .parse()
                .ok()
                .filter(|_| index % 2 == 1)
                .and_then(|number: usize| placeholders.get(number))
            {
                Some(placeholder) => resolve(placeholder, environment),
                None => Ok(piece.to_owned()),
            }
        });
        let value = pieces
            .collect::<Result<String, _>>()
            .map_err(|cause| format!("{}: {cause}", span.start.line()))?;
        if matches!(style, ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. }) {
            // The span of a block leaves out its `|` or `>`.
            range.start =
                block_sign(&marked[after_last..range.start]).map_or(range.start, |at| after_last + at);
        }
        let old = &marked[range.clone()];
        let indent_of_next =
            old.rsplit_once(['\r', '\n']).map(|(_, last)| last).filter(|last| last.trim_ascii().is_empty());
        filled += &marked[copied..range.start];
        filled += &Quoted(&value).to_string();
        filled.extend(old.matches(['\r', '\n']));
        filled += indent_of_next.unwrap_or_default();
        copied = range.end;
    }
    Ok(filled + &marked[copied..])
}

/// The last `|` or `>` outside comments, in a text without scalars.
fn block_sign(text: &str) -> Option<usize> {
    let mut is_comment = false;
    let signs = text.char_indices().filter(|&(at, c)| {
        is_comment &= !"\r\n".contains(c);
        is_comment |= c == '#' && !text[..at].ends_with(|before: char| !before.is_ascii_whitespace());
        !is_comment && "|>".contains(c)
    });
    signs.last().map(|(at, _)| at)
}

/// Gives the text with marks, and the placeholders as they were written.
fn mark(mut text: &str) -> (String, Vec<&str>) {
    let (mut marked, mut placeholders) = (String::new(), Vec::new());
    while let Some(found) = text.find("${") {
        let start = found - usize::from(text[..found].ends_with('$'));
        let end = text[found..].find(['}', '\n', '\r']).map_or(text.len(), |length| found + length);
        let end = end + usize::from(text[end..].starts_with('}'));
        marked += &format!("{}{MARK}{}{MARK}", &text[..start], placeholders.len());
        placeholders.push(&text[start..end]);
        text = &text[end..];
    }
    (marked + text, placeholders)
}

fn resolve(placeholder: &str, environment: &dyn Fn(&str) -> Option<String>) -> Result<String, String> {
    let Some(inner) = placeholder.strip_prefix("${") else { return Ok(placeholder[1..].to_owned()) };
    let inner =
        inner.strip_suffix('}').ok_or("a `${` has no `}`; write `$${` for the characters themselves")?;
    let (name, default) =
        inner.split_once(':').map_or((inner, None), |(name, default)| (name, Some(default)));
    if default.is_some_and(|default| default.contains("${")) {
        return Err(format!("the default of {name} holds another placeholder, which is not supported"));
    }
    let value = environment(name.trim()).or(default.map(str::to_owned));
    value.ok_or_else(|| format!("the environment variable {name} is not set, and ${{{name}}} has no default"))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    fn value_of(text: &str, variable: &str) -> String {
        let filled = fill(text, &|_| Some(variable.to_owned())).unwrap();
        serde_saphyr::from_str::<BTreeMap<String, String>>(&filled).unwrap().remove("a").unwrap()
    }

    #[test]
    fn a_variable_may_hold_characters_that_yaml_may_not() {
        assert_eq!(value_of("a: ${V}", "\u{7f}\u{85}\u{ffff}"), "\u{7f}\u{85}\u{ffff}");
    }

    #[test]
    fn a_comment_after_the_sign_of_a_block_may_hold_such_signs() {
        assert_eq!(value_of("a: | # b -> c | d\n  ${V}\n", "v"), "v\n");
    }

    #[test]
    fn a_mark_in_the_file_is_refused_rather_than_lost() {
        assert!(fill("\na: b\u{f8fe}", &|_| None).unwrap_err().starts_with("2: "));
    }
}
