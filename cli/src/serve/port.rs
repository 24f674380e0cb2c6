//! A gRPC server: some services behind the layers, with health and reflection beside them.

use std::{io, net::SocketAddr, time::Duration};

use afterword_kit::{
    layers::{AuthLayer, LimitLayer, TraceLayer},
    transport::KEEPALIVE,
};
use anyhow::{Context, Result};
use futures::Stream;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;
use tonic::{
    service::{Routes, RoutesBuilder},
    transport::{
        Server,
        server::{Connected, TcpIncoming},
    },
};
use tonic_health::{ServingStatus, server::HealthReporter};

/// How long calls in progress may take to finish. A client that has stopped reading is not waited for.
const CLOSE_DEADLINE: Duration = Duration::from_secs(1);

pub(super) struct Port {
    routes: Routes,
    auth: AuthLayer,
    limit: LimitLayer,
    health: HealthReporter,
    services: Vec<&'static str>,
    closing: CancellationToken,
    servers: JoinSet<()>,
}

pub(super) async fn bind(address: SocketAddr) -> Result<TcpListener> {
    let advice = || format!("cannot listen on {address}; choose another address with --listen");
    TcpListener::bind(address).await.with_context(advice)
}

impl Port {
    /// `services` names those in `routes`, and `descriptors` describes them.
    pub(super) async fn new(
        mut routes: RoutesBuilder,
        services: Vec<&'static str>,
        descriptors: &'static [u8],
        auth: AuthLayer,
        max_calls: usize,
    ) -> Result<Self> {
        let reflection = || {
            let described = tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(descriptors)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
                // Without these, grpcurl cannot print an error's details.
                .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
                .with_service_name(tonic_health::pb::health_server::SERVICE_NAME);
            services.iter().fold(described, |described, name| described.with_service_name(*name))
        };
        let (health, health_service) = tonic_health::server::health_reporter();
        routes
            .add_service(health_service)
            .add_service(reflection().build_v1()?)
            .add_service(reflection().build_v1alpha()?);
        let port = Self {
            routes: routes.routes(),
            auth,
            limit: LimitLayer::new(max_calls),
            health,
            services,
            closing: CancellationToken::new(),
            servers: JoinSet::new(),
        };
        port.report(ServingStatus::Serving).await;
        Ok(port)
    }

    pub(super) fn serve_tcp(&mut self, listener: TcpListener) {
        self.serve(TcpIncoming::from(listener).with_nodelay(Some(true)));
    }

    pub(super) fn serve<C>(
        &mut self,
        connections: impl Stream<Item = io::Result<C>> + Send + 'static,
    ) where
        C: AsyncRead + AsyncWrite + Connected + Unpin + Send + 'static,
    {
        let server = Server::builder()
            .http2_keepalive_interval(Some(KEEPALIVE))
            .http2_keepalive_timeout(Some(KEEPALIVE * 2))
            // Cancelling is resetting a stream, and a burst of that must not cost the whole connection.
            .http2_max_pending_accept_reset_streams(Some(4096))
            .layer(TraceLayer)
            .layer(self.auth.clone())
            .layer(self.limit.clone())
            .add_routes(self.routes.clone())
            .serve_with_incoming_shutdown(connections, self.closing.clone().cancelled_owned());
        self.servers.spawn(async {
            if let Err(error) = server.await {
                tracing::error!(%error, "a server failed");
            }
        });
    }

    pub(super) async fn report(&self, status: ServingStatus) {
        for service in self.services.iter().chain(&[""]) {
            self.health.set_service_status(service, status).await;
        }
    }

    pub(super) async fn close(self) {
        self.closing.cancel();
        let _ = tokio::time::timeout(CLOSE_DEADLINE, self.servers.join_all()).await;
    }
}
