//! A connection to Redis that fails fast while the server is away.

use parking_lot::Mutex;
use redis::{
    ConnectionInfo, FromRedisValue, IntoConnectionInfo, RedisResult, ScriptInvocation,
    aio::MultiplexedConnection,
};
use weft_tls::Connector;

use crate::redis_client;

/// One server. Each command gives up after the redis crate's 500 ms.
pub struct RedisLink {
    server: ConnectionInfo,
    tls: Connector,
    connection: Mutex<Option<MultiplexedConnection>>,
}

impl RedisLink {
    /// Checks a `redis://` or `rediss://` URL. It does not connect.
    pub fn new(url: &str) -> RedisResult<Self> {
        Ok(Self {
            server: url.into_connection_info()?,
            tls: Connector::default(),
            connection: Mutex::default(),
        })
    }

    /// Sets the certificates for a `rediss://` server.
    pub fn with_tls(self, tls: &Connector) -> Self {
        Self { tls: tls.clone(), ..self }
    }

    /// Connects, unless it is connected.
    pub async fn connect(&self) -> RedisResult<()> {
        if self.connection.lock().is_none() {
            let client = redis_client(self.server.clone(), &self.tls)?;
            let connection = client.get_multiplexed_async_connection().await?;
            *self.connection.lock() = Some(connection);
        }
        Ok(())
    }

    /// Runs a script, and loads it first if the server has forgotten it.
    /// After an error, every script fails at once until [`RedisLink::connect`] has succeeded.
    pub async fn run<T: FromRedisValue>(&self, script: &ScriptInvocation<'_>) -> RedisResult<T> {
        let connection = self.connection.lock().clone();
        let mut connection =
            connection.ok_or_else(|| std::io::Error::from(std::io::ErrorKind::NotConnected))?;
        script.invoke_async(&mut connection).await.inspect_err(|_| *self.connection.lock() = None)
    }
}
