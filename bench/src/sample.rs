//! The figures of measured windows, and their Markdown.

pub struct Sample {
    pub cpu_micros: f64,
    pub per_second: f64,
    pub p50_micros: f64,
    pub p99_micros: f64,
    pub peak_mib: f64,
    /// The server's CPU time as a share of the window.
    pub busy: f64,
    pub failed: u64,
}

type Metric = fn(&Sample) -> f64;

/// What ratios are given for: a name, the metric, and whether more is better.
const COMPARED: [(&str, Metric, bool); 4] = [
    ("CPU", |sample| sample.cpu_micros, false),
    ("throughput", |sample| sample.per_second, true),
    ("p99", |sample| sample.p99_micros, false),
    ("memory", |sample| sample.peak_mib, false),
];

/// The rounds of one row.
#[derive(Default)]
pub struct Samples(Vec<Sample>);

impl Samples {
    pub fn push(&mut self, sample: Sample) {
        self.0.push(sample);
    }

    /// A total, because a median would hide a bad round.
    pub fn failed(&self) -> u64 {
        self.0.iter().map(|sample| sample.failed).sum()
    }

    fn median(&self, metric: Metric) -> f64 {
        median(self.0.iter().map(metric))
    }

    pub fn cpu_micros(&self) -> f64 {
        self.median(|sample| sample.cpu_micros)
    }

    pub fn p50_micros(&self) -> f64 {
        self.median(|sample| sample.p50_micros)
    }

    pub fn print_row(&self, name: &str) {
        println!(
            "| {name} | {:.2} | {:.0} | {:.0} | {:.0} | {:.1} | {:.0}% | {} |",
            self.cpu_micros(),
            self.median(|sample| sample.per_second),
            self.p50_micros(),
            self.median(|sample| sample.p99_micros),
            self.median(|sample| sample.peak_mib),
            self.median(|sample| sample.busy) * 100.0,
            self.failed(),
        );
    }

    /// Divides by whichever of `others` is best, metric by metric.
    pub fn print_ratios(&self, label: &str, others: &[(String, &Self)]) {
        let ratio = |&(name, metric, more_is_better): &(&str, Metric, bool)| {
            let cost = |row: &Self| if more_is_better { -row.median(metric) } else { row.median(metric) };
            let (whose, best) = others.iter().min_by(|a, b| cost(a.1).total_cmp(&cost(b.1)))?;
            let whose = if others.len() > 1 { format!(" ({whose})") } else { String::new() };
            Some(format!("{name} {}{whose}", times(self.median(metric) / best.median(metric))))
        };
        if let Some(ratios) = COMPARED.iter().map(ratio).collect::<Option<Vec<_>>>() {
            println!("{label}: {}\n", ratios.join(", "));
        }
    }
}

pub fn print_header(subject: &str, unit: &str) {
    println!("| {subject} | CPU µs/{unit} | {unit}s/s | p50 µs | p99 µs | Peak MiB | Busy | Failed |");
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
}

/// A ratio, with two significant digits at least.
pub fn times(ratio: f64) -> String {
    let decimals = (1.0 - ratio.log10().floor()).clamp(2.0, 6.0) as usize;
    format!("{ratio:.decimals$}×")
}

pub fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}
