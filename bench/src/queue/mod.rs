//! Measures the delay queue beside beanstalkd and BullMQ.

mod backlog;
mod beanstalkd;
mod bullmq;
mod client;
mod flood;
mod lateness;
mod options;
mod plan;
mod postgres;
mod proto;
mod record;
mod run;
mod server;
mod system;
mod throughput;
mod weft;

use anyhow::Result;

pub use self::options::Options;
use self::options::Part;
use self::server::Servers;
use crate::cores;

pub async fn compare(options: &Options) -> Result<()> {
    let servers = Servers::find(options)?;
    println!("## Delay queue\n");
    println!("- CPU: {}", cores::model());
    println!("- Cores: the servers on {}, the load on {}", servers.cores.for_server(1), servers.cores.load);
    println!("- Versions: {}", servers.versions());
    println!(
        "- Bodies have {} bytes. In every row, each job was finished exactly once\n",
        client::BODY_BYTES
    );

    for part in options.parts() {
        match part {
            Part::Throughput => throughput::compare(&servers, options, &throughput::BATCHES).await?,
            Part::Single => throughput::compare(&servers, options, &throughput::SINGLES).await?,
            Part::Lateness => lateness::compare(&servers, options).await?,
            Part::Backlog => backlog::compare(&servers, options).await?,
            Part::Flood => flood::compare(&servers, options).await?,
        }
    }
    Ok(())
}
