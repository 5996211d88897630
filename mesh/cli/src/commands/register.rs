//! `weft register`.

use clap::Args;
use weft_wire::Address;

use super::{Remote, instance::InstanceOptions};
use crate::{
    output::{json_of, tell},
    signals::Signals,
};

#[derive(Args)]
pub(super) struct Register {
    /// The service's name
    service: String,
    /// Where the instance listens: HOST:PORT
    address: Address,
    #[command(flatten)]
    options: InstanceOptions,
}

impl Register {
    pub(super) async fn run(self, remote: &Remote) -> anyhow::Result<()> {
        let (mesh, mut stops) = (remote.connect()?, Signals::stops()?);
        let instance =
            self.options.instance(self.service, self.address.host().to_owned(), self.address.port());
        let registered = tokio::select! {
            registered = mesh.register(instance.into()) => registered?,
            _ = stops.next() => return Ok(()),
        };
        let instance = registered.instance();
        tell(
            format_args!(
                "Registered {} at {}. Press Ctrl-C to deregister.",
                instance.service, instance.address
            ),
            || json_of(instance),
        );
        stops.next().await;
        registered.deregister().await;
        Ok(())
    }
}
