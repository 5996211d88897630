//! The table that registrations and renewals share.

use super::server::Kind;
use crate::sample::{self, Samples};

pub struct Row {
    pub kind: Kind,
    pub samples: Samples,
}

impl Row {
    pub fn new(kind: Kind) -> Self {
        Self { kind, samples: Samples::default() }
    }
}

pub fn print_table(unit: &str, rows: &[Row]) {
    sample::print_header("Server", unit);
    for row in rows {
        row.samples.print_row(&row.kind.to_string());
    }
    println!();
    for row in rows {
        if let Some(peer) = rows.iter().find(|peer| Some(peer.kind) == row.kind.peer()) {
            let label = format!("{} ÷ {}", row.kind, peer.kind);
            row.samples.print_ratios(&label, &[(peer.kind.to_string(), &peer.samples)]);
        }
    }
}
