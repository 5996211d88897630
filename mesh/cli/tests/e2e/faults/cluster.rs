//! The processes and the links between them, and how each fault is done to them.

use futures_util::future::join_all;
use weft_proto::admin::{CreateTokenRequest, Token, TokenKind, admin_service_client::AdminServiceClient};

use super::{
    RECOVERY, SIDES,
    fault::Fault::{self, *},
    link::Link,
    load,
};
use crate::{queue::servers::Server, shared_quotas::Redis, support::*};

pub struct Cluster {
    pub gateways: [Weft; 2],
    pub replicas: [Weft; 2],
    /// Gateways and clients come through these.
    pub to_replica: [Link; 2],
    to_postgres: [Link; 2],
    /// Each serves one replica and one gateway.
    to_redis: [Link; 2],
    postgres: Server,
    redis: Redis,
}

async fn both<T>(make: impl AsyncFn(usize) -> T) -> [T; 2] {
    tokio::join!(make(0), make(1)).into()
}

/// Both replicas' addresses, with this side's first.
pub fn mesh_addresses(to_replica: &[Link; 2], side: usize) -> String {
    format!("{},{}", to_replica[side].address, to_replica[1 - side].address)
}

/// Makes a token that both replicas know, and gives its secret.
pub async fn create_token(replicas: &[Weft; 2], name: &str, kind: TokenKind) -> String {
    let service = if kind == TokenKind::Service { name } else { "" }.to_owned();
    let token = Some(Token { name: name.into(), kind: kind.into(), service, ..Token::default() });
    let mut admin = AdminServiceClient::new(with_token(replicas[0].mesh, Some(ADMIN_TOKEN)));
    let secret = admin.create_token(CreateTokenRequest { token }).await.unwrap().into_inner().secret;
    let other = with_token(replicas[1].mesh, Some(&secret));
    let mut other = discovery_service_client::DiscoveryServiceClient::new(other);
    eventually("both know the token", async || {
        other.list_services(ListServicesRequest::default()).await.is_ok()
    })
    .await;
    secret
}

impl Cluster {
    pub async fn start() -> Self {
        let (postgres, redis) = tokio::join!(Server::postgres(), Redis::start());
        let to_postgres = both(async |_| Link::to(postgres.address()).await).await;
        let to_redis = both(async |_| Link::to(redis.port.address()).await).await;
        let setup = |side: usize, yaml: &str| {
            let redis = to_redis[side].address;
            Setup::new(&format!("require_tokens: true\nredis: redis://{redis}\n{yaml}")).admin_token()
        };
        let replicas = both(async |side| {
            let database = format!("database: postgres://weft@{}/postgres\n", to_postgres[side].address);
            let setup = setup(side, &(database + load::REPLICA_SETTINGS));
            setup.args(&["--only", "discovery,config,user,queue,admin"]).start().await
        })
        .await;
        let to_replica = both(async |side| Link::to(replicas[side].mesh).await).await;
        let token = create_token(&replicas, "gateways", TokenKind::Gateway).await;
        let gateways = both(async |side| {
            let setup = setup(side, &load::gateway_settings()).env("WEFT_TOKEN", &token);
            setup.args(&["--only", "gateway", "--mesh", &mesh_addresses(&to_replica, side)]).start().await
        })
        .await;
        let cluster = Self { gateways, replicas, to_replica, to_postgres, to_redis, postgres, redis };
        cluster.shares_quotas().await;
        cluster
    }

    pub fn strike(&mut self, fault: Fault) {
        self.links(fault).iter().for_each(Link::cut);
        match fault {
            KillGateway(side) => self.gateways[side].kill(),
            KillReplica(side) => self.replicas[side].kill(),
            KillReplicas => self.replicas.iter_mut().for_each(Weft::kill),
            FreezeReplica(side) => self.replicas[side].process.signal(SIGSTOP),
            CrashPostgres => self.postgres.signal_all(SIGQUIT),
            FreezePostgres => self.postgres.signal_all(SIGSTOP),
            KillRedis => self.redis.process.kill(),
            FreezeRedis => self.redis.process.signal(SIGSTOP),
            _ => {}
        }
    }

    pub async fn mend(&mut self, fault: Fault) {
        self.links(fault).iter().for_each(Link::mend);
        match fault {
            KillGateway(side) => restart(&mut self.gateways[side]).await,
            KillReplica(side) => restart(&mut self.replicas[side]).await,
            KillReplicas => drop(join_all(self.replicas.iter_mut().map(restart)).await),
            FreezeReplica(side) => self.replicas[side].process.signal(SIGCONT),
            CrashPostgres => self.postgres.restart().await,
            FreezePostgres => self.postgres.signal_all(SIGCONT),
            KillRedis => self.redis.restart().await,
            FreezeRedis => self.redis.process.signal(SIGCONT),
            _ => {}
        }
    }

    /// The one that answers more requests in the time from now.
    pub async fn busier_replica(&self, time: Duration) -> usize {
        let requests = async |side: usize| -> usize {
            let metrics = self.replicas[side].metrics().await;
            let series = metrics.lines().filter(|line| line.starts_with("weft_mesh_requests_total{"));
            series.map(|line| line.rsplit(' ').next().unwrap().parse::<usize>().unwrap()).sum()
        };
        let before = both(&requests).await;
        sleep(time).await;
        let after = both(&requests).await;
        usize::from(after[1] - before[1] > after[0] - before[0])
    }

    /// Those that the fault cuts.
    fn links(&self, fault: Fault) -> &[Link] {
        match fault {
            IsolateReplicaFromCallers(side) => &self.to_replica[side..=side],
            IsolateReplicaFromPostgres(side) => &self.to_postgres[side..=side],
            IsolateSideFromRedis(side) => &self.to_redis[side..=side],
            CutCallers => &self.to_replica,
            CutPostgres => &self.to_postgres,
            CutRedis => &self.to_redis,
            _ => &[],
        }
    }

    /// Waits until each gateway has Redis and knows of the other. One that was killed counts a while longer.
    pub async fn shares_quotas(&self) {
        for side in SIDES {
            let shares = async || self.gateways[side].metric("weft_gateway_quota_replicas").await >= 2.0;
            within(RECOVERY, &format!("gateway {side} shares its quotas"), shares).await;
        }
    }
}

async fn restart(weft: &mut Weft) {
    weft.restart().await;
    eventually("it is ready", async || is_serving(weft.admin).await).await;
}
