//! The xDS protocol, message by message. `tests/interop/xds` has the tests with real clients.

mod access;
mod bootstrap;
mod protocol;
mod resources;
mod support;
