//! What the gateway's sampler tells backends.

use super::*;
use crate::unstable::*;

#[tokio::test]
async fn a_call_that_the_gateway_does_not_sample_is_marked_so_whatever_its_caller_asked() {
    let (collector, backend) = (http_backend(|_| (200, String::new())).await, Unstable::start().await);
    let weft = Setup::new(&shop_route(backend.address, ""))
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", &format!("http://{}", collector.address))
        .env("OTEL_TRACES_SAMPLER", "traceidratio")
        .env("OTEL_TRACES_SAMPLER_ARG", "0")
        .start()
        .await;
    RawCaller::connect(weft.gateway).await.call(GET, &[PARENT], &hello()).await;
    assert_eq!(backend.arrivals()[0].headers["traceparent"], format!("00-{TRACE}-00000000000000a1-00"));
}
