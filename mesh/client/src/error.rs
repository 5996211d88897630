//! What can go wrong outside a call. A call itself fails with a `tonic::Status`.

use weft_proto::{ErrorKind, NameError};
use weft_wire::AddressError;

/// An error of the client.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The mesh's address is malformed.
    #[error("the mesh's address is not valid: {0}")]
    Address(AddressError),
    /// The token cannot be sent in a header.
    #[error("the token holds characters that no token has")]
    Token,
    /// A certificate, a key or a CA cannot be used.
    #[error("TLS: {0}")]
    Tls(String),
    /// A service's name is malformed.
    #[error(transparent)]
    Name(#[from] NameError),
    /// The mesh refused the registration.
    #[error("the mesh refused the registration: {}", .0.message())]
    Refused(Box<tonic::Status>),
    /// The mesh gave no config.
    #[error("cannot get the config: {}", .0.message())]
    Config(Box<tonic::Status>),
    /// The config does not fit the application's type, or fails its check.
    #[error("the config cannot be used: {0}")]
    InvalidConfig(String),
    /// The listener has no address.
    #[error(transparent)]
    Listener(#[from] std::io::Error),
    /// The server failed.
    #[error(transparent)]
    Server(#[from] tonic::transport::Error),
}

/// For a call to the mesh that has waited too long.
pub(crate) fn silence() -> weft_proto::Error {
    ErrorKind::BackendFailed.because("the mesh does not answer")
}
