//! How a call or an attempt ended.

use tokio::time::Instant;
use tonic::Code;
use weft_proto::ErrorKind;
use weft_resilience::Outcome;

use super::Failure;

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ending {
    /// Its status. That of a plain HTTP reply is mapped.
    pub code: Code,
    /// What it says about the service.
    pub outcome: Outcome,
    /// The error of Weft's own that cut it short, if any.
    pub error: Option<ErrorKind>,
    /// When.
    pub at: Instant,
}

/// Is told when a call ends.
pub trait Observer: Send {
    /// It has.
    fn end(self: Box<Self>, ending: Ending);
}

impl<F: FnOnce(Ending) + Send> Observer for F {
    fn end(self: Box<Self>, ending: Ending) {
        self(ending);
    }
}

impl Ending {
    /// One that says nothing about the service.
    pub fn now(code: Code) -> Self {
        Self { code, outcome: Outcome::Unknown, error: None, at: Instant::now() }
    }

    pub(crate) fn of(Failure { error, outcome, .. }: &Failure) -> Self {
        Self { outcome: *outcome, error: Some(error.kind), ..Self::now(error.grpc_code) }
    }

    /// A cancellation from `overdue` on is a timeout. See [`super::Call::overdue`].
    pub fn timed_out_if(self, overdue: Option<Instant>) -> Self {
        match self.code == Code::Cancelled && overdue.is_some_and(|overdue| self.at >= overdue) {
            true => Self { code: Code::DeadlineExceeded, ..self },
            false => self,
        }
    }

    /// Whether it counts as an error in the charts. An application's own status, such as NOT_FOUND, does not.
    pub fn has_failed(&self) -> bool {
        self.outcome == Outcome::Failure || self.code == Code::DeadlineExceeded
    }
}
