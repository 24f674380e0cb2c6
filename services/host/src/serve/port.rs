//! A gRPC server: some services behind the layers, with health and reflection beside them.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    time::Duration,
};

use afterword_kit::{
    layers::{AuthLayer, EntryLayer, LimitLayer, TraceLayer},
    transport::{Grpc, KEEPALIVE, Socket},
};
use afterword_proto::{internal, v1};
use anyhow::{Context, Result};
use futures::{Stream, TryStreamExt};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
    task::JoinSet,
};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tonic::{
    service::RoutesBuilder,
    transport::{
        Server, ServerTlsConfig,
        server::{Connected, TcpIncoming},
    },
};
use tower::ServiceBuilder;
use tower_http::timeout::RequestBodyTimeoutLayer;

use super::{Health, impatience::Impatient, tls};

/// How long calls in progress may take to finish. A client that has stopped reading is not waited for.
const CLOSE_DEADLINE: Duration = Duration::from_secs(1);

/// A client that has stopped sending its request, or reading the answer, must not keep its place among the calls.
const STALL_DEADLINE: Duration = Duration::from_secs(60);

pub(super) struct Port {
    service: Grpc,
    is_public: bool,
    closing: CancellationToken,
    servers: JoinSet<()>,
    socket: Option<Socket>,
}

pub(super) async fn bind(address: SocketAddr) -> Result<TcpListener> {
    let advice = || format!("cannot listen on {address}; choose another address with --listen");
    TcpListener::bind(address).await.with_context(advice)
}

/// Where a client on this machine can reach a listener.
pub fn reachable(address: SocketAddr) -> SocketAddr {
    match address {
        SocketAddr::V4(any) if any.ip().is_unspecified() => {
            (Ipv4Addr::LOCALHOST, any.port()).into()
        }
        SocketAddr::V6(any) if any.ip().is_unspecified() => {
            (Ipv6Addr::LOCALHOST, any.port()).into()
        }
        address => address,
    }
}

pub(super) enum Audience {
    Clients { max_calls: usize, http: afterword_http::Options },
    Services,
}

impl Port {
    /// `services` names those in `routes` that reflection shows.
    pub(super) async fn new(
        mut routes: RoutesBuilder,
        services: &[&'static str],
        audience: Audience,
        auth: AuthLayer,
        health: &Health,
    ) -> Result<Self> {
        let is_public = matches!(audience, Audience::Clients { .. });
        let (descriptors, max_calls, http, entries) = match audience {
            Audience::Clients { max_calls, http } => {
                let entries = EntryLayer::new(v1::BARE_DESCRIPTOR_SET, http.max_request_bytes)?;
                (v1::BARE_DESCRIPTOR_SET, max_calls, Some(http), Some(entries))
            }
            // Load is refused at the public port. Refusing an owner's commit here would only cost a run.
            Audience::Services => (internal::v1::FILE_DESCRIPTOR_SET, usize::MAX, None, None),
        };
        let shown = if is_public { v1::FILE_DESCRIPTOR_SET } else { descriptors };
        let reflection = || {
            let described = tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(shown)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
                // Without these, grpcurl cannot print an error's details.
                .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
                .with_service_name(tonic_health::pb::health_server::SERVICE_NAME);
            services.iter().fold(described, |described, name| described.with_service_name(*name))
        };
        routes
            .add_service(health.service(services).await)
            .add_service(reflection().build_v1()?)
            .add_service(reflection().build_v1alpha()?);
        let grpc = ServiceBuilder::new()
            .layer(TraceLayer::new(descriptors, is_public)?)
            // Checking a token may take a look at the store, so that is limited too.
            .layer(LimitLayer::new(max_calls))
            .layer(auth)
            .option_layer(entries)
            .option_layer(is_public.then(|| RequestBodyTimeoutLayer::new(STALL_DEADLINE)))
            .service(routes.routes().prepare());
        let service = http.into_iter().try_fold(Grpc::new(grpc), afterword_http::beside)?;
        Ok(Self {
            service,
            is_public,
            closing: CancellationToken::new(),
            servers: JoinSet::new(),
            socket: None,
        })
    }

    pub(super) fn serve_services(
        &mut self,
        listener: TcpListener,
        tls: Option<ServerTlsConfig>,
    ) -> Result<()> {
        let server = tls.into_iter().try_fold(Server::builder(), Server::tls_config)?;
        self.serve_with(server, connections(listener).map_ok(impatient));
        Ok(())
    }

    pub(super) fn serve_clients(&mut self, listener: TcpListener, tls: Option<TlsAcceptor>) {
        let (server, plain) = (Server::builder(), connections(listener));
        match tls {
            Some(tls) => self.serve_with(server, tls::accept(tls, plain).map_ok(impatient)),
            None => self.serve_with(server, plain.map_ok(impatient)),
        }
    }

    pub(super) fn serve_in_process(&mut self, socket: Socket) {
        socket.open(self.service.clone());
        self.socket = Some(socket);
    }

    fn serve_with<C>(
        &mut self,
        server: Server,
        connections: impl Stream<Item = io::Result<C>> + Send + 'static,
    ) where
        C: AsyncRead + AsyncWrite + Connected + Unpin + Send + 'static,
    {
        let server = server
            .http2_keepalive_interval(Some(KEEPALIVE))
            .http2_keepalive_timeout(Some(KEEPALIVE * 2))
            // Cancelling is resetting a stream, and a burst of that must not cost the whole connection.
            .http2_max_pending_accept_reset_streams(Some(4096))
            .accept_http1(self.is_public)
            .serve_with_incoming_shutdown(
                self.service.clone(),
                connections,
                self.closing.clone().cancelled_owned(),
            );
        self.servers.spawn(async {
            if let Err(error) = server.await {
                tracing::error!(%error, "a server failed");
            }
        });
    }

    pub(super) async fn close(self) {
        self.closing.cancel();
        let _ = tokio::time::timeout(CLOSE_DEADLINE, self.servers.join_all()).await;
    }
}

/// HTTP/1 has no ping by which to notice a watcher that has vanished, so TCP keeps them alive.
fn connections(listener: TcpListener) -> TcpIncoming {
    TcpIncoming::from(listener).with_nodelay(Some(true)).with_keepalive(Some(STALL_DEADLINE))
}

fn impatient<S>(stream: S) -> Impatient<S> {
    Impatient::new(stream, STALL_DEADLINE)
}
