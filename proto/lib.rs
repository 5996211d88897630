//! Weft's gRPC contracts, the names that they carry, and the table of its errors.

mod encoded;
mod error;
mod name;
mod page;
mod piece;
pub mod relay;
mod report;
pub mod units;
pub mod xds;

pub use encoded::Encoded;
pub use error::{Error, ErrorKind};
pub use name::{NameError, ServiceName, parse_name};
pub use page::{Search, page, page_at, page_size, parse_page_token};
pub use report::clip;

/// The descriptors of every contract here, with their imports, as an encoded `FileDescriptorSet`.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The name and the text of every contract here, and of the imports that no compiler brings along.
pub const SOURCES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/sources.rs"));

/// `weft.admin.v1`: access tokens, routes and reports.
#[allow(missing_docs, unreachable_pub, clippy::all, clippy::unwrap_used)]
pub mod admin {
    tonic::include_proto!("weft.admin.v1");

    pub use crate::report::{MAX_COUNTS, MAX_INCIDENTS, MAX_ROUTES, REPORT_INTERVAL, TIME_BOUNDS};
}

/// `weft.backup.v1`: backups, on the wire and in a file.
#[allow(missing_docs, unreachable_pub, clippy::all, clippy::unwrap_used)]
pub mod backup {
    tonic::include_proto!("weft.backup.v1");
}

/// `weft.config.v1`: the config service.
#[allow(missing_docs, unreachable_pub, clippy::all, clippy::unwrap_used)]
pub mod config {
    tonic::include_proto!("weft.config.v1");

    /// The server that Weft runs. `GetConfig` and `Watch` reply with [`crate::Encoded`].
    pub mod encoded {
        tonic::include_proto!("encoded/weft.config.v1");
    }
}

/// `weft.discovery.v1`: the registry.
#[allow(missing_docs, unreachable_pub, clippy::all, clippy::unwrap_used)]
pub mod discovery {
    tonic::include_proto!("weft.discovery.v1");

    /// The server that Weft runs. `Watch` replies with [`crate::Encoded`].
    pub mod encoded {
        tonic::include_proto!("encoded/weft.discovery.v1");
    }
}

/// `weft.queue.v1`: the delay queue.
#[allow(missing_docs, unreachable_pub, clippy::all, clippy::unwrap_used)]
pub mod queue {
    tonic::include_proto!("weft.queue.v1");
}

/// `weft.user.v1`: accounts and logins.
#[allow(missing_docs, unreachable_pub, clippy::all, clippy::unwrap_used)]
pub mod user {
    tonic::include_proto!("weft.user.v1");
}

/// `demo.v1`: the echo service of `weft up --demo`.
#[allow(missing_docs, unreachable_pub, clippy::all, clippy::unwrap_used)]
pub mod demo {
    tonic::include_proto!("demo.v1");
}

/// Whether a gRPC service is Weft's own or a server's plumbing, which no registration may expose.
pub fn is_reserved_grpc_service(name: &str) -> bool {
    ["weft.", "grpc.health.", "grpc.reflection.", "grpc.channelz.", "envoy.service.status."]
        .iter()
        .any(|prefix| name.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix)))
}
