//! A connection to whichever server is the master of a key now.

use std::time::Duration;

use parking_lot::Mutex;
use redis::{
    AsyncConnectionConfig, Client, Cmd, ConnectionInfo, Pipeline, RedisResult, TlsMode, Value,
    aio::{ConnectionLike, MultiplexedConnection, PubSub},
    cluster::ClusterClient,
    cluster_async::ClusterConnection,
    cluster_routing::{MultipleNodeRoutingInfo, Route, RoutingInfo, SingleNodeRoutingInfo, SlotAddr},
    io::tcp::TcpSettings,
    sentinel::{SentinelClient, SentinelClientBuilder, SentinelServerType},
};
use tokio::time::{self, Instant};
use weft_store::{redis_certificates, redis_client};
use weft_tls::Connector;

use super::address::Topology;

const CONNECT_TIME: Duration = Duration::from_secs(2);
const REPLY_TIME: Duration = Duration::from_secs(5);

pub(super) struct Link {
    pub(super) topology: Topology,
    tls: Connector,
    current: Mutex<Option<Connection>>,
    /// When the last attempt to connect failed, and why.
    connecting: tokio::sync::Mutex<Option<(Instant, redis::RedisError)>>,
}

#[derive(Clone)]
enum Connection {
    /// With the server's address.
    Node(MultiplexedConnection, std::sync::Arc<str>),
    /// It follows redirections and reconnects by itself.
    Cluster(ClusterConnection),
}

fn timed_out() -> redis::RedisError {
    std::io::Error::from(std::io::ErrorKind::TimedOut).into()
}

impl Link {
    pub(super) fn new(topology: Topology, tls: Connector) -> Self {
        Self { topology, tls, current: Mutex::default(), connecting: tokio::sync::Mutex::default() }
    }

    pub(super) fn is_connected(&self) -> bool {
        self.current.lock().is_some()
    }

    /// Sends all commands on one connection to the master of `key`, and fails if any does.
    pub(super) async fn send(&self, key: &str, pipeline: Pipeline) -> RedisResult<Vec<Value>> {
        let count = pipeline.len();
        let replies = match self.connection().await? {
            Connection::Node(mut node, _) => node.req_packed_commands(&pipeline, 0, count).await,
            Connection::Cluster(mut cluster) => {
                let route = SingleNodeRoutingInfo::SpecificNode(Route::with_key(key, SlotAddr::Master));
                cluster.route_pipeline(pipeline, 0, count, route).await
            }
        };
        let replies = replies.and_then(|replies| replies.into_iter().map(Value::extract_error).collect());
        replies.inspect_err(|error| self.drop_after(error))
    }

    /// The reply of each master.
    pub(super) async fn ask_masters(&self, command: Cmd) -> RedisResult<Vec<Value>> {
        let replies = match self.connection().await? {
            Connection::Node(mut node, _) => command.query_async(&mut node).await.map(|reply| vec![reply]),
            Connection::Cluster(mut cluster) => {
                let all = RoutingInfo::MultiNode((MultipleNodeRoutingInfo::AllMasters, None));
                let by_node = cluster.route_command(command, all).await.and_then(Value::extract_error);
                by_node.map(|by_node| {
                    by_node.into_map_iter().into_iter().flatten().map(|(_, reply)| reply).collect()
                })
            }
        };
        replies.inspect_err(|error| self.drop_after(error))
    }

    /// A Cluster passes what is published on to every node.
    pub(super) async fn subscriber(&self) -> RedisResult<PubSub> {
        time::timeout(2 * CONNECT_TIME, async { self.server().await?.get_async_pubsub().await })
            .await
            .map_err(|_| timed_out())?
    }

    /// An old master that is cut off from the Sentinels would go on taking writes.
    pub(super) async fn follow_sentinels(&self) {
        if let Topology::Sentinel { .. } = self.topology
            && let Ok(Ok(master)) = time::timeout(REPLY_TIME, self.server()).await
        {
            let master = master.get_connection_info().addr().to_string();
            self.current
                .lock()
                .take_if(|current| matches!(current, Connection::Node(_, address) if **address != master));
        }
    }

    fn drop_after(&self, error: &redis::RedisError) {
        // A Cluster's connection would go on reconnecting with the certificates that it was made with.
        if matches!(&self.topology, Topology::Cluster(nodes) if redis_certificates(&nodes[0], &self.tls).is_some())
            && (error.is_io_error() && !error.is_timeout()
                || error.is_unrecoverable_error()
                || error.kind() == redis::ErrorKind::ClusterConnectionNotFound)
        {
            self.current.lock().take();
        }
        if error.is_io_error()
            || error.is_unrecoverable_error()
            || error.to_string().contains("READONLY")
            || error.code() == Some("READONLY")
        {
            self.current.lock().take_if(|current| matches!(current, Connection::Node(..)));
        }
    }

    async fn connection(&self) -> RedisResult<Connection> {
        if let Some(connection) = self.current.lock().clone() {
            return Ok(connection);
        }
        let (asked, mut last_failure) = (Instant::now(), self.connecting.lock().await);
        // Those who waited for an attempt share its result.
        match (self.current.lock().clone(), &*last_failure) {
            (Some(connection), _) => return Ok(connection),
            (None, Some((failed, error))) if *failed >= asked => return Err(error.clone()),
            _ => {}
        }
        let connection = time::timeout(REPLY_TIME, self.connect()).await.unwrap_or_else(|_| Err(timed_out()));
        *last_failure = connection.as_ref().err().map(|error| (Instant::now(), error.clone()));
        *self.current.lock() = connection.as_ref().ok().cloned();
        connection
    }

    async fn connect(&self) -> RedisResult<Connection> {
        if let Topology::Cluster(nodes) = &self.topology {
            let builder =
                ClusterClient::builder(nodes.clone()).tcp_settings(TcpSettings::default().set_nodelay(true));
            let builder = builder.connection_timeout(CONNECT_TIME).response_timeout(REPLY_TIME);
            let mut builder = builder.retries(3).min_retry_wait(10).max_retry_wait(100);
            if let Some(certificates) = redis_certificates(&nodes[0], &self.tls) {
                builder = builder.certs(certificates);
            }
            return builder.build()?.get_async_connection().await.map(Connection::Cluster);
        }
        let server = self.server().await?;
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(CONNECT_TIME))
            .set_response_timeout(Some(REPLY_TIME));
        let node = server.get_multiplexed_async_connection_with_config(&config).await?;
        Ok(Connection::Node(node, server.get_connection_info().addr().to_string().into()))
    }

    /// The master, or any node of a Cluster.
    async fn server(&self) -> RedisResult<Client> {
        let info = match &self.topology {
            Topology::Single(server) => server.clone(),
            Topology::Cluster(nodes) => nodes[fastrand::usize(..nodes.len())].clone(),
            Topology::Sentinel { sentinels, master, login } => {
                let mut sentinels = self.sentinel_client(sentinels, master, login)?;
                sentinels.async_get_client().await?.get_connection_info().clone()
            }
        };
        redis_client(info.set_tcp_settings(TcpSettings::default().set_nodelay(true)), &self.tls)
    }

    /// Only the builder can give certificates to the connection that confirms the master's role.
    fn sentinel_client(
        &self,
        sentinels: &[ConnectionInfo],
        master: &str,
        login: &ConnectionInfo,
    ) -> RedisResult<SentinelClient> {
        let (addresses, login) =
            (sentinels.iter().map(|sentinel| sentinel.addr().clone()), login.redis_settings());
        let mut builder = SentinelClientBuilder::new(addresses, master, SentinelServerType::Master)?
            .set_client_to_redis_db(login.db());
        if let Some(username) = login.username() {
            builder = builder.set_client_to_redis_username(username);
        }
        if let Some(password) = login.password() {
            builder = builder.set_client_to_redis_password(password);
        }
        if let Some(password) = sentinels[0].redis_settings().password() {
            builder = builder.set_client_to_sentinel_password(password);
        }
        if let Some(certificates) = redis_certificates(&sentinels[0], &self.tls) {
            builder = builder
                .set_client_to_redis_tls_mode(TlsMode::Secure)
                .set_client_to_redis_certificates(certificates.clone())
                .set_client_to_sentinel_certificates(certificates);
        }
        builder.build()
    }
}
