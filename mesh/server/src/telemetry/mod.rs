//! A process's logs, events and traces.

pub mod events;
mod ids;
mod line;
mod logs;
mod sink;
pub mod traces;

use std::{
    io::{self, IsTerminal},
    sync::OnceLock,
};

use opentelemetry_sdk::trace::SdkTracerProvider;
use prometheus_client::{metrics::info::Info, registry::Registry};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{
    filter::{Targets, filter_fn},
    layer::SubscriberExt,
    util::SubscriberInitExt,
};
use weft_wire::trace;

pub use self::{
    ids::Ids,
    line::{Format, Line, Value},
    sink::Sink,
};

const DEFAULT_FILTER: &str = "error,weft=info,opentelemetry_sdk=warn";

static STANDARD_ERROR: OnceLock<(Sink, Format)> = OnceLock::new();

/// Dropping it sends what is still waiting, and gives up on that after a few seconds.
pub struct Telemetry(Option<SdkTracerProvider>);

impl Telemetry {
    /// Logs to standard error as `WEFT_LOG` and `WEFT_LOG_FORMAT` say, and traces through `provider`.
    pub fn start(provider: Option<SdkTracerProvider>) -> Result<Self, String> {
        let (filter, format) = (chosen_filter()?, chosen_format()?);
        let sink = Sink::of_stream(io::stderr()).map_err(|error| format!("cannot log: {error}"))?;
        let _ = STANDARD_ERROR.set((sink.clone(), format));

        let levels = filter.iter().map(|(_, level)| level).chain(filter.default_level());
        let finest = levels.fold(LevelFilter::INFO, Ord::max);
        let (wanted, is_tracing) = (filter.clone(), provider.is_some());
        let gate = filter_fn(move |site| match site.is_span() {
            true => is_tracing && site.target() == trace::TARGET,
            false => events::is_one(site) || wanted.would_enable(site.target(), site.level()),
        });
        let shown =
            if format == Format::Text && io::stderr().is_terminal() { Format::Colored } else { format };
        tracing_subscriber::registry()
            .with(provider.as_ref().map(traces::layer))
            .with(logs::Logs { filter, format: shown, sink })
            .with(gate.with_max_level_hint(finest))
            .try_init()
            .map_err(|error| error.to_string())?;
        Ok(Self(provider))
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        self.0.iter().for_each(traces::finish);
        sink::flush_all();
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

fn chosen_filter() -> Result<Targets, String> {
    let filter = variable("WEFT_LOG").as_deref().unwrap_or(DEFAULT_FILTER).parse();
    filter.map_err(|error| format!("WEFT_LOG is not a filter such as weft=debug: {error}"))
}

fn chosen_format() -> Result<Format, String> {
    match variable("WEFT_LOG_FORMAT").map(|name| name.trim().to_lowercase()).as_deref() {
        None | Some("text") => Ok(Format::Text),
        Some("json") => Ok(Format::Json),
        Some(other) => Err(format!("WEFT_LOG_FORMAT is text or json, not {other}")),
    }
}

/// The format of this process's logs.
pub fn format() -> Format {
    STANDARD_ERROR.get().map_or(Format::Text, |(_, format)| *format)
}

/// Adds the metrics that every process has.
pub fn register(registry: &mut Registry) {
    registry.register("build", "The release of Weft", Info::new([("version", env!("CARGO_PKG_VERSION"))]));
    registry.register("log_events", "Lines of the level info or graver", events::counts());
    if let Some((sink, _)) = STANDARD_ERROR.get() {
        registry.register("log_dropped_lines", "Lines that standard error was too slow for", sink.dropped());
    }
}
