//! What both ends of a backup know of its parts and pieces.

use std::fmt;

use crate::{
    Error, ErrorKind,
    backup::{piece::Kind, *},
};

impl Part {
    /// In the order of a restore. Tokens come last, so that the other roles keep theirs until then.
    pub const ALL: [Self; 5] = [Self::Discovery, Self::Config, Self::Users, Self::Queue, Self::Tokens];

    /// As commands spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unspecified => "unknown",
            Self::Discovery => "discovery",
            Self::Config => "config",
            Self::Users => "users",
            Self::Queue => "queue",
            Self::Tokens => "tokens",
        }
    }

    /// The gRPC service that exports and imports it.
    pub fn service(self) -> &'static str {
        match self {
            Self::Unspecified => "",
            Self::Discovery => discovery_backup_service_server::SERVICE_NAME,
            Self::Config => config_backup_service_server::SERVICE_NAME,
            Self::Users => users_backup_service_server::SERVICE_NAME,
            Self::Queue => queue_backup_service_server::SERVICE_NAME,
            Self::Tokens => tokens_backup_service_server::SERVICE_NAME,
        }
    }
}

impl Piece {
    /// A batch ends with the entry that passes this size.
    pub const FULL_BYTES: usize = 1 << 20;
    /// No piece is larger.
    pub const MAX_BYTES: usize = 16 << 20;

    /// How many records, rows or jobs it has.
    pub fn entries(&self) -> u64 {
        match &self.kind {
            Some(Kind::Records(batch)) => batch.records.len() as u64,
            Some(Kind::Rows(batch)) => batch.rows.len() as u64,
            Some(Kind::Jobs(batch)) => batch.jobs.len() as u64,
            _ => 0,
        }
    }

    /// The error for one that no export would have sent.
    pub fn refusal(cause: impl fmt::Display) -> Error {
        ErrorKind::BadRequest.because(format!("the backup is not valid: {cause}"))
    }
}

impl From<Kind> for Piece {
    fn from(kind: Kind) -> Self {
        Self { kind: Some(kind) }
    }
}

impl Count {
    /// `noun` takes an `s` for its plural.
    pub fn new(number: u64, noun: &str) -> Self {
        Self { noun: noun.to_owned(), number }
    }
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}{}", self.number, self.noun, if self.number == 1 { "" } else { "s" })
    }
}
