//! What a driver saw, and the check of it.

use std::time::Duration;

use anyhow::{Result, ensure};

use crate::tally::Tally;

#[derive(Default)]
pub struct Record {
    /// Jobs are numbered from 0.
    pub pushed: u64,
    pub finished: Vec<u64>,
    /// Milliseconds from due time to arrival, of the jobs that have one. Negative is early.
    pub lateness: Vec<f64>,
    /// Until the last job was finished.
    pub took: Duration,
    pub load_cpu: Duration,
}

pub struct Lateness {
    pub p99: f64,
    /// For `Lateness::COLUMNS`.
    pub cells: String,
}

impl Lateness {
    pub const COLUMNS: &str = "p50 ms | p99 ms | Max ms | Early";
}

impl Record {
    pub fn checked(mut self) -> Result<Self> {
        self.finished.sort_unstable();
        let (pushed, finished) = (self.pushed, self.finished.len());
        ensure!(pushed > 0, "no job was pushed");
        let once_each = self.finished.iter().copied().eq(0..pushed);
        ensure!(once_each, "not every job was finished exactly once: {pushed} pushed, {finished} finished");
        Ok(self)
    }

    pub fn per_second(&self) -> f64 {
        self.pushed as f64 / self.took.as_secs_f64()
    }

    pub fn micros_per_job(&self, cpu: Duration) -> f64 {
        cpu.as_secs_f64() * 1e6 / self.pushed as f64
    }

    pub fn early(&self) -> usize {
        self.lateness.iter().filter(|&&millis| millis < 0.0).count()
    }

    pub fn lateness(&self) -> Result<Lateness> {
        let mut tally = Tally::new()?;
        for millis in &self.lateness {
            tally.succeed(Duration::from_secs_f64(millis.max(0.0) / 1e3));
        }
        let [p50, p99, max] = [0.5, 0.99, 1.0].map(|quantile| tally.micros_at(quantile) / 1e3);
        Ok(Lateness { p99, cells: format!("{p50:.2} | {p99:.2} | {max:.2} | {}", self.early()) })
    }
}
