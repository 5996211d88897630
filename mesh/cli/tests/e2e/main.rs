//! End-to-end tests: each starts the real `weft` on ports of its own. `support` has the harness.

#![allow(clippy::unwrap_used, unreachable_pub)]

mod access;
mod balancing;
mod client;
mod commands;
mod deadlines;
mod fidelity;
mod forwarding;
mod isolation;
mod limits;
mod liveness;
mod postgres;
mod reflection;
mod registry;
mod routes;
mod shutdown;
mod startup;
mod support;
mod turnover;
mod watch;
