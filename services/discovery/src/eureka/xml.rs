//! Reads XML into the shape of Eureka's JSON, and makes any text fit for writing as XML.

use std::{borrow::Cow, error::Error};

use quick_xml::{Reader, XmlVersion, escape::unescape, events::Event};
use serde_json::{Map, Value};

const MAX_DEPTH: usize = 16;

#[derive(Default)]
struct Element {
    name: String,
    fields: Map<String, Value>,
    text: String,
}

/// An attribute becomes `@NAME`, and the text beside attributes `$`.
pub(super) fn parse(text: &str) -> Result<Value, Box<dyn Error>> {
    let mut reader = Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    let (mut outer, mut current) = (Vec::new(), Element::default());
    loop {
        match reader.read_event()? {
            Event::Start(_) if outer.len() == MAX_DEPTH => return Err("it is nested too deeply".into()),
            Event::Start(tag) => {
                let mut element = Element { name: tag.name().0.to_owned(), ..Element::default() };
                for attribute in tag.attributes() {
                    let attribute = attribute?;
                    let value = attribute.normalized_value(XmlVersion::Implicit1_0)?;
                    element.fields.insert(format!("@{}", attribute.key.0), value.into());
                }
                outer.push(std::mem::replace(&mut current, element));
            }
            Event::End(_) => {
                let parent = outer.pop().ok_or("an element ends that never began")?;
                let Element { name, mut fields, text } = std::mem::replace(&mut current, parent);
                if fields.is_empty() {
                    current.fields.insert(name, text.into());
                } else {
                    fields.extend((!text.trim().is_empty()).then(|| ("$".to_owned(), text.into())));
                    current.fields.insert(name, fields.into());
                }
            }
            Event::Text(text) => current.text += &text.xml10_content(),
            Event::CData(text) => current.text += &text.xml10_content(),
            // Only characters and XML's five entities.
            Event::GeneralRef(name) => current.text += &unescape(&format!("&{};", &*name))?,
            Event::DocType(_) => return Err("a DOCTYPE is not allowed".into()),
            Event::Eof if outer.is_empty() => return Ok(current.fields.into()),
            Event::Eof => return Err("it ends inside an element".into()),
            _ => {}
        }
    }
}

/// A key as an element's name. Other characters are written `_.HEX`, as XStream does for Eureka.
pub(super) fn name(key: &str) -> Cow<'_, str> {
    let fits = |&(index, c): &(usize, char)| {
        c.is_ascii_alphabetic() || c == '_' || index > 0 && (c.is_ascii_digit() || "-.".contains(c))
    };
    if key.is_empty() {
        return "_".into();
    }
    if key.char_indices().all(|place| fits(&place)) {
        return key.into();
    }
    let spell = |place: (usize, char)| match fits(&place) {
        true => place.1.to_string(),
        false => place.1.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("_.{unit:04x}")).collect(),
    };
    key.char_indices().map(spell).collect::<String>().into()
}

/// XML has no way to write some characters, and one of them would spoil the list for every client.
pub(super) fn text(text: &str) -> Cow<'_, str> {
    let is_banned = |c: char| c < ' ' && !"\t\n\r".contains(c) || matches!(c, '\u{fffe}' | '\u{ffff}');
    if text.contains(is_banned) { text.replace(is_banned, "\u{fffd}").into() } else { text.into() }
}
