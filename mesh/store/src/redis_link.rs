//! A connection to Redis that fails fast while the server is away.

use parking_lot::Mutex;
use redis::{Client, FromRedisValue, RedisResult, ScriptInvocation, aio::MultiplexedConnection};

/// One server. Each command gives up after the redis crate's 500 ms.
pub struct RedisLink {
    client: Client,
    connection: Mutex<Option<MultiplexedConnection>>,
}

impl RedisLink {
    /// Checks a `redis://` URL. It does not connect.
    pub fn new(url: &str) -> RedisResult<Self> {
        Ok(Self { client: Client::open(url)?, connection: Mutex::default() })
    }

    /// Connects, unless it is connected.
    pub async fn connect(&self) -> RedisResult<()> {
        if self.connection.lock().is_none() {
            let connection = self.client.get_multiplexed_async_connection().await?;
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
