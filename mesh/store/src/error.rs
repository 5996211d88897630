//! What can go wrong with the store.

use std::{io, path::PathBuf, sync::Arc};

use weft_proto::{Error, ErrorKind};

/// An error of the store.
#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    /// The data folder cannot be made or opened.
    #[error("cannot use the data folder {0}: {1}")]
    Folder(PathBuf, Arc<io::Error>),
    /// Another process holds the data folder.
    #[error("the data folder {0} is in use by another weft: stop that one, or set `data` to another folder")]
    FolderInUse(PathBuf),
    /// The database failed.
    #[error("{0}")]
    Sql(Arc<sqlx::Error>),
    /// The database took too long.
    #[error("the database does not answer")]
    TimedOut,
    /// Too many writes wait.
    #[error("too many writes are waiting for the database")]
    Busy,
    /// A newer release changed the schema in a way that this one cannot follow.
    #[error("the {component} data needs a newer weft: one that knows its migration {needed}")]
    TooOld {
        /// Whose schema it is.
        component: &'static str,
        /// The migration that a binary must know.
        needed: i64,
    },
    /// A stored value does not decode.
    #[error("the stored record {0:?} is damaged")]
    Damaged(String),
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        Self::Sql(Arc::new(error))
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Busy => ErrorKind::OutOfCapacity.because(error.to_string()),
            // The cause can name hosts and users. It is in the log, and not for callers.
            _ => ErrorKind::StoreFailed.because("the database failed; the server's log has the cause"),
        }
    }
}
