//! Measures the config service beside Spring Cloud Config Server and etcd.

mod options;
mod proto;
mod push;
mod reader;
mod reads;
mod repository;
mod scale;
mod server;
mod topic;
mod trial;

use anyhow::{Result, ensure};

pub use self::options::Options;
use self::options::Part;
use self::server::Servers;
use crate::cores;

pub async fn compare(options: &Options) -> Result<()> {
    let servers = Servers::find(options)?;
    println!("## Config service\n");
    println!("- CPU: {}", cores::model());
    println!("- Cores: the server on {}, the load on {}", servers.cores.for_server(1), servers.cores.load);
    println!("- Versions: {}", servers.versions());
    println!("- Reads are the median of {} × {:?}; failures are totals\n", options.rounds, options.window);

    let mut failed = 0;
    if options.runs(Part::Reads) {
        failed += reads::compare(&servers, options).await?;
    }
    if options.runs(Part::Scale) {
        failed += scale::compare(&servers, options).await?;
    }
    if options.runs(Part::Push) {
        push::compare(&servers, options).await?;
    }
    ensure!(failed == 0, "{failed} reads failed or came back wrong");
    Ok(())
}
