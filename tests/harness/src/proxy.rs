//! The way from a session node to the store, with the faults that a network has.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use http_body_util::{BodyExt, Full};
use tokio::{net::TcpListener, sync::watch};
use tokio_util::task::AbortOnDropHandle;
use tonic::{
    Status,
    body::Body,
    transport::{Channel, Server, server::TcpIncoming},
};
use tower::ServiceExt;

pub struct StoreProxy {
    pub(crate) address: String,
    faults: Arc<Faults>,
    _server: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Faults {
    is_cut: watch::Sender<bool>,
    drops_a_reply: AtomicBool,
}

impl StoreProxy {
    pub(crate) async fn start(store: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, faults) =
            (listener.local_addr().unwrap().to_string(), Arc::<Faults>::default());
        let (store, shared) = (crate::channel(store), Arc::clone(&faults));
        let service = tower::service_fn(move |request| {
            // In a task of its own, so that a request which was held up arrives although its caller gave up.
            let passed = tokio::spawn(pass(request, store.clone(), Arc::clone(&shared)));
            async {
                let response = passed.await.ok().flatten();
                Ok::<_, Infallible>(
                    response
                        .unwrap_or_else(|| Status::unavailable("the network failed").into_http()),
                )
            }
        });
        let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
        let server = tokio::spawn(async {
            Server::builder().serve_with_incoming(service, incoming).await.unwrap()
        });
        Self { address, faults, _server: AbortOnDropHandle::new(server) }
    }

    /// While it is cut nothing is answered. What was sent meanwhile reaches the store afterwards.
    pub fn set_cut(&self, is_cut: bool) {
        self.faults.is_cut.send_replace(is_cut);
    }

    /// The store will make the next commit, and the node will be told that the call failed.
    pub fn drop_next_commit_reply(&self) {
        self.faults.drops_a_reply.store(true, Ordering::SeqCst);
    }

    pub fn has_dropped_reply(&self) -> bool {
        !self.faults.drops_a_reply.load(Ordering::SeqCst)
    }
}

async fn pass(
    request: http::Request<Body>,
    store: Channel,
    faults: Arc<Faults>,
) -> Option<http::Response<Body>> {
    let (head, body) = request.into_parts();
    let (is_commit, body) =
        (head.uri.path().ends_with("/Commit"), body.collect().await.ok()?.to_bytes());
    drop(faults.is_cut.subscribe().wait_for(|is_cut| !is_cut).await);
    let response =
        store.oneshot(http::Request::from_parts(head, Body::new(Full::new(body)))).await.ok()?;
    let has_landed = is_commit && !response.headers().contains_key("grpc-status");
    if has_landed && faults.drops_a_reply.swap(false, Ordering::SeqCst) {
        return None;
    }
    Some(response)
}
