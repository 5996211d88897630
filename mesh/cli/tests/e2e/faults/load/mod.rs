//! The load. Each workload runs for ever, remembers what was acknowledged, and audits that after each fault.

mod accounts;
mod calls;
mod config;
mod credentials;
mod jobs;
mod logins;
mod quotas;
mod registry;
mod tokens;

use futures_util::{FutureExt, StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use tokio::time::timeout;
use tonic::{Request, client::Grpc, transport::Channel};
use tonic_prost::ProstCodec;
use weft_client::Mesh;
use weft_proto::admin::TokenKind;

pub use self::registry::LEASE;
use self::{
    accounts::Accounts, calls::Calls, config::Publishes, credentials::Credentials, jobs::Jobs,
    logins::Logins, quotas::Quotas, registry::Registrations, tokens::AccessTokens,
};
use super::{
    RECOVERY, SIDES,
    cluster::{Cluster, create_token, mesh_addresses},
    journal::Journal,
};
use crate::support::*;

/// The application: its service, its config and the start of its topics.
const SHOP: &str = "shop";

pub const REPLICA_SETTINGS: &str = "user: {quotas: {sign_ups: {limit: 10000, per: 1h}}}\n";

/// A path with none of these prefixes takes the learned route.
pub fn gateway_settings() -> String {
    let quota = format!("{{limit: {}, per: {:?}, by: [{{header: x-key}}]}}", quotas::LIMIT, quotas::WINDOW);
    format!(
        "gateway:
  workers: 1
  routes:
    - {{name: private, match: /private/**, strip_prefix: true, to: shop, auth: user}}
    - {{name: limited, match: /limited/**, strip_prefix: true, to: shop, quotas: [{quota}]}}
    - {{name: moving, match: /moving/**, strip_prefix: true, to: moving}}
"
    )
}

/// What all workloads share.
pub struct Scene {
    pub journal: Journal,
    /// Two programs with the service's token, which list the replicas in opposite orders.
    programs: [Mesh; 2],
    /// One with the admin's token, and both addresses.
    operator: Mesh,
    /// The two programs, and one that knows only one replica for each of them.
    watchers: Vec<Mesh>,
    /// Past the links, so that an audit sees what each replica holds.
    replicas: [SocketAddr; 2],
    gateways: [SocketAddr; 2],
    backends: [Backend; 2],
}

impl Scene {
    pub async fn of(cluster: &Cluster) -> Self {
        let token = create_token(&cluster.replicas, SHOP, TokenKind::Service).await;
        let mesh = |addresses: String, token: &str| Mesh::at(addresses).token(token).build().unwrap();
        let programs = SIDES.map(|side| mesh(mesh_addresses(&cluster.to_replica, side), &token));
        let loyal = cluster.to_replica.iter().map(|link| mesh(link.address.to_string(), &token));
        Self {
            journal: Journal::new(),
            watchers: programs.iter().cloned().chain(loyal).collect(),
            programs,
            operator: mesh(mesh_addresses(&cluster.to_replica, 0), ADMIN_TOKEN),
            replicas: cluster.replicas.each_ref().map(|replica| replica.mesh),
            gateways: cluster.gateways.each_ref().map(|gateway| gateway.gateway),
            backends: ["a", "b"].map(Backend::start),
        }
    }

    fn as_admin(&self, replica: usize) -> Client {
        with_token(self.replicas[replica], Some(ADMIN_TOKEN))
    }
}

pub struct Workloads<'a> {
    registrations: Registrations<'a>,
    calls: Calls<'a>,
    quotas: Quotas<'a>,
    publishes: Publishes<'a>,
    jobs: Jobs<'a>,
    accounts: Accounts<'a>,
    logins: Credentials<'a, Logins>,
    tokens: Credentials<'a, AccessTokens>,
}

impl<'a> Workloads<'a> {
    pub async fn prepare(scene: &'a Scene) -> Self {
        Self {
            registrations: Registrations::prepare(scene).await,
            calls: Calls::prepare(scene).await,
            quotas: Quotas::new(scene),
            publishes: Publishes::prepare(scene).await,
            jobs: Jobs::new(scene),
            accounts: Accounts::new(scene),
            logins: Credentials::new(scene, Logins::prepare(scene).await),
            tokens: Credentials::new(scene, AccessTokens::new(scene)),
        }
    }

    /// Panics when a promise is broken that must hold at all times.
    pub async fn run(&self) {
        together([
            self.registrations.run().boxed_local(),
            self.calls.run().boxed_local(),
            self.quotas.run().boxed_local(),
            self.publishes.run().boxed_local(),
            self.jobs.run().boxed_local(),
            self.accounts.run().boxed_local(),
            self.logins.run().boxed_local(),
            self.tokens.run().boxed_local(),
        ])
        .await;
    }

    /// Checks the promises that must hold once a fault is over.
    pub async fn audit(&self) {
        together([
            self.registrations.audit().boxed_local(),
            self.calls.audit().boxed_local(),
            self.publishes.audit().boxed_local(),
            self.jobs.audit().boxed_local(),
            self.accounts.audit().boxed_local(),
            self.logins.audit().boxed_local(),
            self.tokens.audit().boxed_local(),
        ])
        .await;
    }

    /// Checks the promises about the run as a whole.
    pub async fn assert_complete(&self) {
        self.registrations.assert_the_dead_is_evicted().await;
        self.jobs.assert_none_is_left().await;
        self.quotas.assert_all_bounds_were_tried();
        self.logins.assert_prompt_refusals_were_seen();
        self.tokens.assert_prompt_refusals_were_seen();
    }
}

/// Unlike `join_all`, it polls only those that were woken.
async fn together<const N: usize>(futures: [LocalBoxFuture<'_, ()>; N]) {
    FuturesUnordered::from_iter(futures).collect().await
}

/// Why a check does not pass yet.
type Complaint = Box<dyn std::error::Error>;

/// Asks until `check` has no complaint, and fails with the last.
async fn converges<T>(what: &str, mut check: impl AsyncFnMut() -> Result<T, Complaint>) -> T {
    let deadline = Instant::now() + RECOVERY;
    loop {
        match timeout(RECOVERY, check()).await.unwrap_or_else(|_| Err("no answer".into())) {
            Ok(found) => return found,
            Err(cause) => assert!(Instant::now() < deadline, "not within {RECOVERY:?}: {what}: {cause}"),
        }
        sleep(ms(100)).await;
    }
}

fn same<T: PartialEq + std::fmt::Debug>(found: T, expected: T) -> Result<(), Complaint> {
    if found == expected { Ok(()) } else { Err(format!("found {found:?}, not {expected:?}").into()) }
}

/// Calls the echo service by the route with this prefix.
async fn echo(
    gateway: &Channel,
    prefix: &str,
    header: Option<(&'static str, &str)>,
) -> Result<EchoResponse, Status> {
    let (mut grpc, mut request) = (Grpc::new(gateway.clone()), Request::new(hello()));
    if let Some((name, value)) = header {
        request.metadata_mut().insert(name, value.parse().unwrap());
    }
    grpc.ready().await.map_err(|error| Status::unavailable(error.to_string()))?;
    let path = format!("{prefix}{ECHO}").parse().unwrap();
    Ok(grpc.unary(request, path, ProstCodec::default()).await?.into_inner())
}
