//! What `weft up` prints once it serves.

use std::net::{Ipv4Addr, SocketAddr};

use weft_tls::{Acceptor, ClientFiles, ServerFiles};

use super::node::Node;
use crate::{demo, output::tell, settings::Settings};

pub(super) fn print(node: &Node, settings: &Settings, has_demo: bool, has_console: bool) {
    let ports = node.addresses;
    let mut lines = vec!["Weft is up.".to_owned()];
    for (name, address) in [("gateway", ports.gateway), ("mesh", ports.mesh), ("admin", Some(ports.admin))] {
        lines.extend(address.map(|address| format!("  {name:<8} {address}")));
    }
    lines.extend(ports.mesh.map(|_| match settings.database.0 {
        Some(_) => "  data     PostgreSQL".to_owned(),
        None => format!("  data     {} (SQLite)", settings.data.display()),
    }));
    let loaded = &node.certificates;
    let secured = [("gateway", &loaded.gateway), ("mesh", &loaded.mesh), ("admin", &loaded.admin)];
    let secured: Vec<_> = secured.iter().filter_map(|(name, tls)| tls.as_ref().map(|_| *name)).collect();
    lines.extend((!secured.is_empty()).then(|| format!("  TLS on   {}", secured.join(", "))));
    let console = has_console.then(|| match &loaded.admin {
        Some(acceptor) => format!("https://{}/", as_certified(reachable(ports.admin), acceptor)),
        None => format!("http://{}/", reachable(ports.admin)),
    });
    lines.extend(console.as_ref().map(|url| format!("  console  {url}")));
    lines.push("\nTry:".to_owned());
    lines.extend(suggestions(node, settings, has_demo).iter().map(|command| format!("  {command}")));
    tell(
        lines.join("\n"),
        || serde_json::json!({"gateway": ports.gateway, "mesh": ports.mesh, "admin": ports.admin, "console": console}),
    );
}

/// Commands that work against this process as it is set up.
fn suggestions(node: &Node, settings: &Settings, has_demo: bool) -> Vec<String> {
    let (ports, tls, loaded) = (node.addresses, &settings.tls, &node.certificates);
    let (weft, mesh) = match (ports.mesh.map(reachable), loaded.mesh.as_ref().zip(tls.mesh.as_ref())) {
        (Some(mesh), Some((acceptor, files))) => (
            format!(
                "{}weft",
                tls_options(files, &tls.client(), ["WEFT_TLS_CA=", "WEFT_TLS_CERT=", "WEFT_TLS_KEY="])
            ),
            format!(" --mesh https://{}", as_certified(mesh, acceptor)),
        ),
        (mesh, _) => {
            let mesh = mesh.filter(|mesh| mesh.to_string() != weft_client::DEFAULT_MESH);
            ("weft".to_owned(), mesh.map(|mesh| format!(" --mesh {mesh}")).unwrap_or_default())
        }
    };
    let gateway =
        ports.gateway.map(reachable).map(|gateway| match loaded.gateway.as_ref().zip(tls.gateway.as_ref()) {
            Some((acceptor, files)) => (
                tls_options(files, &tls.client(), ["-cacert ", "-cert ", "-key "]),
                as_certified(gateway, acceptor),
            ),
            None => ("-plaintext ".to_owned(), gateway.to_string()),
        });
    match gateway {
        Some((flags, gateway)) if has_demo => {
            vec![format!(
                r#"grpcurl {flags}-d '{{"message": "hello"}}' {gateway} {}/Echo"#,
                demo::GRPC_SERVICE
            )]
        }
        Some((flags, gateway)) => vec![
            format!("{weft} register orders 127.0.0.1:50051 --expose{mesh}"),
            format!("grpcurl {flags}{gateway} list"),
        ],
        None => vec![format!("{weft} services{mesh}")],
    }
}

/// The files that a caller of the port needs, each after its option. The process's own are the best guess.
fn tls_options(port: &ServerFiles, own: &ClientFiles, options: [&str; 3]) -> String {
    let files = [(&own.ca, "CA_FILE"), (&own.cert, "CERT_FILE"), (&own.key, "KEY_FILE")];
    let needed = options.iter().zip(files).take(if port.client_ca.is_some() { 3 } else { 1 });
    needed
        .map(|(option, (path, blank))| {
            format!("{option}{} ", path.as_deref().unwrap_or(blank.as_ref()).display())
        })
        .collect()
}

/// The address, under a name that the port's certificate holds.
fn as_certified(address: SocketAddr, tls: &Acceptor) -> String {
    if tls.is_for(&address.ip().to_string()) {
        return address.to_string();
    }
    let host = if address.ip().is_loopback() && tls.is_for("localhost") { "localhost" } else { "HOST" };
    format!("{host}:{}", address.port())
}

fn reachable(address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() { (Ipv4Addr::LOCALHOST, address.port()).into() } else { address }
}
