//! `weft demo`.

use std::net::SocketAddr;

use anyhow::Context;
use clap::Args;
use tonic::transport::server::TcpIncoming;

use crate::{demo, output::tell, signals::Signals};

#[derive(Args)]
pub(super) struct Demo {
    /// Where to listen
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:50051")]
    listen: SocketAddr,
    /// The version that its replies carry
    #[arg(long, default_value = "v1")]
    version: String,
}

impl Demo {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let mut stops = Signals::stops()?;
        let incoming =
            TcpIncoming::bind(self.listen).with_context(|| format!("cannot listen on {}", self.listen))?;
        let address = incoming.local_addr()?;
        tell(
            format_args!("{} is listening on {address}", demo::GRPC_SERVICE),
            || serde_json::json!({"address": address}),
        );
        let (drain, draining) = tokio::sync::oneshot::channel::<()>();
        let server = demo::router(&self.version)?
            .serve_with_incoming_shutdown(incoming.with_nodelay(Some(true)), async { drop(draining.await) });
        // The first signal lets calls end, and the second does not wait.
        let stopped = async {
            stops.next().await;
            drop(drain);
            stops.next().await;
        };
        tokio::select! {
            result = server => Ok(result?),
            () = stopped => Ok(()),
        }
    }
}
