//! Reads the servers' settings from peers/, at run time, so that trying a setting needs no build.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

/// A template line that ends with one of these marks is kept only where the mark applies.
pub type Marks = [(&'static str, bool)];

pub fn read(file: &str, marks: &Marks) -> Result<String> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("peers").join(file);
    let text = fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let keep = |line| match marks.iter().find(|(mark, _)| str::ends_with(line, mark)) {
        Some(&(mark, applies)) => applies.then(|| line.trim_end_matches(mark).trim_end()),
        None => Some(line),
    };
    Ok(text.lines().filter_map(keep).flat_map(|line| [line, "\n"]).collect())
}
