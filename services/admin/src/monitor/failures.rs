//! The ways in which calls have failed lately.

use std::{
    cmp::Reverse,
    collections::{HashMap, VecDeque},
};

use weft_proto::admin::Failure;

use super::slot::{KEPT, RECENT, Slot};

const MAX_KINDS: usize = 1000;

/// By route and code: the latest example, and the count of each slot.
#[derive(Default)]
pub(super) struct Failures(HashMap<(String, String), Kind>);

#[derive(Default)]
struct Kind {
    example: Failure,
    counts: VecDeque<(Slot, u32)>,
}

impl Kind {
    fn latest(&self) -> Slot {
        self.counts.back().map(|(slot, _)| *slot).unwrap_or_default()
    }

    /// Nothing if it has not happened since.
    fn count_after(&self, oldest: Slot) -> Option<u32> {
        let kept = self.counts.iter().filter(|(slot, _)| *slot > oldest);
        kept.map(|(_, count)| *count).reduce(u32::saturating_add)
    }
}

impl Failures {
    pub(super) fn add(&mut self, slot: Slot, failure: Failure) {
        let key = (failure.route.clone(), failure.code.clone());
        if self.0.len() >= MAX_KINDS
            && !self.0.contains_key(&key)
            && let Some((oldest, _)) = self.0.iter().min_by_key(|(_, kind)| kind.latest())
        {
            self.0.remove(&oldest.clone());
        }
        let kind = self.0.entry(key).or_default();
        match kind.counts.binary_search_by_key(&slot, |(slot, _)| *slot) {
            Ok(index) => kind.counts[index].1 = kind.counts[index].1.saturating_add(failure.count),
            Err(index) => kind.counts.insert(index, (slot, failure.count)),
        }
        if slot == kind.latest() {
            kind.example = failure;
        }
    }

    pub(super) fn keep_after(&mut self, oldest: Slot) {
        self.0.retain(|_, Kind { counts, .. }| {
            counts.retain(|(slot, _)| *slot > oldest);
            !counts.is_empty()
        });
    }

    /// The latest first, and among those of one slot the most frequent.
    pub(super) fn list(&self, now: Slot, is_wanted: impl Fn(&Failure) -> bool) -> Vec<Failure> {
        let wanted = self.0.iter().filter(|(_, kind)| is_wanted(&kind.example));
        let mut all = Vec::from_iter(
            wanted.filter_map(|(key, kind)| Some((key, kind, kind.count_after(now.back(KEPT))?))),
        );
        // All that still go on count as equally late, so that they do not swap places on every look.
        all.sort_by_key(|&(key, kind, count)| (Reverse((kind.latest().min(now.back(RECENT)), count)), key));
        all.into_iter().map(|(_, kind, count)| Failure { count, ..kind.example.clone() }).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_older_failure_that_is_read_late_is_no_example_and_ends_in_its_own_time() {
        let mut failures = Failures::default();
        for (slot, cause) in [(1100, "new"), (1000, "old")] {
            failures.add(Slot(slot), Failure { cause: cause.into(), count: 1, ..Failure::default() });
        }
        let listed = |now| failures.list(Slot(now), |_| true).remove(0);
        assert_eq!((&*listed(1100).cause, listed(1100).count, listed(1300).count), ("new", 2, 1));
    }
}
