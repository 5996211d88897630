//! A ledger's contents at one revision.

use std::{collections::BTreeMap, ops::Bound, sync::Arc};

/// Names a record: a group, such as one service's instances, and a name within it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// Has no spaces.
    pub group: String,
    /// Any text without NUL.
    pub name: String,
}

impl Key {
    /// The key of `name` in `group`.
    pub fn new(group: impl Into<String>, name: impl Into<String>) -> Self {
        Self { group: group.into(), name: name.into() }
    }

    pub(crate) fn encode(&self) -> String {
        format!("{} {}", self.group, self.name)
    }

    pub(crate) fn decode(text: &str) -> Option<Self> {
        text.split_once(' ').map(|(group, name)| Self::new(group, name))
    }
}

type Group<V> = BTreeMap<String, Arc<V>>;

/// A ledger's contents at one revision.
#[derive(Debug)]
pub struct View<V> {
    /// Names the ledger's history. Revisions compare only within one epoch.
    pub epoch: String,
    /// Counts the changes so far.
    pub revision: u64,
    groups: BTreeMap<String, Group<V>>,
    records: usize,
}

impl<V> View<V> {
    pub(super) fn new(epoch: String, revision: u64) -> Self {
        Self { epoch, revision, groups: BTreeMap::new(), records: 0 }
    }

    /// The value of a key.
    pub fn get(&self, key: &Key) -> Option<&Arc<V>> {
        self.groups.get(&key.group)?.get(&key.name)
    }

    /// The records of a group whose names come after `after`, in order.
    pub fn group<'a>(
        &'a self,
        group: &str,
        after: &'a str,
    ) -> impl Iterator<Item = (&'a str, &'a Arc<V>)> + use<'a, V> {
        let start = if after.is_empty() { Bound::Unbounded } else { Bound::Excluded(after) };
        let records = self.groups.get(group).into_iter();
        records
            .flat_map(move |records| records.range::<str, _>((start, Bound::Unbounded)))
            .map(|(name, value)| (&**name, value))
    }

    /// What follows `prefix` in the names of the groups that have it, in order, from after `after`.
    pub fn groups<'a>(&'a self, prefix: &'a str, after: &str) -> impl Iterator<Item = &'a str> + use<'a, V> {
        let groups = self.groups.range((Bound::Excluded(format!("{prefix}{after}")), Bound::Unbounded));
        groups.map_while(move |(group, _)| group.strip_prefix(prefix))
    }

    /// The number of records in a group.
    pub fn count(&self, group: &str) -> usize {
        self.groups.get(group).map_or(0, BTreeMap::len)
    }

    /// The number of records in all.
    pub fn total(&self) -> usize {
        self.records
    }

    pub(super) fn set(&mut self, key: Key, value: Option<Arc<V>>) {
        match (value, self.groups.get_mut(&key.group)) {
            (Some(value), Some(group)) => {
                self.records += usize::from(group.insert(key.name, value).is_none())
            }
            (Some(value), None) => {
                self.groups.insert(key.group, Group::from([(key.name, value)]));
                self.records += 1;
            }
            (None, Some(group)) => {
                self.records -= usize::from(group.remove(&key.name).is_some());
                if group.is_empty() {
                    self.groups.remove(&key.group);
                }
            }
            (None, None) => {}
        }
    }
}
