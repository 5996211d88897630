//! Collects a file's properties, within its limits.

use std::collections::hash_map::Entry;

use foldhash::HashMap;

use super::{Fault, Property};

const MAX_VALUES: usize = 100_000;
/// Aliases, and long keys above many values, can make a small file large.
const MAX_BYTES: usize = 8 << 20;

#[derive(Default)]
pub(super) struct Flat {
    documents: Vec<Vec<Property>>,
    current: Vec<Property>,
    positions: HashMap<Box<str>, usize>,
    values: usize,
    bytes: usize,
}

impl Flat {
    /// A key that comes again keeps its place and takes the new value.
    pub(super) fn add(&mut self, property: Property) -> Result<(), Fault> {
        self.values += 1;
        self.bytes += property.key.len() + property.text.len();
        if self.values > MAX_VALUES || self.bytes > MAX_BYTES {
            let cause = "a file expands to at most 100,000 values, and 8 MiB of keys and values";
            return Err(Fault::at(property.line, cause));
        }
        match self.positions.entry(property.key.clone()) {
            Entry::Occupied(position) => self.current[*position.get()] = property,
            Entry::Vacant(position) => {
                position.insert(self.current.len());
                self.current.push(property);
            }
        }
        Ok(())
    }

    /// Empty documents are not counted.
    pub(super) fn end_document(&mut self) {
        if !self.current.is_empty() {
            self.positions = HashMap::default();
            self.documents.push(std::mem::take(&mut self.current));
        }
    }

    pub(super) fn finish(mut self) -> Vec<Vec<Property>> {
        self.end_document();
        self.documents
    }
}
