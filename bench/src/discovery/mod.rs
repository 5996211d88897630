//! Measures discovery beside etcd and the Eureka server.

mod census;
mod client;
mod etcd;
mod eureka;
mod instance;
mod options;
mod proto;
mod register;
mod renew;
mod report;
mod server;
mod watch;
mod weft;

use anyhow::Result;

pub use self::options::Options;
use self::options::Part;
use self::server::Servers;
use crate::cores;

pub async fn compare(options: &Options) -> Result<()> {
    let servers = Servers::find(options)?;
    println!("## Discovery\n");
    println!("- CPU: {}", cores::model());
    println!("- Cores: the server on {}, the load on {}", servers.cores.for_server(1), servers.cores.load);
    println!("- Versions: {}", servers.versions());
    println!("- Weft and etcd sync a registration to disk before they reply; Eureka is not durable\n");

    if options.runs(Part::Register) {
        register::compare(&servers, options).await?;
    }
    if options.runs(Part::Watch) {
        watch::compare(&servers, options).await?;
    }
    if options.runs(Part::Renew) {
        renew::compare(&servers, options).await?;
    }
    Ok(())
}
