//! Weft's own gRPC services and HTTP paths, each behind a rule that says who may call it.

mod access;
pub mod backup;
mod checkpoint;
mod cut_off;
mod door;
mod port;
mod reflection;
mod services;

pub use self::{
    access::{Access, Authenticator, Caller, Identity, KnownServices},
    checkpoint::Checkpoint,
    door::{Door, is_cross_site},
    port::Port,
    services::Services,
};
