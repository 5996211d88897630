//! Prints the results as Markdown.

use super::options::Options;
use super::proxy::{Kind, Proxy};
use super::shape::Shape;
use crate::cores::Cores;
use crate::sample::{self, Samples};
use crate::{arguments, cores};

pub struct Row {
    kind: Kind,
    pub samples: Samples,
}

impl Row {
    pub fn new(kind: Kind) -> Self {
        Self { kind, samples: Samples::default() }
    }
}

pub fn print_setup(options: &Options, proxies: &[Proxy], cores: &Cores) {
    let versions: Vec<_> = proxies
        .iter()
        .filter(|proxy| proxy.kind == Kind::Weft || proxy.kind.is_peer() && proxy.kind != Kind::HaproxyCached)
        .map(|proxy| format!("{} {}", proxy.kind, proxy.version().as_deref().unwrap_or("(unknown)")))
        .collect();

    println!("## Scenario: {}\n", arguments::name(&options.scenario));
    println!("- CPU: {}", cores::model());
    println!("- Cores: the proxy on {}, the load and the backend on {}", cores.for_server(1), cores.load);
    if options.tls {
        println!("- Callers speak TLS 1.3 with AES-128-GCM");
    }
    if options.workers > 1 {
        println!("- Weft: {} workers, on cores {}", options.workers, cores.for_server(options.workers));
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
    sample::print_header("Proxy", unit);
    for row in rows {
        row.samples.print_row(&row.kind.to_string());
    }
    println!();

    let Some(weft) = rows.iter().find(|row| row.kind == Kind::Weft) else { return };
    let peers: Vec<_> = rows.iter().filter(|row| row.kind.is_peer()).collect();
    print_ratios(weft, "the best peer", &peers);
    let built_in: Vec<_> = peers.iter().copied().filter(|row| row.kind != Kind::HaproxyCached).collect();
    if built_in.len() < peers.len() {
        print_ratios(weft, "the best peer but haproxy-cached", &built_in);
    }
    for variant in rows.iter().filter(|row| row.kind.is_weft() && row.kind != Kind::Weft) {
        print_ratios(variant, "weft", &[weft]);
    }
}

fn print_ratios(row: &Row, label: &str, others: &[&Row]) {
    let others: Vec<_> = others.iter().map(|other| (other.kind.to_string(), &other.samples)).collect();
    row.samples.print_ratios(&format!("{} ÷ {label}", row.kind), &others);
}
