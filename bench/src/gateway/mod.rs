//! Measures the gateway beside other gRPC proxies.

pub mod backend;
pub mod client;
mod collector;
mod config;
mod credentials;
mod jwt;
mod load;
mod options;
mod plain_http;
mod probe;
mod proxy;
pub mod relay;
mod report;
mod shape;
mod tls;
mod trial;

use anyhow::{Result, ensure};

use self::credentials::Credentials;
pub use self::options::{Options, Scenario};
use self::report::Row;
use self::trial::Bench;
use crate::cores::Cores;

pub async fn compare(options: &Options) -> Result<()> {
    let proxies = proxy::select(options)?;
    let cores = Cores::claim()?;

    report::print_setup(options, &proxies, &cores);
    let credentials = Credentials::prepare(options, &cores).await?;
    let (backend, collector) = (backend::start(options.scenario)?, collector::Collector::start()?);
    let (http_backend, tls) =
        (backend::spawn(plain_http::serve)?, options.tls.then(tls::Tls::create).transpose()?);
    let bench = Bench { options, cores, credentials, backend, http_backend, collector, tls };
    let mut failed = 0;
    for shape in options.shapes() {
        let mut rows: Vec<Row> = proxies.iter().map(|proxy| Row::new(proxy.kind)).collect();
        for round in 0..usize::from(options.rounds) {
            eprintln!("{shape}: round {} of {}", round + 1, options.rounds);
            // Each round starts one proxy later, so that none always runs first.
            for index in (0..proxies.len()).map(|turn| (turn + round) % proxies.len()) {
                rows[index].samples.push(bench.trial(&proxies[index], shape).await?);
            }
        }
        report::print_table(shape, &rows);
        failed += rows.iter().map(|row| row.samples.failed()).sum::<u64>();
    }
    ensure!(failed == 0, "{failed} calls failed or came back wrong");
    Ok(())
}
