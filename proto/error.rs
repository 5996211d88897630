//! The one table of Weft's errors.

use std::{borrow::Cow, collections::HashMap, time::Duration};

use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

const DOMAIN: &str = "weft";

macro_rules! error_table {
    ($($kind:ident $code:literal $reason:literal $grpc:ident $http:literal $meaning:literal,)*) => {
        /// What went wrong. A code starts with A for the caller's fault, B for Weft's, C for a dependency's.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum ErrorKind {
            $(#[doc = $meaning] $kind,)*
        }

        impl ErrorKind {
            /// Every kind, in the order of their codes.
            pub const ALL: &[Self] = &[$(Self::$kind,)*];

            /// The code, such as `C0112`.
            pub fn code(self) -> &'static str {
                match self { $(Self::$kind => $code,)* }
            }

            /// The reason in `google.rpc.ErrorInfo`.
            pub fn reason(self) -> &'static str {
                match self { $(Self::$kind => $reason,)* }
            }

            /// The status over gRPC.
            pub fn grpc_code(self) -> Code {
                match self { $(Self::$kind => Code::$grpc,)* }
            }

            /// The status over plain HTTP.
            pub fn http_status(self) -> u16 {
                match self { $(Self::$kind => $http,)* }
            }

            /// What it means, in a few words.
            pub fn meaning(self) -> &'static str {
                match self { $(Self::$kind => $meaning,)* }
            }
        }
    };
}

// The gateway uses no status that gRFC A54 keeps for applications, so a malformed call is INTERNAL.
error_table! {
    BadRequest          "A0001" "BAD_REQUEST"           InvalidArgument   400 "Bad request",
    NotFound            "A0002" "NOT_FOUND"             NotFound          404 "No such thing",
    AlreadyExists       "A0003" "ALREADY_EXISTS"        AlreadyExists     409 "The name is in use",
    MalformedCall       "A0004" "MALFORMED_CALL"        Internal          400 "The path or a header is malformed",
    Cancelled           "A0005" "CANCELLED"             Cancelled         499 "The caller gave up",
    NotGrpc             "A0006" "NOT_GRPC"              Internal          415 "The service does not take this content type",
    Conflict            "A0007" "CONFLICT"              Aborted           409 "Somebody else changed it first",
    TooLarge            "A0008" "TOO_LARGE"             ResourceExhausted 413 "The request is too large",
    RegistrationRefused "A0100" "REGISTRATION_REFUSED"  InvalidArgument   400 "Registration refused",
    LeaseEnded          "A0101" "LEASE_ENDED"           NotFound          404 "The lease ran out: register again",
    LeaseReplaced       "A0102" "LEASE_REPLACED"        Aborted           409 "A newer registration holds the id",
    UsernameInvalid     "A0110" "USERNAME_INVALID"      InvalidArgument   400 "Username not valid",
    UsernameTaken       "A0111" "USERNAME_TAKEN"        AlreadyExists     409 "Username taken",
    UsernameBlocked     "A0112" "USERNAME_BLOCKED"      InvalidArgument   400 "Username on the block list",
    LoginFailed         "A0200" "LOGIN_FAILED"          Unauthenticated   401 "Login failed",
    Unauthenticated     "A0300" "UNAUTHENTICATED"       Unauthenticated   401 "The token is missing or not valid",
    Forbidden           "A0301" "FORBIDDEN"             PermissionDenied  403 "The caller may not do this",
    JobReserved         "A0400" "JOB_RESERVED"          FailedPrecondition 409 "A consumer holds the job",
    JobDead             "A0401" "JOB_DEAD"              FailedPrecondition 409 "The job is dead",
    Internal            "B0001" "INTERNAL"              Internal          500 "Internal error",
    TimedOut            "B0100" "TIMED_OUT"             DeadlineExceeded  504 "Timed out",
    OverQuota           "B0210" "OVER_QUOTA"            ResourceExhausted 429 "Over quota",
    BreakerOpen         "B0220" "BREAKER_OPEN"          Unavailable       503 "Breaker open",
    OutOfCapacity       "B0310" "OUT_OF_CAPACITY"       ResourceExhausted 503 "Out of capacity",
    NotReady            "B0320" "NOT_READY"             Unavailable       503 "Starting or stopping",
    StoreFailed         "C0100" "STORE_FAILED"          Unavailable       503 "The database or Redis failed",
    BackendFailed       "C0110" "BACKEND_FAILED"        Unavailable       502 "The call to the backend failed",
    NoRoute             "C0111" "NO_ROUTE"              Unimplemented     404 "No such route",
    NoInstance          "C0112" "NO_INSTANCE"           Unavailable       503 "No instance is serving",
    SourceFailed        "C0200" "SOURCE_FAILED"         Unavailable       503 "A source of config cannot be read",
    ConfigBroken        "C0201" "CONFIG_BROKEN"         FailedPrecondition 500 "A config file or a placeholder is broken",
    CannotDecrypt       "C0202" "CANNOT_DECRYPT"        FailedPrecondition 500 "A value cannot be decrypted",
}

impl ErrorKind {
    /// An error of this kind with its cause.
    pub fn because(self, message: impl Into<Cow<'static, str>>) -> Error {
        Error { kind: self, grpc_code: self.grpc_code(), message: message.into(), retry_after: None }
    }

    /// Whether its code starts with A.
    pub fn is_callers_fault(self) -> bool {
        self.code().starts_with('A')
    }

    /// The kind that a status carries, if it is one of Weft's own.
    pub fn of(status: &Status) -> Option<Self> {
        let info = status.get_details_error_info().filter(|info| info.domain == DOMAIN)?;
        Self::ALL.iter().copied().find(|kind| kind.reason() == info.reason)
    }
}

/// An error of Weft's own.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// Its row in the table.
    pub kind: ErrorKind,
    /// The kind's status, unless the protocol prescribes another.
    pub grpc_code: Code,
    /// The cause, for people.
    pub message: Cow<'static, str>,
    /// How long to wait, where waiting helps.
    pub retry_after: Option<Duration>,
}

impl Error {
    /// Says how long the caller should wait before it tries again.
    pub fn retry_after(self, wait: Duration) -> Self {
        Self { retry_after: Some(wait), ..self }
    }

    /// Uses another gRPC status than the kind's.
    pub fn with_grpc_code(self, grpc_code: Code) -> Self {
        Self { grpc_code, ..self }
    }

    /// The status with `ErrorInfo`, `RequestInfo` and, where waiting helps, `RetryInfo`.
    pub fn to_status(&self, request_id: &str) -> Status {
        let metadata = HashMap::from([("code".to_owned(), self.kind.code().to_owned())]);
        let mut details = ErrorDetails::with_error_info(self.kind.reason(), DOMAIN, metadata);
        details.set_request_info(request_id, "");
        if self.retry_after.is_some() {
            details.set_retry_info(self.retry_after);
        }
        Status::with_error_details(self.grpc_code, self.message.clone(), details)
    }
}

/// For handlers. The listener fills in the request id on the way out.
impl From<Error> for Status {
    fn from(error: Error) -> Self {
        error.to_status("")
    }
}

/// Also gives a row in the table to the errors that tonic makes itself.
impl From<&Status> for Error {
    fn from(status: &Status) -> Self {
        let kind = ErrorKind::of(status).unwrap_or(match status.code() {
            Code::Unimplemented => ErrorKind::NoRoute,
            Code::NotFound => ErrorKind::NotFound,
            Code::Cancelled => ErrorKind::Cancelled,
            _ => ErrorKind::BadRequest,
        });
        let retry_after = status.get_details_retry_info().and_then(|info| info.retry_delay);
        Self { kind, grpc_code: status.code(), message: status.message().to_owned().into(), retry_after }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_are_unique_and_in_order() {
        assert!(ErrorKind::ALL.windows(2).all(|pair| pair[0].code() < pair[1].code()));
    }

    #[test]
    fn a_status_carries_the_code_the_request_and_the_wait() {
        let error = ErrorKind::OverQuota.because("slow down").retry_after(Duration::from_secs(3));
        let status = error.to_status("r-1");
        assert_eq!(status.code(), Code::ResourceExhausted);
        assert_eq!(status.get_details_error_info().unwrap().metadata["code"], "B0210");
        assert_eq!(status.get_details_request_info().unwrap().request_id, "r-1");
        assert_eq!(Error::from(&status), error);
    }
}
