//! What the process says of itself: its log, its metrics and its traces. Install it before anything starts.

use std::{io::IsTerminal, net::SocketAddr, time::Duration};

use anyhow::{Context, Result, ensure};
use axum::{Router, http::StatusCode, routing::get};
use metrics_exporter_prometheus::PrometheusBuilder;
use opentelemetry::{global::BoxedTracer, trace::TracerProvider};
use opentelemetry_otlp::{SpanExporter, WithExportConfig, WithTonicConfig};
use opentelemetry_sdk::{Resource, propagation::TraceContextPropagator, trace::SdkTracerProvider};
use tokio::{net::TcpListener, task::JoinSet};
use tonic::transport::ClientTlsConfig;
use tracing_subscriber::{EnvFilter, filter::LevelFilter};
use url::Url;

use super::{Health, LogFile};
use crate::settings::{LogFormat, Role, Settings};

/// From a commit on a fast disk to a long reply.
const SECONDS: &[f64] =
    &[0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 120.0];
const FLUSH_DEADLINE: Duration = Duration::from_secs(2);

pub(super) struct Telemetry {
    traces: Option<SdkTracerProvider>,
    _monitor: Option<JoinSet<()>>,
}

impl Telemetry {
    pub(super) async fn install(
        settings: &Settings,
        health: &Health,
        log_file: Option<LogFile>,
    ) -> Result<Self> {
        log(settings, log_file)?;
        let monitor = match settings.metrics_listen {
            Some(address) => Some(monitor(address, health.clone()).await?),
            None => None,
        };
        let traces = settings.otlp_endpoint.as_ref().map(|endpoint| traces(endpoint, settings));
        Ok(Self { traces: traces.transpose()?, _monitor: monitor })
    }

    /// Sends the spans that are still waiting.
    pub(super) async fn close(self) {
        if let Some(traces) = self.traces {
            let _ =
                tokio::task::spawn_blocking(move || traces.shutdown_with_timeout(FLUSH_DEADLINE))
                    .await;
        }
    }
}

/// With a `file`, that is what standard error goes to.
fn log(settings: &Settings, file: Option<LogFile>) -> Result<()> {
    let setting = settings.log.as_deref().unwrap_or("info");
    // The library takes a bare word for a module's name, so a mistyped level would silence the log.
    let levels_parse =
        setting.split(',').all(|item| item.contains('=') || item.parse::<LevelFilter>().is_ok());
    let advice = "`log` must be error, warn, info, debug or trace, or a list such as `info,afterword_worker=debug`";
    let filter = EnvFilter::try_new(setting).ok().filter(|_| levels_parse).context(advice)?;
    // The MCP library logs what servers say, which is conversation text.
    let filter = filter.add_directive("rmcp=off".parse()?);
    let writer = move || {
        let stderr = std::io::stderr().lock();
        if let Some(file) = &file {
            // A log that cannot be rotated is better than none.
            let _ = file.rotate_if_full(&stderr);
        }
        stderr
    };
    // The library would report a line that a full disk refuses to the same place, and panic at that.
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .log_internal_errors(false)
        .with_writer(writer);
    match settings.log_format {
        LogFormat::Text => log.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => log.json().flatten_event(true).with_current_span(false).init(),
    }
    Ok(())
}

/// Serves `/metrics` and `/health`.
async fn monitor(address: SocketAddr, health: Health) -> Result<JoinSet<()>> {
    let listener = TcpListener::bind(address)
        .await
        .with_context(|| format!("`metrics_listen`: cannot listen on {address}"))?;
    tracing::info!(address = %listener.local_addr()?, "serving metrics");
    let metrics = PrometheusBuilder::new().set_buckets(SECONDS)?.install_recorder()?;
    metrics::gauge!("afterword_build_info", "version" => env!("CARGO_PKG_VERSION")).set(1);
    metrics::gauge!("afterword_healthy").set(0);
    let (rendered, mut tasks) = (metrics.clone(), JoinSet::new());
    let verdict = async move || match health.problem() {
        None => (StatusCode::OK, "healthy\n".to_owned()),
        Some(problem) => (StatusCode::SERVICE_UNAVAILABLE, format!("{problem}\n")),
    };
    let router = Router::new()
        .route("/metrics", get(async move || rendered.render()))
        .route("/health", get(verdict));
    tasks.spawn(async { drop(axum::serve(listener, router).await) });
    tasks.spawn(async move {
        // Samples pile up until they are folded into their buckets, whether or not anyone scrapes.
        loop {
            tokio::time::sleep(Duration::from_secs(5)).await;
            metrics.run_upkeep();
        }
    });
    Ok(tasks)
}

fn traces(endpoint: &Url, settings: &Settings) -> Result<SdkTracerProvider> {
    ensure!(
        matches!(endpoint.scheme(), "http" | "https"),
        "`otlp_endpoint` must be the URL of a collector's gRPC port, such as http://127.0.0.1:4317"
    );
    let mut exporter = SpanExporter::builder().with_tonic().with_endpoint(endpoint.as_str());
    if endpoint.scheme() == "https" {
        exporter = exporter.with_tls_config(ClientTlsConfig::new().with_native_roots());
    }
    let name = match [Role::Session, Role::Transcript, Role::Worker].map(|role| settings.runs(role))
    {
        [true, false, false] => "afterword-session",
        [false, true, false] => "afterword-transcript",
        [false, false, true] => "afterword-worker",
        _ => "afterword",
    };
    let provider = SdkTracerProvider::builder()
        .with_batch_exporter(exporter.build().context("`otlp_endpoint` cannot be used")?)
        .with_resource(Resource::builder().with_service_name(name).build())
        .build();
    opentelemetry::global::set_text_map_propagator(TraceContextPropagator::new());
    afterword_kit::trace::install(BoxedTracer::new(Box::new(provider.tracer("afterword"))));
    Ok(provider)
}
