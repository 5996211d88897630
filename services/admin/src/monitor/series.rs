//! The last ten minutes of one route, version or gateway.

use std::collections::VecDeque;

use weft_proto::admin::{Count, Rates, TIME_BOUNDS};

use super::slot::{self, Slot};

/// Only the slots that had anything, in order.
#[derive(Default)]
pub(super) struct Series(VecDeque<(Slot, Point)>);

#[derive(Clone, Copy, Default)]
pub(super) struct Point {
    by_time: [u32; TIME_BOUNDS.len() + 1],
    /// Errors, refusals by quota, breaker and capacity, and fallbacks.
    marked: [u32; 5],
    bulkhead_percent: Option<u8>,
}

impl From<&Count> for Point {
    fn from(count: &Count) -> Self {
        Self {
            by_time: std::array::from_fn(|bucket| count.calls.get(bucket).copied().unwrap_or_default()),
            marked: [
                count.errors,
                count.over_quota,
                count.breaker_open,
                count.out_of_capacity,
                count.fallbacks,
            ],
            bulkhead_percent: None,
        }
    }
}

impl Point {
    pub(super) fn of_bulkhead(in_use: u32, capacity: u32) -> Self {
        let percent = (u64::from(in_use) * 100 / u64::from(capacity)).min(100);
        Self { bulkhead_percent: Some(percent as u8), ..Self::default() }
    }

    fn add(&mut self, other: &Self) {
        let (sums, counts) =
            (self.by_time.iter_mut().chain(&mut self.marked), other.by_time.iter().chain(&other.marked));
        sums.zip(counts).for_each(|(sum, count)| *sum = sum.saturating_add(*count));
        self.bulkhead_percent = self.bulkhead_percent.max(other.bulkhead_percent);
    }

    fn calls(&self) -> f32 {
        self.by_time.iter().map(|&count| count as f32).sum()
    }

    /// As Prometheus estimates it: evenly within a bucket, and at most the last bound.
    fn quantile_millis(&self, quantile: f32) -> Option<f32> {
        let mut rank = Some(quantile * self.calls()).filter(|&rank| rank > 0.0)?;
        let mut lower = 0.0;
        for (&count, bound) in self.by_time.iter().zip(TIME_BOUNDS) {
            let (count, upper) = (count as f32, bound as f32 / 1e3);
            if rank <= count {
                return Some(lower + (upper - lower) * rank / count);
            }
            (rank, lower) = (rank - count, upper);
        }
        Some(lower)
    }

    fn rates(&self, last: Slot, slots: usize) -> Rates {
        let seconds = slots.max(1) as f32 * slot::SECONDS as f32;
        let [errors, over_quota, breaker_open, out_of_capacity, fallbacks] =
            self.marked.map(|count| count as f32 / seconds);
        Rates {
            time: Some(last.end()),
            calls: self.calls() / seconds,
            errors,
            over_quota,
            breaker_open,
            out_of_capacity,
            fallbacks,
            p50_millis: self.quantile_millis(0.5),
            p99_millis: self.quantile_millis(0.99),
            bulkhead_percent: self.bulkhead_percent.map(f32::from),
        }
    }
}

impl Series {
    pub(super) fn add(&mut self, slot: Slot, point: &Point) {
        match self.0.binary_search_by_key(&slot, |(slot, _)| *slot) {
            Ok(index) => self.0[index].1.add(point),
            Err(index) => {
                // Doubling would leave two fifths of a full series unused.
                if self.0.len() == self.0.capacity() {
                    self.0.reserve_exact(16);
                }
                self.0.insert(index, (slot, *point));
            }
        }
    }

    /// Says whether anything is left.
    pub(super) fn keep_after(&mut self, oldest: Slot) -> bool {
        while self.0.pop_front_if(|(slot, _)| *slot <= oldest).is_some() {}
        !self.0.is_empty()
    }

    pub(super) fn latest(&self) -> Slot {
        self.0.back().map(|(slot, _)| *slot).unwrap_or_default()
    }

    /// Its slots among the `count` up to `now`.
    pub(super) fn slots(&self, now: Slot, count: i64) -> Vec<Slot> {
        let start = self.0.partition_point(|(slot, _)| *slot <= now.back(count));
        self.0.range(start..).map(|(slot, _)| *slot).take_while(|slot| *slot <= now).collect()
    }

    /// The mean over these slots.
    pub(super) fn rates(&self, slots: &[Slot]) -> Rates {
        let mut sum = Point::default();
        let found = slots.iter().filter_map(|slot| self.0.binary_search_by_key(slot, |(slot, _)| *slot).ok());
        found.for_each(|index| sum.add(&self.0[index].1));
        sum.rates(slots.last().copied().unwrap_or_default(), slots.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gateways_add_up_and_a_quiet_slot_counts_as_zero() {
        let (mut series, mut calls) = (Series::default(), vec![0; 16]);
        (calls[2], calls[8]) = (98, 2);
        let point = Point::from(&Count { calls, errors: 10, ..Count::default() });
        [Slot(7), Slot(7)].iter().for_each(|slot| series.add(*slot, &point));

        let rates = series.rates(&[Slot(6), Slot(7)]);
        assert_eq!((rates.calls, rates.errors), (50.0, 5.0));
        assert_eq!(rates.p50_millis.map(|millis| (millis * 100.0).round()), Some(76.0));
        assert_eq!(rates.p99_millis.map(f32::round), Some(75.0));
        assert_eq!(series.rates(&[Slot(6)]).p50_millis, None);
    }
}
