//! The processes' memory and open files over a long run.

use std::{collections::BTreeMap, ops::RangeInclusive};

use super::cluster::Cluster;
use crate::support::*;

/// The first round kills every process. The next two are compared with the last two.
pub const FEWEST_ROUNDS: usize = 5;

/// How far the floor may rise.
const MORE_KIB: usize = 4 << 10;
const MORE_FILES: usize = 8;

#[derive(Default)]
pub struct Footprints(BTreeMap<String, Series>);

struct Series {
    /// Nothing for a process that is killed in every round.
    allowance: Option<usize>,
    rounds: BTreeMap<usize, Vec<usize>>,
}

impl Series {
    /// Callers and their passwords' hashing move between the replicas, but only a leak raises the floor.
    fn floor(&self, rounds: RangeInclusive<usize>) -> usize {
        *self.rounds.range(rounds).flat_map(|(_, samples)| samples).min().unwrap()
    }
}

impl Footprints {
    pub fn note(&mut self, round: usize, cluster: &Cluster) {
        let mut note = |name: String, sample, allowance| {
            let series = self.0.entry(name).or_insert(Series { allowance, rounds: BTreeMap::new() });
            series.rounds.entry(round).or_default().push(sample);
        };
        for (role, wefts) in [("replica", &cluster.replicas), ("gateway", &cluster.gateways)] {
            for (side, Weft { process, .. }) in wefts.iter().enumerate() {
                note(format!("{role} {side} KiB"), process.memory(), (side == 0).then_some(MORE_KIB));
                note(format!("{role} {side} files"), process.open_files(), (side == 0).then_some(MORE_FILES));
            }
        }
    }

    pub fn print_round(&self, round: usize, time: Duration) {
        let ranges = self.0.iter().map(|(name, series)| {
            let most = series.rounds[&round].iter().max().unwrap();
            format!("{name} {} to {most}", series.floor(round..=round))
        });
        println!("round {round} ended at {} s: {}", time.as_secs(), Vec::from_iter(ranges).join(", "));
    }

    pub fn assert_flat(&self, rounds: usize) {
        for (name, series) in &self.0 {
            let Some(allowance) = series.allowance else { continue };
            let (early, late) = (series.floor(2..=3), series.floor(rounds - 1..=rounds));
            println!("{name}: a floor of {early} early, and of {late} late");
            assert!(late <= early + allowance, "{name} grew from {early} to {late}");
        }
    }
}
