//! Connections between services, over TCP or in memory. Callers cannot tell which they have.

use std::{io, time::Duration};

use http::Uri;
use hyper_util::rt::TokioIo;
use tokio::{io::DuplexStream, sync::mpsc};
use tokio_stream::{Stream, StreamExt, wrappers::ReceiverStream};
use tonic::{
    Request, Status,
    metadata::AsciiMetadataValue,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{Channel, ClientTlsConfig, Endpoint},
};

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

/// HTTP/2's default of 16 KiB would cut a page into many frames, each handled alone.
const FRAME_BYTES: u32 = 256 << 10;

const CONNECT_DEADLINE: Duration = Duration::from_secs(2);

/// A connection to another service, with the credential that it expects.
pub type Link = InterceptedService<Channel, Bearer>;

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

    pub fn link(&self, channel: Channel) -> Link {
        InterceptedService::new(channel, Bearer(self.secret.clone()))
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
        Ok(self.link(endpoint.connect_lazy()))
    }
}

/// A channel, and the stream of connections that a server in this process accepts from it.
pub fn in_memory() -> (Channel, impl Stream<Item = io::Result<DuplexStream>> + Send + 'static) {
    let (accepted, incoming) = mpsc::channel(1);
    let connector = tower::service_fn(move |_: Uri| {
        let accepted = accepted.clone();
        async move {
            let (client, server) = tokio::io::duplex(256 * 1024);
            accepted.send(server).await.map_err(|_| io::ErrorKind::ConnectionRefused)?;
            io::Result::Ok(TokioIo::new(client))
        }
    });
    let endpoint = Endpoint::from_static("http://in-memory").max_frame_size(FRAME_BYTES);
    (endpoint.connect_with_connector_lazy(connector), ReceiverStream::new(incoming).map(Ok))
}
