//! The ways in which calls have failed lately.

use std::collections::{HashMap, VecDeque};

use weft_proto::admin::Failure;

use super::slot::{self, Slot};

const MAX_KINDS: usize = 1000;

/// By route and code: the latest example, and the count of each slot.
#[derive(Default)]
pub(super) struct Failures(HashMap<(String, String), Kind>);

#[derive(Default)]
struct Kind {
    example: Failure,
    counts: VecDeque<(Slot, u32)>,
}

impl Failures {
    pub(super) fn add(&mut self, slot: Slot, failure: Failure) {
        let key = (failure.route.clone(), failure.code.clone());
        if self.0.len() >= MAX_KINDS && !self.0.contains_key(&key) {
            let oldest = self.0.iter().min_by_key(|(_, kind)| kind.counts.back()).map(|(key, _)| key.clone());
            oldest.iter().for_each(|key| drop(self.0.remove(key)));
        }
        let kind = self.0.entry(key).or_default();
        match kind.counts.back_mut() {
            Some((latest, count)) if *latest >= slot => *count = count.saturating_add(failure.count),
            _ => kind.counts.push_back((slot, failure.count)),
        }
        kind.example = failure;
    }

    pub(super) fn keep_after(&mut self, oldest: Slot) {
        self.0.retain(|_, Kind { counts, .. }| {
            counts.retain(|(slot, _)| *slot > oldest);
            !counts.is_empty()
        });
    }

    /// The latest first, and among those of one slot the most frequent.
    pub(super) fn list(&self, now: Slot, is_wanted: impl Fn(&Failure) -> bool) -> Vec<Failure> {
        let each =
            self.0.values().filter(|kind| is_wanted(&kind.example)).filter_map(|Kind { example, counts }| {
                let kept = counts.iter().filter(|(slot, _)| *slot > now.back(slot::KEPT));
                let count = kept.map(|(_, count)| *count).reduce(u32::saturating_add)?;
                // All that still go on count as equally late, so that they do not swap places on every look.
                Some((counts.back()?.0.min(now.back(slot::RECENT)), Failure { count, ..example.clone() }))
            });
        let mut all = Vec::from_iter(each);
        all.sort_by(|(slot_a, a), (slot_b, b)| {
            (slot_b, b.count, &a.route, &a.code).cmp(&(slot_a, a.count, &b.route, &b.code))
        });
        all.into_iter().map(|(_, failure)| failure).collect()
    }
}
