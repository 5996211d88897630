//! The config service. A test starts with `use super::support::*`.

mod access;
mod bad_input;
mod broken_files;
mod client;
mod directory;
mod environment;
mod gateway_routes;
mod git;
mod git_remotes;
mod keys;
mod lookup;
mod pins;
mod plain_files;
mod publishing;
mod refreshing;
mod replicas;
mod secrets;
pub mod support;
mod watching;
