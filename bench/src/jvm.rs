//! What peers that run on a JVM need.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::cores::Cores;
use crate::load::Load;
use crate::process::Process;

const WARM_UP_STEP: Duration = Duration::from_secs(4);
/// A JVM is steady once two steps in a row fail to beat the best before them by this factor.
const GAIN: f64 = 1.03;
/// One call at a time fills one core at most. More is the JIT compiler, so a flat rate is only a pause.
const COMPILING: f64 = 1.05;

/// Runs `load`, which has one caller, until its rate stops rising. Gives a line for the report.
pub async fn warm_up(
    name: &str,
    jvm: &Process,
    cores: &Cores,
    mut load: Load,
    limit: Duration,
) -> Result<String> {
    // With one call in flight and the load's core lent to it, the JIT compiler waits for nothing.
    jvm.move_to(&cores.both())?;
    let (started, mut best, mut flat_steps) = (Instant::now(), 0.0_f64, 0);
    while flat_steps < 2 && started.elapsed() < limit {
        let step = load.window(jvm, WARM_UP_STEP).await?;
        eprintln!("{name}: warming up, {:.0} calls/s, {:.0}% busy", step.per_second, step.busy * 100.0);
        let is_flat = step.per_second <= best * GAIN && step.busy <= COMPILING;
        flat_steps = if is_flat { flat_steps + 1 } else { 0 };
        best = best.max(step.per_second);
    }
    load.finish().await;
    if let Some(error) = load.tally().borrow_mut().first_failure.take() {
        return Err(error.context("a call failed in the warm-up"));
    }
    jvm.move_to(&cores.for_server(1))?;
    let state = if flat_steps < 2 { "**not yet steady** (raise `--warm-up`)" } else { "steady" };
    Ok(format!("- {name} was {state} after {} s\n", started.elapsed().as_secs()))
}

/// The name and version of one of a jar's libraries, which it holds as plain text.
pub fn library(jar: &Path, name: &str) -> Option<String> {
    let (jar, prefix) = (fs::read(jar).ok()?, format!("lib/{name}-"));
    let start = jar.windows(prefix.len()).rposition(|bytes| bytes == prefix.as_bytes())? + prefix.len();
    Some(format!("{name} {}", String::from_utf8_lossy(&jar[start..]).split_once(".jar")?.0))
}
