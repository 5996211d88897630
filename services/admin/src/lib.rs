//! The admin role: access tokens, and the monitor that gathers every process's reports.

mod backup;
mod declared;
mod grpc;
mod monitor;
mod tokens;

pub use declared::DeclaredTokens;
pub use monitor::{Monitor, Recipient, Reporter};
pub use tokens::{Tokens, new_secret};
use weft_store::{Migration, Store, StoreError};

const MIGRATIONS: &[Migration] = &[Migration::compatible(include_str!("../migrations/0001_monitor.sql"))];

/// Every process with the database has both. Only the admin role serves them.
pub async fn open(store: &Store, declared: &DeclaredTokens) -> Result<(Tokens, Monitor), StoreError> {
    let database = store.open("admin", MIGRATIONS).await?;
    Ok((Tokens::open(store, database.clone(), declared).await?, Monitor::new(database)))
}
