//! The harness. A test starts with `use crate::support::*`.
//!
//! Whatever it starts ends when its handle is dropped, and a test that fails prints its processes' logs.

mod backend;
mod clients;
mod database;
pub mod frames;
mod load;
mod net;
mod plain_http;
mod process;
mod raw;
mod reflect;
mod registry;
mod wait;
mod weft;

pub use std::{net::SocketAddr, time::Duration};

pub use nix::sys::signal::Signal::*;
pub use tokio::time::{Instant, sleep};
pub use tonic::{Code, Status};
pub use weft_proto::{ErrorKind, demo::*, discovery::*};

pub use self::{
    backend::*, clients::*, database::*, load::*, net::*, plain_http::*, process::*, raw::*, reflect::*,
    registry::*, wait::*, weft::*,
};

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
