//! What operators and gateways have decided, in a backup. Instances and policies belong to the running mesh.

use std::sync::Arc;

use tokio::sync::mpsc;
use weft_proto::{
    Error,
    backup::{Count, Head, ImportResponse, Part, Piece},
    discovery::InstanceStatus,
};
use weft_server::control::{
    Caller,
    backup::{Batches, Role},
};
use weft_store::{Store, Tables, Transaction};

use crate::{
    record::{Entry, INSTANCES, Record, entries, out_of_service_key},
    registry::{self, Registry},
};

const LIVE: &[&str] = &[INSTANCES, "policies "];
/// A namespace that holds a service here has live instances, which would go with its hold.
const KEPT: &[&str] = &["namespaces "];
const COUNTED: &[(&str, &str)] = &[
    ("claimed name", "weft_records WHERE ledger = 'discovery' AND key LIKE 'holders %'"),
    ("forced service", "weft_records WHERE ledger = 'discovery' AND key LIKE 'forced %'"),
    ("disabled instance", "weft_records WHERE ledger = 'discovery' AND key LIKE 'out/%'"),
];

#[derive(Clone)]
pub(crate) struct Backup {
    tables: Tables,
    registry: Arc<Registry>,
}

impl Backup {
    pub(crate) fn new(store: &Store, registry: Arc<Registry>) -> Self {
        let tables = Tables::new(store, "discovery", &[]);
        Self {
            tables: tables.with_ledger::<Record>("discovery", LIVE).keeping(KEPT).counting(COUNTED),
            registry,
        }
    }

    /// An instance's record shows its out-of-service mark, which may have come or gone.
    async fn follow_marks(&self) -> Result<(), Error> {
        let ledger = &self.registry.ledger;
        ledger.catch_up().await?;
        let keys: Vec<_> = {
            let view = ledger.read();
            let is_affected = |Entry { instance, .. }: &&Entry| {
                instance.status() == InstanceStatus::OutOfService
                    || view.get(&out_of_service_key(&instance.service, &instance.id)).is_some()
            };
            entries(&view).filter(is_affected).map(Entry::key).collect()
        };
        let store_again = move |transaction: &mut Transaction<'_, Record>| {
            for key in keys {
                if let Some(entry) = registry::entry_at(transaction, &key) {
                    registry::store(transaction, entry);
                }
            }
        };
        Ok(ledger.write(store_again).await?)
    }
}

#[tonic::async_trait]
impl Role for Backup {
    fn part(&self) -> Part {
        Part::Discovery
    }

    async fn export(&self, pieces: mpsc::Sender<Piece>) -> Result<Vec<Count>, Error> {
        self.tables.snapshot().await?.export(self.part(), Default::default(), &pieces).await
    }

    async fn schema_version(&self) -> Result<u32, Error> {
        self.tables.schema_version().await
    }

    /// A new mesh has claims as soon as a service joins, so they cannot count as a sign of use.
    async fn check_import(&self, _: &Head, _: &Caller) -> Result<Vec<Count>, Error> {
        Ok(Vec::new())
    }

    async fn import(&self, batches: Batches, _: &Caller) -> Result<ImportResponse, Error> {
        self.tables.replace(batches).await?.commit().await?;
        self.follow_marks().await?;
        Ok(ImportResponse::default())
    }
}
