//! A line for each call that ends.

use std::{fs::File, io, os::unix::fs::OpenOptionsExt, path::PathBuf};

use prometheus_client::registry::Registry;
use serde::Deserialize;
use tracing::Level;
use weft_client::call::Ending;
use weft_server::telemetry::{self, Format, Line, Sink, Value};
use weft_wire::grpc::CODE_NAMES;

use super::Observation;
use crate::settings::GatewaySettings;

/// Where the lines go.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) enum Destination {
    Nowhere,
    Stdout,
    Stderr,
    File(PathBuf),
}

/// The gateway's access log. Lines that it cannot write in time are dropped and counted.
#[derive(Clone)]
pub struct AccessLog {
    sink: Sink,
    format: Format,
}

impl TryFrom<String> for Destination {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Ok(match &*text.trim().to_lowercase() {
            "" | "off" | "false" | "no" | "none" => Self::Nowhere,
            "on" | "true" | "yes" => return Err("say where it goes: stdout, stderr or a file's path"),
            "stdout" | "-" => Self::Stdout,
            "stderr" => Self::Stderr,
            _ => Self::File(text.trim().into()),
        })
    }
}

impl AccessLog {
    /// Opens the one that the settings ask for, if any. The error starts with the setting.
    pub fn open(settings: &GatewaySettings, registry: &mut Registry) -> Result<Option<Self>, String> {
        let sink = match &settings.access_log {
            None | Some(Destination::Nowhere) => return Ok(None),
            Some(Destination::Stdout) => Sink::of_stream(io::stdout()),
            Some(Destination::Stderr) => Sink::of_stream(io::stderr()),
            Some(Destination::File(path)) => {
                let file = File::options().append(true).create(true).mode(0o640).open(path);
                Sink::new(file.map_err(|error| {
                    format!("gateway.access_log: cannot open {}: {error}", path.display())
                })?)
            }
        };
        let sink = sink.map_err(|error| format!("gateway.access_log: {error}"))?;
        registry.register(
            "access_log_dropped_lines",
            "Lines that could not be written in time",
            sink.dropped(),
        );
        Ok(Some(Self { sink, format: telemetry::format() }))
    }

    pub(super) fn write(&self, call: &Observation, ending: Ending) {
        let millis = (ending.at - call.started).as_micros() as f64 / 1e3;
        let fields = [
            ("origin", Some(Value::Text(call.origin.to_string().into()))),
            ("user", call.user.as_deref().map(Value::from)),
            ("method", Some(call.method.as_str().into())),
            ("path", Some(call.path().into())),
            ("route", Some((*call.lane.route).into())),
            ("code", Some(CODE_NAMES[ending.code as usize].into())),
            ("status", call.status.map(|status| Value::Plain(status.as_u16().into()))),
            ("error", ending.error.map(|kind| kind.code().into())),
            ("millis", Some(Value::Plain(millis.into()))),
            ("service", call.service().map(Value::from)),
            ("backend", call.address().map(|address| Value::Text(address.into()))),
            ("attempts", Some(Value::Plain(call.attempts.into()))),
        ];
        let mut line = Line::new(self.format, Level::INFO, "call");
        let given = fields.into_iter().filter_map(|(name, value)| Some((name, value?)));
        given.chain(call.ids.fields()).for_each(|(name, value)| line.field(name, &value));
        self.sink.write(&line.finish());
    }
}
