//! What the replicas share through the ledger. The groups and the tags are a stored format.

use bytes::Bytes;
use weft_proto::config::{DocumentVersion, Pin};
use weft_store::{Key, Ledger};

/// The current version of each published document, by name.
pub(crate) const DOCUMENTS: &str = "document";
/// By `APPLICATION:BRANCH`.
pub(crate) const PINS: &str = "pin";
/// The services that have been in the registry.
pub(crate) const REGISTERED: &str = "registered";
/// What Spring clients have asked for, as `SERVICE:APPLICATIONS:PROFILES:LABEL`.
pub(crate) const SPRING_READS: &str = "spring";
/// By repository, a digest of the refs that a replica last fetched.
pub(crate) const FETCHES: &str = "fetch";

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Record {
    #[prost(message, optional, tag = "1")]
    pub(crate) document: Option<DocumentVersion>,
    #[prost(bytes = "bytes", tag = "2")]
    pub(crate) content: Bytes,
    #[prost(message, optional, tag = "3")]
    pub(crate) pin: Option<Pin>,
}

pub(crate) struct Records {
    pub(crate) ledger: Ledger<Record>,
}

impl Records {
    pub(crate) fn was_registered(&self, service: &str) -> bool {
        self.ledger.read().get(&Key::new(REGISTERED, service)).is_some()
    }

    /// Adds a name to a group, unless that has `limit` of them. It says whether the database took it.
    pub(crate) async fn remember(&self, group: &'static str, name: String, limit: usize) -> bool {
        let key = Key::new(group, name);
        let is_settled = {
            let view = self.ledger.read();
            view.get(&key).is_some() || view.count(group) >= limit
        };
        is_settled
            || self.ledger.write(move |transaction| transaction.put(key, Record::default())).await.is_ok()
    }
}
