//! How Weft copes with load and faults. Nothing here does I/O, and every state machine is handed `now`.

mod balancer;
mod vitals;

pub use balancer::{Balancer, Member};
pub use vitals::Vitals;

/// What a finished call says about its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The target works. That includes its refusing a caller's bad request.
    Success,
    /// The target failed, or took longer than it is allowed.
    Failure,
    /// Nothing is known: the caller gave up, or the call was never made.
    Unknown,
}
