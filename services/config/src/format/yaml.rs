//! YAML, flattened: maps join with dots, and lists count in brackets.

use std::{borrow::Cow, rc::Rc};

use foldhash::{HashMap, HashSet};
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, Span, Tag};
use weft_proto::config::ValueKind;

use super::{Fault, Property, flat::Flat, scalar};

const MAX_DEPTH: usize = 64;
/// Entries that `<<` copies, in one file.
const MAX_MERGED: usize = 200_000;

/// Each key as it is joined to its parent's.
type Entries = Vec<(Rc<str>, Rc<Node>)>;

struct Node {
    shape: Shape,
    line: u32,
    column: u32,
    /// Counts what aliases stand for too.
    height: usize,
}

enum Shape {
    Scalar(Box<str>, ValueKind),
    /// A plain `<<`.
    Merge,
    List(Vec<Rc<Node>>),
    Map(Entries),
}

struct Reader<I> {
    events: I,
    anchors: HashMap<usize, Rc<Node>>,
    merged: usize,
}

pub(super) fn parse(text: &str) -> Result<Vec<Vec<Property>>, Fault> {
    let events = Parser::new_from_str(text)
        .map(|event| event.map_err(|error| Fault::at(error.marker().line() as u32, error.info())));
    let (mut reader, mut flat) = (Reader { events, anchors: HashMap::default(), merged: 0 }, Flat::default());
    while let Some(root) = reader.node(0)? {
        match &root.shape {
            Shape::Map(entries) if entries.is_empty() => {}
            Shape::Scalar(_, ValueKind::Null) => {}
            Shape::Map(_) => flatten(&root, &mut String::new(), &mut flat)?,
            _ => flatten(&root, &mut "document".to_owned(), &mut flat)?,
        }
        flat.end_document();
    }
    Ok(flat.finish())
}

impl<'a, I: Iterator<Item = Result<(Event<'a>, Span), Fault>>> Reader<I> {
    /// Nothing at the end of the list, the map or the file.
    fn node(&mut self, depth: usize) -> Result<Option<Rc<Node>>, Fault> {
        let too_deep = |line| Fault::at(line, format!("values are nested more than {MAX_DEPTH} deep"));
        while let Some((event, span)) = self.events.next().transpose()? {
            let (line, column) = (span.start.line() as u32, span.start.col() as u32 + 1);
            let tag =
                event.tag().map(tag_name).transpose().map_err(|cause| Fault::at(line, cause))?.flatten();
            let anchor = event.anchor_id();
            let shape = match event {
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => break,
                Event::Alias { anchor_id, .. } => {
                    let node = self.anchors.get(&anchor_id).cloned();
                    return node
                        .map(Some)
                        .ok_or_else(|| Fault::at(line, "an alias stands inside its own anchor"));
                }
                Event::Scalar { value, style, .. } => {
                    scalar(value, matches!(style, ScalarStyle::Plain { .. }), tag)
                        .map_err(|cause| Fault::at(line, cause))?
                }
                Event::SequenceStart { .. } | Event::MappingStart { .. } if depth == MAX_DEPTH => {
                    return Err(too_deep(line));
                }
                Event::SequenceStart { .. } if tag == Some("omap") => {
                    let pairs = self.children(depth)?;
                    Shape::Map(self.merge(pairs.iter(), Vec::new())?)
                }
                Event::SequenceStart { .. } => Shape::List(self.children(depth)?),
                Event::MappingStart { .. } if tag == Some("set") => {
                    Shape::List(self.children(depth)?.into_iter().step_by(2).collect())
                }
                Event::MappingStart { .. } => {
                    let keys_and_values = self.children(depth)?;
                    self.map(&keys_and_values)?
                }
                _ => continue,
            };
            let height = match &shape {
                Shape::List(items) => 1 + items.iter().map(|item| item.height).max().unwrap_or(0),
                Shape::Map(entries) => 1 + entries.iter().map(|(_, value)| value.height).max().unwrap_or(0),
                _ => 0,
            };
            if height > MAX_DEPTH {
                return Err(too_deep(line));
            }
            let node = Rc::new(Node { shape, line, column, height });
            self.anchors.extend(anchor.map(|anchor| (anchor, node.clone())));
            return Ok(Some(node));
        }
        Ok(None)
    }

    fn children(&mut self, depth: usize) -> Result<Vec<Rc<Node>>, Fault> {
        std::iter::from_fn(|| self.node(depth + 1).transpose()).collect()
    }

    fn map(&mut self, keys_and_values: &[Rc<Node>]) -> Result<Shape, Fault> {
        let (mut entries, mut seen, mut merges) = (Vec::new(), HashSet::default(), Vec::new());
        for [key, value] in keys_and_values.as_chunks().0 {
            let name: Rc<str> = match (&key.shape, &value.shape) {
                (Shape::Merge, Shape::List(maps)) => {
                    merges.extend(maps);
                    self.count_merged(maps.len(), key.line)?;
                    continue;
                }
                (Shape::Merge, _) => {
                    merges.push(value);
                    continue;
                }
                (Shape::Scalar(text, ValueKind::Unspecified), _) => (**text).into(),
                (Shape::Scalar(_, ValueKind::Null), _) => "[null]".into(),
                (Shape::Scalar(text, _), _) => format!("[{text}]").into(),
                _ => {
                    return Err(Fault::at(
                        key.line,
                        "a key is a list or a map: put a value that starts with `{` in quotes",
                    ));
                }
            };
            // A key that is an alias costs its length each time.
            self.count_merged(name.len() / 128, key.line)?;
            if !seen.insert(name.clone()) {
                return Err(Fault::at(key.line, format!("the key {name:.100} comes twice")));
            }
            entries.push((name, value.clone()));
        }
        Ok(Shape::Map(if merges.is_empty() { entries } else { self.merge(merges.into_iter(), entries)? }))
    }

    /// A map's own keys win, and then those of the first map that has them.
    fn merge<'n>(
        &mut self,
        maps: impl Iterator<Item = &'n Rc<Node>>,
        own: Entries,
    ) -> Result<Entries, Fault> {
        let (mut all, mut seen) =
            (Vec::new(), own.iter().map(|(name, _)| name.clone()).collect::<HashSet<_>>());
        for map in maps {
            let Shape::Map(entries) = &map.shape else {
                return Err(Fault::at(map.line, "only maps can be merged"));
            };
            self.count_merged(entries.iter().map(|(name, _)| 1 + name.len() / 128).sum(), map.line)?;
            all.extend(entries.iter().filter(|(name, _)| seen.insert(name.clone())).cloned());
        }
        all.extend(own);
        Ok(all)
    }

    fn count_merged(&mut self, count: usize, line: u32) -> Result<(), Fault> {
        self.merged += count;
        match self.merged > MAX_MERGED {
            true => Err(Fault::at(line, "aliases copy more than 200,000 keys in this file")),
            false => Ok(()),
        }
    }
}

fn tag_name(tag: &Tag) -> Result<Option<&'static str>, &'static str> {
    const KNOWN: [&str; 11] =
        ["str", "int", "float", "bool", "null", "binary", "timestamp", "map", "seq", "set", "omap"];
    let name = tag.suffix_in_namespace("tag:yaml.org,2002:");
    match KNOWN.into_iter().find(|&known| name.as_deref() == Some(known)) {
        None if tag.original() != "!" => {
            Err("this tag is not known: put a value that starts with `!` in quotes")
        }
        known => Ok(known),
    }
}

fn scalar(text: Cow<'_, str>, is_plain: bool, tag: Option<&str>) -> Result<Shape, &'static str> {
    let resolved_as = |kind| {
        scalar::resolve(&text).filter(|resolved| resolved.1 == kind).ok_or("a value does not fit its tag")
    };
    let resolved = match tag {
        None if is_plain && text == "<<" => return Ok(Shape::Merge),
        None if is_plain => scalar::resolve(&text),
        Some("null") => Some((String::new(), ValueKind::Null)),
        Some("bool") => Some(resolved_as(ValueKind::Boolean)?),
        Some("int") => Some(resolved_as(ValueKind::Number)?),
        Some("float") => resolved_as(ValueKind::Number)?.0.parse().ok().map(scalar::float),
        Some("binary") => Some((text.split_whitespace().collect(), ValueKind::Unspecified)),
        _ => None,
    };
    Ok(resolved.map_or_else(
        || Shape::Scalar(text.into(), ValueKind::Unspecified),
        |(text, kind)| Shape::Scalar(text.into(), kind),
    ))
}

/// Every visit ends in a value, so the limits of `flat` bound the work.
fn flatten(node: &Node, key: &mut String, flat: &mut Flat) -> Result<(), Fault> {
    let mut below = |parts: [&str; 2], node| {
        let length = key.len();
        key.extend(if length == 0 && parts[0] == "." { &parts[1..] } else { &parts }.iter().copied());
        flatten(node, key, flat).map(|()| key.truncate(length))
    };
    let (text, kind) = match &node.shape {
        Shape::Scalar(text, kind) => (&**text, *kind),
        Shape::Merge => ("<<", ValueKind::Unspecified),
        Shape::List(items) if items.is_empty() => ("", ValueKind::EmptyList),
        Shape::Map(entries) if entries.is_empty() => ("", ValueKind::EmptyMap),
        Shape::List(items) => {
            return items
                .iter()
                .enumerate()
                .try_for_each(|(index, item)| below(["", &format!("[{index}]")], item));
        }
        Shape::Map(entries) => {
            let joint = |name: &str| if name.starts_with('[') { "" } else { "." };
            return entries.iter().try_for_each(|(name, value)| below([joint(name), name], value));
        }
    };
    flat.add(Property { key: (**key).into(), text: text.into(), kind, line: node.line, column: node.column })
}
