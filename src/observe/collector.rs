//! The way of spans to an OTLP collector.

use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::WithHttpConfig;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use tracing::Subscriber;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::registry::LookupSpan;

use crate::base::{http, text};

const USUAL_TIMEOUT_MS: u64 = 10_000;

static PROVIDER: OnceLock<SdkTracerProvider> = OnceLock::new();

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// An option of the exporter. The one for traces outranks the one for all signals.
fn option(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

/// The layer that exports spans, if the standard variables name a collector.
pub fn exporter<S: Subscriber + for<'a> LookupSpan<'a>>() -> Result<Option<impl Layer<S>>> {
    let is = |name, word: &str| variable(name).is_some_and(|value| value.eq_ignore_ascii_case(word));
    let is_off = is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none");
    let Some(endpoint) = option("ENDPOINT").filter(|_| !is_off) else { return Ok(None) };
    let timeout =
        option("TIMEOUT").and_then(|ms| ms.parse().ok()).filter(|ms| *ms > 0).unwrap_or(USUAL_TIMEOUT_MS);
    let client = http::blocking_client(
        &endpoint.parse().context("the collector's endpoint is no URL")?,
        option("CERTIFICATE").as_deref().map(Path::new),
        Duration::from_millis(timeout),
    )?;
    let exporter =
        opentelemetry_otlp::SpanExporter::builder().with_http().with_http_client(client).build()?;
    let mut resource = Resource::builder();
    if variable("OTEL_SERVICE_NAME").is_none()
        && !variable("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default().contains("service.name=")
    {
        resource = resource.with_service_name("assize");
    }
    let provider = (SdkTracerProvider::builder().with_resource(resource.build()))
        .with_batch_exporter(Watched { exporter, is_failing: AtomicBool::new(false) });
    let tracer = PROVIDER.get_or_init(|| provider.build()).tracer("assize");
    let layer = tracing_opentelemetry::layer().with_tracer(tracer);
    let layer = layer.with_location(false).with_threads(false).with_tracked_inactivity(false);
    Ok(Some(layer.with_filter(filter_fn(|span| span.is_span() && span.target().starts_with("assize")))))
}

pub fn flush(patience: Duration) {
    if let Some(provider) = PROVIDER.get() {
        let _ = provider.shutdown_with_timeout(patience);
    }
}

/// An exporter that says when it begins to fail, and no more until it has worked again.
#[derive(Debug)]
struct Watched {
    exporter: opentelemetry_otlp::SpanExporter,
    is_failing: AtomicBool,
}

impl SpanExporter for Watched {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let sent = self.exporter.export(batch).await;
        if let (false, Err(error)) = (self.is_failing.swap(sent.is_err(), Ordering::Relaxed), &sent) {
            let said = text::plain_line(&text::without_urls(&error.to_string()));
            tracing::warn!("the collector does not take the spans: {}", text::head(&said, 300));
        }
        sent
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.exporter.shutdown_with_timeout(timeout)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}
