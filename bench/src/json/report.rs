//! Prints the results as Markdown.

use std::fmt;

use super::call::Call;
use super::options::Options;
use super::order::{Order, Size};
use super::proxy::{Kind, Proxies};
use crate::sample::{self, Samples};
use crate::{arguments, cores};

pub struct Row {
    pub proxy: Kind,
    pub call: Call,
    pub samples: Samples,
}

impl Row {
    pub fn new(proxy: Kind, call: Call) -> Self {
        Self { proxy, call, samples: Samples::default() }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {}", arguments::name(&self.proxy), arguments::name(&self.call))
    }
}

pub fn print_setup(options: &Options, proxies: &Proxies) {
    let cores = &proxies.cores;
    println!("## JSON and gRPC-Web\n");
    println!("- CPU: {}", cores::model());
    println!("- Cores: the proxy on {}, the load and the backend on {}", cores.for_server(1), cores.load);
    println!("- Versions: {}", proxies.versions());
    println!("- Median of {} × {:?}; failures are totals\n", options.rounds, options.window);
}

pub fn print_table(size: Size, order: &Order, rows: &[Row]) {
    println!(
        "### {size}: {} × {} calls in flight, {} bytes as gRPC and {} as JSON\n",
        size.connections(),
        size.in_flight(),
        order.message.len(),
        order.json.len(),
    );
    sample::print_header("Proxy, call", "call");
    for row in rows {
        row.samples.print_row(&row.to_string());
    }

    println!("\n| Weft's CPU | ÷ Envoy's | ÷ its own for `grpc` |\n|---|--:|--:|");
    for row in rows.iter().filter(|row| row.proxy == Kind::Weft) {
        let ratio = |proxy, call| {
            let other = rows.iter().find(|other| other.proxy == proxy && other.call == call);
            other
                .map(|other| sample::times(row.samples.cpu_micros() / other.samples.cpu_micros()))
                .unwrap_or_default()
        };
        let (to_envoy, to_grpc) = (ratio(Kind::Envoy, row.call), ratio(Kind::Weft, Call::Grpc));
        println!("| {} | {to_envoy} | {to_grpc} |", arguments::name(&row.call));
    }
    println!();
}
