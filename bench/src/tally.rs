//! Counts what came back.

use std::time::Duration;

use anyhow::{Error, Result};
use hdrhistogram::Histogram;

pub struct Tally {
    /// Nanoseconds that each correct call or message took.
    pub latency: Histogram<u64>,
    pub failed: u64,
    pub first_failure: Option<Error>,
}

impl Tally {
    pub fn new() -> Result<Self> {
        let latency = Histogram::new_with_max(60_000_000_000, 3)?;
        Ok(Self { latency, failed: 0, first_failure: None })
    }

    pub fn succeed(&mut self, took: Duration) {
        self.latency.saturating_record(took.as_nanos() as u64);
    }

    pub fn micros_at(&self, quantile: f64) -> f64 {
        self.latency.value_at_quantile(quantile) as f64 / 1e3
    }

    pub fn fail(&mut self, error: Error) {
        self.failed += 1;
        self.first_failure.get_or_insert(error);
    }
}
