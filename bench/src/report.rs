//! Prints the results as Markdown.

use crate::cores::Cores;
use crate::options::{self, Options};
use crate::proxy::{Kind, Proxy};
use crate::shape::Shape;
use crate::trial::Sample;

type Metric = fn(&Sample) -> f64;

/// What ratios are given for: a name, the metric, and whether more is better.
const COMPARED: [(&str, Metric, bool); 4] = [
    ("CPU", |sample| sample.cpu_micros, false),
    ("throughput", |sample| sample.per_second, true),
    ("p99", |sample| sample.p99_micros, false),
    ("memory", |sample| sample.peak_mib, false),
];

pub struct Row {
    kind: Kind,
    pub samples: Vec<Sample>,
}

impl Row {
    pub fn new(kind: Kind) -> Self {
        Self { kind, samples: Vec::new() }
    }

    /// A total, because a median would hide a bad round.
    pub fn failed(&self) -> u64 {
        self.samples.iter().map(|sample| sample.failed).sum()
    }

    fn median(&self, metric: Metric) -> f64 {
        let mut values: Vec<_> = self.samples.iter().map(metric).collect();
        values.sort_by(f64::total_cmp);
        values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
    }
}

pub fn print_setup(options: &Options, proxies: &[Proxy], cores: &Cores) {
    let cpuinfo = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = cpuinfo.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let versions: Vec<_> = proxies
        .iter()
        .filter(|proxy| proxy.kind == Kind::Weft || proxy.kind.is_peer())
        .map(|proxy| format!("{} {}", proxy.kind, proxy.version().as_deref().unwrap_or("(unknown)")))
        .collect();

    println!("## Scenario: {}\n", options::name(&options.scenario));
    println!("- CPU: {}", model.map_or("unknown", |(_, model)| model));
    println!("- Cores: the proxy on {}, the load and the backend on {}", cores.for_proxy(1), cores.load);
    if options.workers > 1 {
        println!("- Weft: {} workers, on cores {}", options.workers, cores.for_proxy(options.workers));
    }
    if !versions.is_empty() {
        println!("- Versions: {}", versions.join(", "));
    }
    println!("- Median of {} × {:?}; failures are totals\n", options.rounds, options.window);
}

pub fn print_table(shape: Shape, rows: &[Row]) {
    let (unit, bytes) = (shape.unit(), shape.message_bytes());
    println!(
        "### {shape}: {} × {} {unit}s in flight, {bytes} bytes each\n",
        shape.connections(),
        shape.in_flight()
    );
    println!("| Proxy | CPU µs/{unit} | {unit}s/s | p50 µs | p99 µs | Peak MiB | Busy | Failed |");
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    for row in rows {
        println!(
            "| {} | {:.2} | {:.0} | {:.0} | {:.0} | {:.1} | {:.0}% | {} |",
            row.kind,
            row.median(|sample| sample.cpu_micros),
            row.median(|sample| sample.per_second),
            row.median(|sample| sample.p50_micros),
            row.median(|sample| sample.p99_micros),
            row.median(|sample| sample.peak_mib),
            row.median(|sample| sample.busy) * 100.0,
            row.failed(),
        );
    }
    println!();

    let Some(weft) = rows.iter().find(|row| row.kind == Kind::Weft) else { return };
    let peers: Vec<_> = rows.iter().filter(|row| row.kind.is_peer()).collect();
    print_ratios(weft, "the best peer", &peers);
    for scaled in rows.iter().filter(|row| row.kind.keys() > 1) {
        print_ratios(scaled, "weft", &[weft]);
    }
}

/// Divides `row` by whichever of `others` is best, metric by metric.
fn print_ratios(row: &Row, label: &str, others: &[&Row]) {
    let ratio = |&(name, metric, more_is_better): &(&str, Metric, bool)| {
        let cost = |row: &Row| if more_is_better { -row.median(metric) } else { row.median(metric) };
        let best = others.iter().min_by(|a, b| cost(a).total_cmp(&cost(b)))?;
        let whose = if best.kind.is_peer() { format!(" ({})", best.kind) } else { String::new() };
        Some(format!("{name} {:.2}×{whose}", row.median(metric) / best.median(metric)))
    };
    if let Some(ratios) = COMPARED.iter().map(ratio).collect::<Option<Vec<_>>>() {
        println!("{} ÷ {label}: {}\n", row.kind, ratios.join(", "));
    }
}
