//! What every Weft server needs: listeners with limits, access control, draining and telemetry.

pub mod control;
mod drain;
mod health;
mod limits;
pub mod listener;
mod network;
pub mod telemetry;
mod workers;

pub use drain::{DrainTrigger, DrainWatcher, drain};
pub use health::Health;
pub use limits::Limits;
pub use network::Network;
pub use workers::Workers;
