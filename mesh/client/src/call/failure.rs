//! Why an attempt got no reply, and what may be done about it.

use std::error::Error as StdError;

use weft_proto::{Error, ErrorKind};
use weft_resilience::Outcome;
use weft_wire::grpc;

#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) error: Error,
    pub(crate) outcome: Outcome,
    pub(crate) reach: Reach,
}

/// How far an attempt got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    /// The instance accepted no connection.
    Unreachable,
    /// The instance is known not to have begun the call.
    Unseen,
    /// The instance may have acted on it.
    Sent,
}

impl Failure {
    pub(crate) fn new(error: Error, outcome: Outcome) -> Self {
        Self { error, outcome, reach: Reach::Sent }
    }

    pub(crate) fn unreachable(cause: &str) -> Self {
        let error = ErrorKind::BackendFailed.because(format!("cannot connect: {cause}"));
        Self { error, outcome: Outcome::Failure, reach: Reach::Unreachable }
    }

    /// A connection that was closing, which says nothing about the instance's health.
    pub(crate) fn unseen() -> Self {
        let error = ErrorKind::BackendFailed.because("the backend is not taking calls");
        Self { error, outcome: Outcome::Unknown, reach: Reach::Unseen }
    }

    pub(crate) fn caller_left() -> Self {
        Self::new(ErrorKind::Cancelled.because("the request broke off"), Outcome::Unknown)
    }

    /// For an error on a stream whose reply has not begun.
    pub(crate) fn before_reply(error: &h2::Error) -> Self {
        // h2 hands a peer's GOAWAY only to the streams that it did not cover.
        if error.is_remote() && (error.is_go_away() || error.reason() == Some(h2::Reason::REFUSED_STREAM)) {
            return Self::unseen();
        }
        Self::broken(error)
    }

    /// For a stream or a connection that broke under a call.
    pub(crate) fn broken(cause: &(dyn StdError + 'static)) -> Self {
        let reset =
            cause.downcast_ref::<h2::Error>().filter(|error| error.is_reset()).and_then(h2::Error::reason);
        let error = ErrorKind::BackendFailed.because(format!("the call to the backend broke off: {cause}"));
        match reset {
            Some(reason) => {
                let outcome = if reason == h2::Reason::CANCEL { Outcome::Unknown } else { Outcome::Failure };
                Self::new(error.with_grpc_code(grpc::code_of_reset(reason)), outcome)
            }
            None => Self::new(error, Outcome::Failure),
        }
    }
}
