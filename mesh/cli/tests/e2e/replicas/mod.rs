//! Several processes over one PostgreSQL.

mod failover;
mod probes;
mod roles;
mod stale;

use crate::support::*;

/// Two replicas, each of which reaches the database by a relay of its own.
async fn relayed_pair() -> [(Weft, Relay); 2] {
    let database = Postgres::create().await;
    let start = async || {
        let (relayed, relay) = database.relayed().await;
        (Weft::up(&relayed.settings()).await, relay)
    };
    tokio::join!(start(), start()).into()
}

fn addresses(replicas: &[&Weft]) -> String {
    Vec::from_iter(replicas.iter().map(|weft| weft.mesh.to_string())).join(",")
}

/// A gateway with no database.
async fn gateway_of(mesh: &str) -> Weft {
    Setup::new("").args(&["--only", "gateway", "--mesh", mesh]).start().await
}

/// How many watches of the registry this replica has been asked for.
async fn watches_at(weft: &Weft) -> f64 {
    weft.metric(r#"weft_mesh_requests_total{path="/weft.discovery.v1.DiscoveryService/Watch",code="ok"}"#)
        .await
}
