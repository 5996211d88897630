//! Published documents and pins in a backup. Files in a directory or in git are not Weft's to keep.

use std::sync::Arc;

use tokio::sync::mpsc;
use weft_proto::{
    Error,
    backup::{Count, Head, ImportResponse, Part, Piece},
};
use weft_server::control::{
    Caller,
    backup::{Batches, Role},
};
use weft_store::{Store, Tables};

use crate::records::{Record, Records};

const COUNTED: &[(&str, &str)] = &[
    ("document", "weft_records WHERE ledger = 'config' AND key LIKE 'document %'"),
    ("version", "config_versions"),
    ("pin", "weft_records WHERE ledger = 'config' AND key LIKE 'pin %'"),
];

#[derive(Clone)]
pub(crate) struct Backup {
    tables: Tables,
    records: Arc<Records>,
}

impl Backup {
    pub(crate) fn new(store: &Store, records: Arc<Records>) -> Self {
        let tables = Tables::new(store, "config", &["config_versions"]);
        Self { tables: tables.with_ledger::<Record>("config", &[]).counting(COUNTED), records }
    }
}

#[tonic::async_trait]
impl Role for Backup {
    fn part(&self) -> Part {
        Part::Config
    }

    async fn export(&self, pieces: mpsc::Sender<Piece>) -> Result<Vec<Count>, Error> {
        self.tables.snapshot().await?.export(self.part(), Default::default(), &pieces).await
    }

    async fn schema_version(&self) -> Result<u32, Error> {
        self.tables.schema_version().await
    }

    async fn check_import(&self, _: &Head, _: &Caller) -> Result<Vec<Count>, Error> {
        self.tables.counts().await
    }

    async fn import(&self, batches: Batches, _: &Caller) -> Result<ImportResponse, Error> {
        self.tables.replace(batches).await?.commit().await?;
        self.records.ledger.catch_up().await?;
        Ok(ImportResponse::default())
    }
}
