//! Links between services, over TCP or within the process. Callers cannot tell which they have.

use std::{convert::Infallible, time::Duration};

use http::{Request as HttpRequest, Response as HttpResponse};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use tonic::{
    Request, Status,
    body::Body,
    metadata::AsciiMetadataValue,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{ClientTlsConfig, Endpoint},
};
use tower::{ServiceExt, util::BoxCloneSyncService};

use crate::{Secret, trace::Cause};

/// The largest message between services. An import, which is one commit, has to fit.
pub const MAX_INTERNAL_MESSAGE_BYTES: usize = 1 << 30;

/// A page of records ends after this many bytes, however many were asked for. A public message holds
/// its text twice, and a page of them still has to fit gRPC's default limit of 4 MiB.
pub const PAGE_BYTES: usize = 3 << 19;

/// How often a quiet connection is pinged, and how long the answer may take.
pub const KEEPALIVE: Duration = Duration::from_secs(10);

/// How often a worker shows that an attempt is alive, whatever that waits for.
pub const HEARTBEAT: Duration = Duration::from_secs(5);

const CONNECT_DEADLINE: Duration = Duration::from_secs(2);

/// A gRPC server, behind its layers.
pub type Grpc = BoxCloneSyncService<HttpRequest<Body>, HttpResponse<Body>, Infallible>;

/// What takes calls to a server.
pub type Wire = BoxCloneSyncService<HttpRequest<Body>, HttpResponse<Body>, Status>;

/// A wire to another service, with the credential that it expects.
pub type Link = InterceptedService<Wire, Bearer>;

/// Sends a secret with every request, and the trace that it belongs to.
#[derive(Clone)]
pub struct Bearer(Secret);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let mut value = AsciiMetadataValue::try_from(format!("Bearer {}", self.0.expose()))
            .map_err(|_| Status::unauthenticated("the secret does not fit a header"))?;
        value.set_sensitive(true);
        request.metadata_mut().insert("authorization", value);
        Cause::current().pass_on(request.metadata_mut());
        Ok(request)
    }
}

/// Makes links with one credential.
#[derive(Clone)]
pub struct Dialer {
    secret: Secret,
    tls: Option<ClientTlsConfig>,
}

impl Dialer {
    pub fn new(secret: Secret, tls: Option<ClientTlsConfig>) -> Self {
        Self { secret, tls }
    }

    pub fn link(&self, wire: Wire) -> Link {
        InterceptedService::new(wire, Bearer(self.secret.clone()))
    }

    /// A link to `HOST:PORT` that connects on first use, and resolves the name again after a loss.
    pub fn dial(&self, address: &str) -> Result<Link, tonic::transport::Error> {
        let endpoint = match self.tls.clone() {
            Some(tls) => Endpoint::from_shared(format!("https://{address}"))?
                .tls_config(tls.timeout(CONNECT_DEADLINE))?,
            None => Endpoint::from_shared(format!("http://{address}"))?,
        };
        let endpoint = endpoint
            .connect_timeout(CONNECT_DEADLINE)
            .http2_keep_alive_interval(KEEPALIVE)
            .keep_alive_timeout(KEEPALIVE);
        let channel = endpoint.connect_lazy().map_err(|error| Status::from_error(error.into()));
        Ok(self.link(Wire::new(channel)))
    }
}

/// The server's end of a wire within the process. Calls wait until it is opened, and fail once it is dropped.
pub struct Socket(watch::Sender<Option<Grpc>>);

impl Socket {
    pub fn open(&self, server: Grpc) {
        self.0.send_replace(Some(server));
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.0.send_replace(None);
    }
}

/// A wire whose calls are encoded and pass the server's layers as any do, with no HTTP/2 between.
pub fn in_process() -> (Wire, Socket) {
    let (socket, opened) = watch::channel(None::<Grpc>);
    let call = move |request| {
        let mut opened = opened.clone();
        async move {
            let server = opened.wait_for(Option::is_some).await.ok().and_then(|open| open.clone());
            let server = server.ok_or_else(|| Status::unavailable("it has stopped"))?;
            // In a task of its own, as behind a port, so that it goes on to its answer whether or not its caller is polled.
            let answered = AbortOnDropHandle::new(tokio::spawn(server.oneshot(request))).await;
            let Ok(response) = answered.map_err(|_| Status::internal("its handler panicked"))?;
            Ok(response)
        }
    };
    (Wire::new(tower::service_fn(call)), Socket(socket))
}
