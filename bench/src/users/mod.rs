//! Measures the user service.

pub mod api;
mod data;
mod logins;
mod options;
mod scale;
pub mod server;

use anyhow::{Result, ensure};

pub use self::options::Options;
use self::options::Part;
use self::server::Launcher;
use crate::cores::{self, Cores};
use crate::program;

pub async fn measure(options: &Options) -> Result<()> {
    let cores = Cores::claim()?;
    let launcher = Launcher { weft: program::weft(options.weft.as_deref())?, cores: &cores };
    let version = program::version(&launcher.weft, "--version");
    println!("## User service\n");
    println!("- CPU: {}", cores::model());
    println!("- Cores: the server on {}, the load on {}", cores.for_server(1), cores.load);
    println!("- Versions: weft {}", version.as_deref().unwrap_or("(unknown)"));
    println!("- Rates are the median of {} × {:?}; failures are totals\n", options.rounds, options.window);

    let mut failed = 0;
    if options.runs(Part::Scale) {
        failed += scale::compare(&launcher, options).await?;
    }
    if options.runs(Part::Logins) {
        failed += logins::measure(&launcher, options.logins.into()).await?;
    }
    ensure!(failed == 0, "{failed} calls failed or came back wrong");
    Ok(())
}
