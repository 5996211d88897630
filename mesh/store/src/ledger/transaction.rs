//! What a write sees and changes.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use sqlx::{Any, any::AnyArguments, query::Query};

use super::{Change, Key, View};

/// A SQL statement with its values.
pub type Statement = Query<'static, Any, AnyArguments>;

/// The latest view, with the changes of the writes that share this commit.
pub struct Transaction<'a, V> {
    view: &'a View<V>,
    changes: BTreeMap<Key, Option<Arc<V>>>,
    growth: HashMap<String, isize>,
    total_growth: isize,
    statements: Vec<Statement>,
}

impl<'a, V> Transaction<'a, V> {
    pub(super) fn new(view: &'a View<V>) -> Self {
        Self {
            view,
            changes: BTreeMap::new(),
            growth: HashMap::new(),
            total_growth: 0,
            statements: Vec::new(),
        }
    }

    /// The value of a key.
    pub fn get(&self, key: &Key) -> Option<Arc<V>> {
        self.changes.get(key).map_or_else(|| self.view.get(key).cloned(), Clone::clone)
    }

    /// The names in a group.
    pub fn names(&self, group: &str) -> BTreeSet<String> {
        let mut names = BTreeSet::from_iter(self.view.group(group, "").map(|(name, _)| name.to_owned()));
        for (key, value) in
            self.changes.range(Key::new(group, "")..).take_while(|(key, _)| key.group == group)
        {
            match value {
                Some(_) => names.insert(key.name.clone()),
                None => names.remove(&key.name),
            };
        }
        names
    }

    /// The number of records in a group.
    pub fn count(&self, group: &str) -> usize {
        self.view.count(group).saturating_add_signed(self.growth.get(group).copied().unwrap_or(0))
    }

    /// The number of records in all.
    pub fn total(&self) -> usize {
        self.view.total().saturating_add_signed(self.total_growth)
    }

    /// Sets a key.
    pub fn put(&mut self, key: Key, value: V) {
        self.set(key, Some(Arc::new(value)));
    }

    /// Removes a key, and says whether it was there.
    pub fn delete(&mut self, key: Key) -> bool {
        let existed = self.get(&key).is_some();
        if existed {
            self.set(key, None);
        }
        existed
    }

    /// Runs a statement in the same commit, for data that is too large to hold in memory.
    pub fn execute(&mut self, statement: Statement) {
        self.statements.push(statement);
    }

    fn set(&mut self, key: Key, value: Option<Arc<V>>) {
        let growth = isize::from(value.is_some()) - isize::from(self.get(&key).is_some());
        *self.growth.entry(key.group.clone()).or_default() += growth;
        self.total_growth += growth;
        self.changes.insert(key, value);
    }

    pub(super) fn into_parts(self) -> (Vec<Change<V>>, Vec<Statement>) {
        (self.changes.into_iter().collect(), self.statements)
    }
}
