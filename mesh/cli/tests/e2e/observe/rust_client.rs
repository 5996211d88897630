//! An application's trace goes through the Rust client to a service, and through a job to its handler.

use std::sync::{Arc, Mutex};

use opentelemetry::trace::{SpanKind, TracerProvider};
use opentelemetry_sdk::{
    error::OTelSdkResult,
    trace::{SdkTracerProvider, SpanData, SpanExporter},
};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;
use tracing_subscriber::{Layer, filter::LevelFilter, layer::SubscriberExt};
use weft_client::queue::{Delivery, NewJob};
use weft_proto::demo::echo_service_client::EchoServiceClient;

use super::*;
use crate::unstable::*;

#[derive(Clone, Debug, Default)]
struct Kept(Arc<Mutex<Vec<SpanData>>>);

impl SpanExporter for Kept {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        self.0.lock().unwrap().extend(batch);
        Ok(())
    }
}

#[tokio::test]
async fn each_attempt_and_each_handler_continues_the_applications_trace() {
    let kept = Kept::default();
    let provider = SdkTracerProvider::builder().with_batch_exporter(kept.clone()).build();
    let layer =
        tracing_opentelemetry::layer().with_tracer(provider.tracer("test")).with_filter(LevelFilter::INFO);
    // With a single subscriber, tracing lets other tests' threads decide for all that a span is unwanted.
    let _second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
    let _subscriber = tracing::subscriber::set_default(tracing_subscriber::registry().with(layer));

    let (weft, backend) =
        tokio::join!(Weft::up("services: {echo: {retry: {idempotent: true}}}"), Unstable::start());
    weft.join(backend.instance("echo")).await;
    backend.will(&[DOWN, Act::Answer]);
    let (mesh, done) = (weft.client(), CancellationToken::new());
    let checkout = async {
        EchoServiceClient::new(mesh.channel("echo").unwrap()).echo(hello()).await.unwrap();
        mesh.queue().push(NewJob::json("mail", &1).unwrap()).await.unwrap();
    };
    checkout.instrument(tracing::info_span!("checkout")).await;
    let finished = done.clone();
    let handle = move |_: Delivery<u8>| {
        finished.cancel();
        std::future::ready(tracing::info_span!("send").in_scope(|| Ok(())))
    };
    soon(mesh.queue().worker().handle("mail", handle).run(done.cancelled_owned())).await.unwrap();

    provider.force_flush().unwrap();
    let spans = kept.0.lock().unwrap().clone();
    let span = |name: &str| {
        spans.iter().find(|span| span.name.ends_with(name)).unwrap_or_else(|| panic!("no {name}"))
    };
    let chain = ["checkout", "/Push", "process mail", "send"].map(span);
    assert!(chain.windows(2).all(|pair| pair[1].parent_span_id == pair[0].span_context.span_id()));
    let attempts = Vec::from_iter(spans.iter().filter(|span| span.name == "demo.v1.EchoService/Echo"));
    assert_eq!(attempts.len(), 2);
    for (attempt, arrival) in attempts.iter().zip(backend.arrivals()) {
        let (trace, id) = (chain[0].span_context.trace_id(), attempt.span_context.span_id());
        assert_eq!(
            (&attempt.span_kind, attempt.parent_span_id),
            (&SpanKind::Client, chain[0].span_context.span_id())
        );
        assert_eq!(arrival.headers["traceparent"], format!("00-{trace}-{id}-01"));
        let served = weft_client::server_span(&http::Request::from_parts(parts(arrival.headers), ()));
        assert_eq!(weft_wire::trace::inject(&served, &mut Default::default()).unwrap().trace_id(), trace);
    }
}

fn parts(headers: http::HeaderMap) -> http::request::Parts {
    let (mut parts, ()) = http::Request::new(()).into_parts();
    parts.headers = headers;
    parts
}
