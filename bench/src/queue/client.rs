//! What the load needs of a queue's protocol.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

pub const BODY_BYTES: usize = 100;

pub trait Client: Sized + 'static {
    type Receipt;

    /// A client for one more producer or consumer.
    async fn another(&self) -> Result<Self>;

    /// `due` counts from the Unix epoch. Without it the jobs are due at once.
    async fn push(&mut self, serials: Range<u64>, due: Option<Duration>) -> Result<()>;

    /// Waits a while for the first job.
    async fn take(&mut self, most: usize) -> Result<Vec<(Body, Self::Receipt)>>;

    async fn finish(&mut self, receipts: Vec<Self::Receipt>) -> Result<()>;
}

/// A job carries its own number and due time, so that no figure rests on the server's word.
pub struct Body {
    pub serial: u64,
    pub due: Option<Duration>,
}

impl Body {
    pub fn encode(&self) -> [u8; BODY_BYTES] {
        let mut bytes = [b'.'; BODY_BYTES];
        bytes[..8].copy_from_slice(&self.serial.to_be_bytes());
        bytes[8..16].copy_from_slice(&(self.due.unwrap_or_default().as_nanos() as u64).to_be_bytes());
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let mut words = bytes.as_chunks().0.iter().copied().map(u64::from_be_bytes);
        let (serial, due) = words.next().zip(words.next()).context("a body was cut short")?;
        let body = Self { serial, due: (due > 0).then(|| Duration::from_nanos(due)) };
        ensure!(body.encode() == bytes, "a body came back changed");
        Ok(body)
    }
}
