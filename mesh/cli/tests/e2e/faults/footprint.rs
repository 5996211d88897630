//! The processes' memory and open files over a long run.

use std::collections::BTreeMap;

use super::cluster::Cluster;
use crate::support::*;

/// The first round kills every process and the second warms them up, so the third is the measure.
const BASE_ROUND: usize = 3;
pub const FEWEST_ROUNDS: usize = BASE_ROUND + 1;

/// How far a round's median may be over that of the base round.
const MORE_KIB: usize = 4 << 10;
const MORE_CONNECTIONS: usize = 6;

#[derive(Default)]
pub struct Footprints(BTreeMap<String, Series>);

struct Series {
    /// Nothing for a process that is killed in every round.
    allowance: Option<usize>,
    rounds: BTreeMap<usize, Vec<usize>>,
}

impl Series {
    /// Connections that a cut has left behind take a while to go, so single samples jump.
    fn median(&self, round: usize) -> usize {
        let mut samples = self.rounds[&round].clone();
        samples.sort_unstable();
        samples[samples.len() / 2]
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
                note(
                    format!("{role} {side} files"),
                    process.open_files(),
                    (side == 0).then_some(MORE_CONNECTIONS),
                );
            }
        }
    }

    pub fn print_round(&self, round: usize, time: Duration) {
        let medians = self.0.iter().map(|(name, series)| format!("{name} {}", series.median(round)));
        println!("round {round} ended at {} s: {}", time.as_secs(), Vec::from_iter(medians).join(", "));
    }

    pub fn assert_flat(&self) {
        let medians =
            |series: &Series| Vec::from_iter(series.rounds.keys().map(|&round| series.median(round)));
        self.0.iter().for_each(|(name, series)| println!("{name}, by round: {:?}", medians(series)));
        for (name, series) in &self.0 {
            let Some(allowance) = series.allowance else { continue };
            let (base, last) = (series.median(BASE_ROUND), series.median(series.rounds.len()));
            assert!(last <= base + allowance, "{name} grew from {base} to {last}");
        }
    }
}
