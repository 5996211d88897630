//! Merges documents into the settings that an application ends up with.

use foldhash::{HashMap, HashSet};
use sha2::{Digest, Sha256};
use weft_client::config::{Value, Values};

use crate::{format::Property, select::Chosen};

/// In one key. Each costs a hash of all that is before it.
const MAX_LISTS: usize = 128;

/// The property that wins for each key, in the order in which the keys first come.
pub(crate) struct Merged<'a>(pub(crate) Vec<(&'a Chosen, &'a Property)>);

/// Each start of a key that is followed by an index, with that index.
fn lists(key: &str) -> impl Iterator<Item = (&str, &str)> {
    key.match_indices('[').take(MAX_LISTS).filter_map(|(at, _)| {
        let digits = key[at + 1..].bytes().take_while(u8::is_ascii_digit).count();
        let (index, rest) = key[at + 1..].split_at(digits);
        (digits > 0 && rest.starts_with(']')).then_some((&key[..at], index))
    })
}

impl<'a> Merged<'a> {
    /// A later document wins. As in Spring Boot, it replaces a list whole.
    pub(crate) fn of(chosen: &'a [Chosen]) -> Self {
        let (mut winners, mut taken) = (HashMap::default(), HashSet::<&str>::default());
        for source in chosen.iter().rev() {
            for property in source.properties() {
                if !taken.contains(&*property.key)
                    && lists(&property.key).all(|(list, _)| !taken.contains(list))
                {
                    winners.insert(&*property.key, (source, property));
                }
            }
            for property in source.properties() {
                taken.insert(&property.key);
                // Numbers that do not start at 0 are the keys of a map, such as ports.
                taken.extend(lists(&property.key).find(|(_, index)| *index == "0").map(|(list, _)| list));
            }
        }
        Self(
            chosen
                .iter()
                .flat_map(Chosen::properties)
                .filter_map(|property| winners.remove(&*property.key))
                .collect(),
        )
    }

    pub(crate) fn values(&self) -> Values<'a> {
        Values(
            self.0
                .iter()
                .map(|(_, property)| (&*property.key, Value::new(&property.text, property.kind)))
                .collect(),
        )
    }

    /// Of the values before they are decrypted, so that it gives nothing of a secret away.
    pub(crate) fn version(&self) -> String {
        let mut properties: Vec<_> = self.0.iter().map(|(_, property)| property).collect();
        properties.sort_unstable_by_key(|property| &property.key);
        let mut hash = Sha256::new();
        for property in properties {
            // No UTF-8 text holds the byte 0xff.
            for part in
                [property.key.as_bytes(), &[0xff], property.text.as_bytes(), &[0xff, property.kind as u8]]
            {
                hash.update(part);
            }
        }
        hex::encode(&hash.finalize()[..8])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_of_many_indexes_is_hashed_a_bounded_number_of_times() {
        assert_eq!(lists(&"[0]".repeat(100_000)).count(), MAX_LISTS);
    }
}
