//! Times changes on their way to many watchers.

mod watchers;

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::time::{sleep, timeout};

pub use self::watchers::{WATCHERS, Watchers};
use crate::load::PATIENCE;
use crate::process::{Process, own_cpu_time};
use crate::sample;
use crate::tally::Tally;

const MOST_WARM_UP_CHANGES: usize = 10;
/// Lets the server go idle, so that no change pays for the one before.
const PAUSE: Duration = Duration::from_millis(10);

const COLUMNS: [&str; 8] = [
    "p50 ms",
    "p99 ms",
    "Last p50 ms",
    "Last p99 ms",
    "Server CPU µs/message",
    "Load CPU µs/message",
    "Message bytes",
    "Peak MiB",
];
pub type Figures = [f64; COLUMNS.len()];

/// `prepare` makes the change with a number from 1 on, `send` takes it to the server, and `check` looks for
/// it in what a watcher got. Only `send` is timed.
pub async fn measure<Change>(
    server: &Process,
    mut watchers: Watchers,
    changes: usize,
    prepare: impl Fn(usize) -> Change,
    mut send: impl AsyncFnMut(&Change) -> Result<()>,
    check: impl Fn(&[u8], &Change) -> Result<()>,
) -> Result<Figures> {
    let (members, warm_up) = (server.members()?, changes.div_ceil(2).min(MOST_WARM_UP_CHANGES));
    let (mut each, mut last) = (Tally::new()?, Tally::new()?);
    let (mut server_cpu_before, mut load_cpu, mut bytes) = (Duration::ZERO, Duration::ZERO, 0);
    for number in 1..=warm_up + changes {
        let change = prepare(number);
        sleep(PAUSE).await;

        let (load_cpu_before, started) = (own_cpu_time()?, Instant::now());
        let both = async { tokio::try_join!(send(&change), watchers.arrivals()) };
        let ((), arrivals) =
            timeout(PATIENCE, both).await.context("a change did not reach every watcher")??;
        let spent = own_cpu_time()? - load_cpu_before;

        watchers::ensure_one_each(&arrivals)?;
        // Equal messages need one check.
        for equal in arrivals.chunk_by(|a, b| a.message == b.message) {
            check(&equal[0].message, &change)?;
        }
        if number <= warm_up {
            server_cpu_before = members.cpu_time()?;
            continue;
        }
        arrivals.iter().for_each(|arrival| each.succeed(arrival.time - started));
        last.succeed(arrivals[WATCHERS - 1].time - started);
        load_cpu += spent;
        bytes = arrivals[0].message.len();
    }

    let per_message = |cpu: Duration| cpu.as_secs_f64() * 1e6 / (changes * WATCHERS) as f64;
    Ok([
        each.micros_at(0.5) / 1e3,
        each.micros_at(0.99) / 1e3,
        last.micros_at(0.5) / 1e3,
        last.micros_at(0.99) / 1e3,
        per_message(members.cpu_time()?.saturating_sub(server_cpu_before)),
        per_message(load_cpu),
        bytes as f64,
        members.peak_resident_mib()?,
    ])
}

/// Ends with the ratios of the rows `weft` and `etcd`, if both are there.
pub fn print_table(rows: &[(String, Figures)]) {
    println!("| Server | {} |\n|---|{}", COLUMNS.join(" | "), "--:|".repeat(COLUMNS.len()));
    for (name, figures) in rows {
        let cell = |figure: f64| format!("{figure:.*}", if figure < 100.0 { 2 } else { 0 });
        println!("| {name} | {} |", figures.map(cell).join(" | "));
    }
    let row = |wanted| rows.iter().find(|(name, _)| name == wanted);
    if let (Some((_, weft)), Some((_, etcd))) = (row("weft"), row("etcd")) {
        let ratios: Vec<_> = weft.iter().zip(etcd).map(|(weft, etcd)| sample::times(weft / etcd)).collect();
        println!("| weft ÷ etcd | {} |", ratios.join(" | "));
    }
    println!();
}
