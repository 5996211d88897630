//! Weft's access tokens: those made by command, and those declared in the settings.

mod declared;
mod grpc;
mod tokens;

pub use declared::DeclaredTokens;
pub use tokens::{Tokens, new_secret};
