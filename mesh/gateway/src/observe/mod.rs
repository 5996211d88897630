//! What is kept of each call: counts, examples of failures, a span and a line of the access log.

mod access_log;
mod metrics;
mod observation;
mod report;
mod stats;

pub use self::access_log::AccessLog;
pub(crate) use self::{
    access_log::Destination,
    metrics::Metrics,
    observation::{Observation, Translation},
    report::Reporter,
    stats::RouteStats,
};
