use serde_saphyr::granit_parser::{self as yaml, Event};
use weft_fuzz::Parser;

use super::placeholders::fill;

const TRICKY: &str = "a: \"b\" # c\n- d\\\u{85}\u{7f} \u{2028} ${V}";

/// Each scalar, and each start or end of a list or a map.
fn outline(text: &str) -> Option<Vec<String>> {
    let events = yaml::Parser::new_from_str(text).map(|event| {
        Some(match event.ok()?.0 {
            Event::Scalar { value, .. } => format!("={value}"),
            Event::SequenceStart { .. } => "[".to_owned(),
            Event::MappingStart { .. } => "{".to_owned(),
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => "end".to_owned(),
            _ => String::new(),
        })
    });
    events.filter(|event| event.as_deref() != Some("")).collect()
}

/// YAML limits the length of a key, and the lines that it may take.
fn has_variable_in_key(outline: &[String]) -> bool {
    // For each open list nothing, and for each open map whether a key comes next.
    let mut open = Vec::<Option<bool>>::new();
    outline.iter().any(|event| {
        let is_in_key = open.contains(&Some(true));
        match &**event {
            "[" | "{" => open.push((event == "{").then_some(true)),
            _ => {
                open.pop_if(|_| event == "end");
                open.last_mut().into_iter().flatten().for_each(|is_key| *is_key = !*is_key);
            }
        }
        is_in_key && event.contains("W0RD")
    })
}

/// A file reads as if a plain word stood for each variable, whatever the variable holds.
pub(crate) fn placeholders() -> Parser {
    let seeds = [
        "a: ${V}\nb: {c: x-${V}, d: ['${V}', \"${V}\"]} # ${V}\n",
        "a: | # b\n  ${V}\n  c\nd:\n  - >-\n    ${V}\n\n  - &e !!str ${V}\n    f\n  - *e\n",
    ];
    Parser::of_text(
        "placeholders",
        &seeds,
        "${V} ${V} $ ${ } : - # | > |+ ' , [ ] ? \n--- \u{f8fe}",
        |text| {
            let filled = fill(text, &|_| Some(TRICKY.to_owned()));
            let plain = text.replace("${V}", "W0RD");
            if plain.contains("${")
                || text.contains("$${")
                || text.contains("\\${")
                || has_variable_in_key(&outline(&plain)?)
            {
                return None;
            }
            // A settings file has one document, which is a map.
            if text.contains("---") && !text.starts_with("---") || outline(&plain)?.first()? != "{" {
                return None;
            }
            let expected = Vec::from_iter(outline(&plain)?.iter().map(|own| own.replace("W0RD", TRICKY)));
            // In the name of an anchor or a tag, a placeholder is no value.
            let mut names = plain.split_whitespace().filter_map(|word| word.split_once(['&', '*', '!', '%']));
            if names.any(|(_, name)| name.contains("W0RD")) {
                return None;
            }
            let filled = filled.ok()?;
            assert_eq!(outline(&filled), Some(expected), "{filled:?}");
            assert_eq!(filled.matches('\n').count(), text.matches('\n').count());
            Some(())
        },
    )
}
