//! What `weft up` prints once it serves.

use std::net::{Ipv4Addr, SocketAddr};

use super::node::Node;
use crate::{demo, output::say, settings::Settings};

pub(super) fn print(node: &Node, settings: &Settings, has_demo: bool) {
    let ports = node.addresses;
    let mut lines = vec!["Weft is up.".to_owned()];
    for (name, address) in [("gateway", ports.gateway), ("mesh", ports.mesh), ("admin", Some(ports.admin))] {
        lines.extend(address.map(|address| format!("  {name:<8} {address}")));
    }
    lines.extend(ports.mesh.map(|_| match settings.database.0 {
        Some(_) => "  data     PostgreSQL".to_owned(),
        None => format!("  data     {} (SQLite)", settings.data.display()),
    }));
    lines.push("\nTry:".to_owned());
    let mesh = ports.mesh.map(reachable).filter(|mesh| mesh.to_string() != weft_client::DEFAULT_MESH);
    let mesh = mesh.map(|mesh| format!(" --mesh {mesh}")).unwrap_or_default();
    match ports.gateway.map(reachable) {
        Some(gateway) if has_demo => {
            lines.push(format!(
                r#"  grpcurl -plaintext -d '{{"message": "hello"}}' {gateway} {}/Echo"#,
                demo::GRPC_SERVICE
            ));
        }
        Some(gateway) => {
            lines.push(format!("  weft register orders 127.0.0.1:50051 --expose{mesh}"));
            lines.push(format!("  grpcurl -plaintext {gateway} list"));
        }
        None => lines.push(format!("  weft services{mesh}")),
    }
    say(lines.join("\n"));
}

fn reachable(address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() { (Ipv4Addr::LOCALHOST, address.port()).into() } else { address }
}
