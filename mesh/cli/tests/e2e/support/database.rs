//! PostgreSQL, for the tests that are ignored without it.

use sqlx::{AssertSqlSafe, Connection, PgConnection, postgres::PgConnectOptions};

use super::{Relay, SocketAddr};

/// A new database on the server in `WEFT_TEST_POSTGRES`.
pub struct Postgres {
    url: String,
}

impl Postgres {
    pub async fn create() -> Self {
        let server =
            std::env::var("WEFT_TEST_POSTGRES").expect("WEFT_TEST_POSTGRES must be a superuser's URL");
        let name = format!("weft_test_{:016x}", fastrand::u64(..));
        let mut connection = PgConnection::connect(&server).await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(format!("CREATE DATABASE {name}")))
            .execute(&mut connection)
            .await
            .unwrap();
        Self { url: format!("{server}{}dbname={name}", if server.contains('?') { '&' } else { '?' }) }
    }

    /// The line for a settings file.
    pub fn settings(&self) -> String {
        format!("database: {:?}\n", self.url)
    }

    pub async fn connect(&self) -> PgConnection {
        PgConnection::connect(&self.url).await.unwrap()
    }

    /// The server's `HOST:PORT`.
    pub fn server(&self) -> String {
        let server: PgConnectOptions = self.url.parse().unwrap();
        format!("{}:{}", server.get_host(), server.get_port())
    }

    /// The same database, reached through this address.
    pub fn at(&self, address: SocketAddr) -> Self {
        Self { url: format!("{}&host={}&port={}", self.url, address.ip(), address.port()) }
    }

    /// The same database, behind a relay that can be paused.
    pub async fn relayed(&self) -> (Self, Relay) {
        let relay = Relay::to(self.server()).await;
        (self.at(relay.address), relay)
    }
}
