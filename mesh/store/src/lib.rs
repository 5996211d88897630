//! Weft's storage, the same on SQLite and PostgreSQL: connections, migrations, and ledgers, which
//! batch writes and keep a change log.

mod database;
mod error;
mod ledger;
mod migrate;
mod notifications;
mod pool;
mod redis_link;
mod rows;
mod store;
mod tables;
mod tls;

pub use database::Database;
pub use error::StoreError;
pub use ledger::{Feed, Key, Ledger, STALE_AFTER, Statement, Transaction, Update, View};
pub use migrate::Migration;
pub use notifications::listen;
pub use pool::{END_WHEN_IDLE, Pool, WORK_TIME};
pub use redis_link::RedisLink;
pub use rows::for_rows;
pub use store::{Location, Store};
pub use tables::{Replacement, Snapshot, Tables};
pub use tls::{postgres_files, redis_certificates, redis_client};
