//! Writes a proxy's configuration from its template in peers/, and gives its arguments.

use std::fs;
use std::path::Path;

use anyhow::Result;

use super::jwt;
use super::options::Scenario;
use super::proxy::Kind;
use super::shape::Shape;
use super::trial::Bench;
use crate::template::{self, Marks};

pub fn prepare(kind: Kind, shape: Shape, bench: &Bench, dir: &Path, port: u16) -> Result<Vec<String>> {
    let Bench { options, credentials, tls, .. } = bench;
    let backend = if shape == Shape::Http1 { bench.http_backend } else { bench.backend };
    let (file, arguments): (_, &[_]) = match kind {
        Kind::Relay => return Ok(vec!["relay".into(), port.to_string(), backend.to_string()]),
        Kind::Haproxy | Kind::HaproxyCached => ("haproxy.cfg", &["-db", "-f"]),
        Kind::Nghttpx => ("nghttpx.conf", &["--conf"]),
        Kind::Nginx => ("nginx.conf", &["-e", "stderr", "-c"]),
        Kind::Envoy => ("envoy.yaml", &["--concurrency", "1", "--disable-hot-restart", "-l", "warn", "-c"]),
        _ => ("weft.yaml", &["up", "--config"]),
    };
    let guarded = options.scenario.is_guarded();
    let marks = [
        ("#bare", !guarded),
        ("#guarded", guarded),
        ("#large", matches!(shape, Shape::Large | Shape::Huge)),
        ("#grpc", shape != Shape::Http1),
        ("#http1", shape == Shape::Http1),
        ("#clear", tls.is_none() && shape != Shape::Http1),
        ("#tls", tls.is_some()),
        ("#jwt", options.scenario == Scenario::Jwt),
        ("#cached", kind == Kind::HaproxyCached),
        ("#uncached", kind == Kind::Haproxy && options.scenario == Scenario::Jwt),
        ("#logged", kind == Kind::WeftLogged),
        ("#user", kind == Kind::WeftUser),
    ];
    let mut text = template::read(file, &marks)?;
    if kind.is_weft() {
        text += &weft_routes(kind.routes(), &marks)?;
    }
    let shared = credentials.as_ref().map_or(dir, |credentials| credentials.dir.path());
    let text = text
        .replace("@ISSUER@", jwt::ISSUER)
        .replace("@AUDIENCE@", jwt::AUDIENCE)
        .replace("@SHARED@", &shared.to_string_lossy())
        .replace("@PEM@", &tls.as_ref().map(|tls| tls.file()).unwrap_or_default().to_string_lossy())
        .replace("@PORT@", &port.to_string())
        .replace("@BACKEND@", &backend.to_string())
        .replace("@WORKERS@", &options.workers.to_string())
        .replace("@DIR@", &dir.to_string_lossy());
    let path = dir.join(file);
    fs::write(&path, text)?;
    Ok(arguments.iter().map(|&argument| argument.into()).chain([path.display().to_string()]).collect())
}

/// The measured route comes last, the worst place for a router that searches in order.
fn weft_routes(count: usize, marks: &Marks) -> Result<String> {
    let template = template::read("weft-route.yaml", marks)?;
    let route = |name: &str, service: &str| template.replace("@NAME@", name).replace("@SERVICE@", service);
    let others = (1..count).map(|number| route(&format!("bench-{number}"), &format!("Service{number}")));
    Ok(others.chain([route("bench", "Echo")]).collect())
}
