//! Call services by name, and register tonic servers, in a Weft mesh.
//!
//! ```no_run
//! # use weft_proto::demo::{EchoRequest, echo_service_client::EchoServiceClient};
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let mesh = weft_client::Mesh::from_env()?;
//! let mut echo = EchoServiceClient::new(mesh.channel("echo")?);
//! echo.echo(EchoRequest::default()).await?;
//! # Ok(()) }
//! ```
//!
//! [`config`] gives an application its settings, and [`queue`] its delayed jobs. The other modules are
//! what Weft's gateway shares with this client. Applications do not need them.

mod backoff;
pub mod call;
mod channel;
pub mod config;
pub mod directory;
mod error;
mod failover;
mod follower;
#[cfg(test)]
mod fuzz;
mod mesh;
pub mod queue;
mod registration;
#[doc(hidden)]
pub mod schema;
pub mod transport;

pub use channel::Channel;
pub use config::Config;
pub use error::Error;
#[doc(hidden)]
pub use mesh::parse_mesh_addresses;
pub use mesh::{Control, DEFAULT_MESH, Mesh, MeshBuilder};
pub use registration::{Registered, Registration};
pub use weft_wire::trace::server_span;
