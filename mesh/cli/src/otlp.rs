//! Sends spans over OTLP, as the standard `OTEL_` variables say.

use std::{
    fmt,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use anyhow::{Context, anyhow, bail};
use bytes::Bytes;
use http::{Request, Response};
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{WithHttpConfig, WithTonicConfig};
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    trace::{SdkTracerProvider, SpanData, SpanExporter},
};
use tokio::runtime::Handle;
use tonic::transport::{Certificate, ClientTlsConfig, Identity};
use weft_server::telemetry::traces;
use weft_tls::{ClientFiles, Connector};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 1 << 20;

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn exporter_variable(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

/// Nothing unless the environment asks for traces. Call it within a runtime that outlives the provider.
pub(crate) fn provider() -> anyhow::Result<Option<SdkTracerProvider>> {
    if !is_wanted()? {
        return Ok(None);
    }
    Ok(Some(traces::provider(Watched { exporter: exporter()?, is_failing: AtomicBool::new(false) })))
}

fn is_wanted() -> anyhow::Result<bool> {
    if variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        return Ok(false);
    }
    match variable("OTEL_TRACES_EXPORTER").map(|name| name.to_lowercase()).as_deref() {
        None => Ok(exporter_variable("ENDPOINT").is_some()),
        Some("none") => Ok(false),
        Some("otlp") => Ok(true),
        Some(other) => bail!("OTEL_TRACES_EXPORTER is otlp or none, not {other}"),
    }
}

fn exporter() -> anyhow::Result<opentelemetry_otlp::SpanExporter> {
    let [ca, cert, key] = ["CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY"]
        .map(|name| exporter_variable(name).map(Into::into));
    let tls = Connector::new(&ClientFiles { ca, cert, key }).map_err(|cause| {
        anyhow!("OTEL_EXPORTER_OTLP_CERTIFICATE, _CLIENT_CERTIFICATE or _CLIENT_KEY: {cause}")
    })?;
    let builder = opentelemetry_otlp::SpanExporter::builder();
    let endpoint = exporter_variable("ENDPOINT").unwrap_or_default().to_lowercase();
    let exporter = match exporter_variable("PROTOCOL").as_deref() {
        Some("grpc") if endpoint.is_empty() || endpoint.starts_with("http://") => {
            builder.with_tonic().build()
        }
        Some("grpc") => builder.with_tonic().with_tls_config(tonic_tls(&tls)).build(),
        None | Some("http/protobuf") => {
            let is_url =
                endpoint.is_empty() || endpoint.starts_with("http://") || endpoint.starts_with("https://");
            anyhow::ensure!(is_url, "OTEL_EXPORTER_OTLP_ENDPOINT is a URL such as http://localhost:4318");
            let timeout = exporter_variable("TIMEOUT")
                .and_then(|millis| millis.parse().ok())
                .map(Duration::from_millis);
            let client =
                Http { runtime: Handle::current(), tls, timeout: timeout.unwrap_or(DEFAULT_TIMEOUT) };
            builder.with_http().with_http_client(client).build()
        }
        Some(other) => bail!("OTEL_EXPORTER_OTLP_PROTOCOL is http/protobuf or grpc, not {other}"),
    };
    exporter.context("the OTEL_EXPORTER_OTLP_ variables cannot be used")
}

fn tonic_tls(tls: &Connector) -> ClientTlsConfig {
    let pem = tls.pem();
    let config = match pem.ca {
        Some(ca) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(ca)),
        None => ClientTlsConfig::new().with_native_roots(),
    };
    pem.pair.into_iter().fold(config, |config, (cert, key)| config.identity(Identity::from_pem(cert, key)))
}

/// The exporter's own thread has no runtime.
struct Http {
    runtime: Handle,
    tls: Connector,
    timeout: Duration,
}

impl fmt::Debug for Http {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Http")
    }
}

#[tonic::async_trait]
impl HttpClient for Http {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let (tls, timeout) = (self.tls.clone(), self.timeout);
        let exchange =
            async move { weft_client::transport::exchange(request, &tls, timeout, MAX_REPLY_BYTES).await };
        Ok(self.runtime.spawn(exchange).await??)
    }
}

/// Logs when a collector fails and when it is back, rather than for each batch.
#[derive(Debug)]
struct Watched {
    exporter: opentelemetry_otlp::SpanExporter,
    is_failing: AtomicBool,
}

impl SpanExporter for Watched {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let result = self.exporter.export(batch).await;
        match (self.is_failing.swap(result.is_err(), Relaxed), result) {
            (false, Err(cause)) => tracing::warn!(%cause, "cannot send traces; dropping them meanwhile"),
            (true, Ok(())) => tracing::info!("traces are sent again"),
            _ => {}
        }
        Ok(())
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}
