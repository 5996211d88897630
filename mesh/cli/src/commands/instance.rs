//! The options that describe an instance.

use std::time::Duration;

use clap::Args;
use weft_proto::discovery::{CheckKind, HealthCheck, Instance, Port, Protocol};
use weft_proto::units::parse_duration;

#[derive(Args)]
pub(super) struct InstanceOptions {
    /// Let the gateway route to its gRPC services, which it learns by reflection
    #[arg(long)]
    expose: bool,
    /// What its port speaks: grpc, http or h2c
    #[arg(long, default_value = "grpc", value_parser = protocol)]
    protocol: Protocol,
    /// Another port, such as metrics=9090/http
    #[arg(long, value_name = "NAME=PORT[/PROTOCOL]", value_parser = extra_port)]
    extra_port: Vec<Port>,
    /// Its id [default: its address]
    #[arg(long)]
    id: Option<String>,
    /// Its zone
    #[arg(long, env = "WEFT_ZONE")]
    zone: Option<String>,
    /// The version of its software
    #[arg(long)]
    version: Option<String>,
    /// Its share of calls, relative to the other instances
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    weight: u32,
    /// An entry of its metadata
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_value)]
    meta: Vec<(String, String)>,
    /// How long it stays registered without a renewal [default: 10s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    lease: Option<Duration>,
    /// Its health check: grpc, grpc:SERVICE, http, http:/PATH or none [default: by the port's protocol]
    #[arg(long, value_parser = check)]
    check: Option<HealthCheck>,
    /// The name of the port to check [default: the first]
    #[arg(long, value_name = "NAME")]
    check_port: Option<String>,
}

impl InstanceOptions {
    /// Without a host, the mesh takes the address that the registration comes from.
    pub(super) fn instance(self, service: String, host: String, port: u16) -> Instance {
        let first = Port { name: String::new(), number: port.into(), protocol: self.protocol.into() };
        Instance {
            service,
            id: self.id.unwrap_or_default(),
            host,
            ports: [first].into_iter().chain(self.extra_port).collect(),
            zone: self.zone.unwrap_or_default(),
            version: self.version.unwrap_or_default(),
            weight: self.weight,
            metadata: self.meta.into_iter().collect(),
            exposed: self.expose,
            lease: self.lease.and_then(|lease| lease.try_into().ok()),
            check: Some(HealthCheck {
                port: self.check_port.unwrap_or_default(),
                ..self.check.unwrap_or_default()
            }),
            ..Instance::default()
        }
    }
}

fn protocol(text: &str) -> Result<Protocol, &'static str> {
    Protocol::from_str_name(&format!("PROTOCOL_{}", text.to_ascii_uppercase()))
        .ok_or("expected grpc, http or h2c")
}

pub(super) fn key_value(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .ok_or("expected a name, `=` and a value")
}

fn extra_port(text: &str) -> Result<Port, &'static str> {
    let (name, port) = key_value(text)?;
    let (number, spoken) = port.split_once('/').unwrap_or((&port, "grpc"));
    let number = number.parse::<u16>().map_err(|_| "expected a port from 1 to 65535")?.into();
    Ok(Port { name, number, protocol: protocol(spoken)?.into() })
}

fn check(text: &str) -> Result<HealthCheck, &'static str> {
    let (kind, detail) = text.split_once(':').unwrap_or((text, ""));
    let (kind, grpc_service, http_path) = match (&*kind.to_ascii_lowercase(), detail) {
        ("grpc", service) => (CheckKind::Grpc, service, ""),
        ("http", path) if !path.starts_with("//") => (CheckKind::Http, "", path),
        ("none", "") => (CheckKind::None, "", ""),
        _ => return Err("expected grpc, grpc:SERVICE, http, http:/PATH or none"),
    };
    Ok(HealthCheck {
        kind: kind.into(),
        grpc_service: grpc_service.into(),
        http_path: http_path.into(),
        ..HealthCheck::default()
    })
}
