//! Eureka's REST API. `scripts/check eureka` tests it with the real clients.

mod access;
mod bad_input;
mod deltas;
mod formats;
mod leases;
mod replicas;
mod routing;
mod statuses;
pub mod support;
