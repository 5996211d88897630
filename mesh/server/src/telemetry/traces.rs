//! Decides which calls are traced, before any span is made for them.

use std::{cell::Cell, sync::OnceLock, time::Duration};

use http::HeaderMap;
use opentelemetry::{
    SpanId, TraceId,
    trace::{SpanKind, TracerProvider},
};
use opentelemetry_sdk::{
    Resource,
    trace::{
        Config, IdGenerator, RandomIdGenerator, SamplingDecision, SdkTracerProvider, ShouldSample,
        SpanExporter,
    },
};
use tracing::{Span, Subscriber};
use tracing_subscriber::{Layer, registry::LookupSpan};
use weft_wire::trace::{self, TraceParent};

const FINISH_TIME: Duration = Duration::from_secs(2);

/// Set if the process traces.
static SAMPLER: OnceLock<Box<dyn ShouldSample>> = OnceLock::new();

thread_local! {
    /// The id that the sampler has just chosen. It is asked again, and must see the same one.
    static CHOSEN: Cell<Option<TraceId>> = const { Cell::new(None) };
}

#[derive(Debug, Default)]
struct ChosenIds(RandomIdGenerator);

impl IdGenerator for ChosenIds {
    fn new_trace_id(&self) -> TraceId {
        CHOSEN.take().unwrap_or_else(|| self.0.new_trace_id())
    }

    fn new_span_id(&self) -> SpanId {
        self.0.new_span_id()
    }
}

/// Sends spans in batches from a bounded queue. The `OTEL_` variables set the sampler, the batches and the resource.
pub fn provider(exporter: impl SpanExporter + 'static) -> SdkTracerProvider {
    let _ = SAMPLER.set(Config::default().sampler);
    let name = Resource::builder().build().get(&"service.name".into());
    let resource = match name.is_some_and(|name| !name.as_str().starts_with("unknown_service")) {
        true => Resource::builder(),
        false => Resource::builder().with_service_name("weft"),
    };
    SdkTracerProvider::builder()
        .with_batch_exporter(exporter)
        .with_id_generator(ChosenIds::default())
        .with_resource(resource.build())
        .build()
}

pub(super) fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(
    provider: &SdkTracerProvider,
) -> impl Layer<S> + use<S> {
    tracing_opentelemetry::layer()
        .with_tracer(provider.tracer("weft"))
        .with_location(false)
        .with_threads(false)
        .with_target(false)
        .with_tracked_inactivity(false)
}

pub(super) fn finish(provider: &SdkTracerProvider) {
    let _ = provider.shutdown_with_timeout(FINISH_TIME);
}

/// Gives a call from outside its place in a trace, in `parent` and in its headers, and a span if it is sampled.
/// An unsampled call is marked so too, or each backend would start a trace of its own.
pub fn begin(
    parent: &mut Option<TraceParent>,
    headers: &mut HeaderMap,
    name: impl FnOnce() -> String,
) -> Option<Span> {
    let sampler = SAMPLER.get()?;
    let own = parent.unwrap_or_else(TraceParent::unsampled);
    let context = parent.map(|parent| parent.context(""));
    let verdict = sampler.should_sample(context.as_ref(), own.trace_id(), "", &SpanKind::Server, &[], &[]);
    if parent.is_none() {
        headers.remove(&trace::STATE);
    }
    if verdict.decision != SamplingDecision::RecordAndSample {
        let unsampled = own.without_sampling();
        if parent.replace(unsampled) != Some(unsampled) {
            headers.insert(&trace::PARENT, unsampled.header());
        }
        return None;
    }
    CHOSEN.set(Some(own.trace_id()));
    let span = trace::serving(&name(), parent.map(|parent| parent.context(trace::state_of(headers))));
    *parent = trace::inject(&span, headers);
    CHOSEN.set(None);
    Some(span)
}
