//! The user service, and authentication at the gateway. A test starts with `use super::support::*`.

mod accounts;
mod commands;
mod guesses;
mod issuer;
mod jwks;
mod jwt;
mod names;
mod privacy;
mod replicas;
mod revocation;
mod routes;
mod secrets;
mod sign_up;
pub mod support;
