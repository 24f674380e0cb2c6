//! The way from an HTTP request to the RPCs: in the process, through every layer of the public port.

use std::{
    convert::Infallible,
    sync::Arc,
    task::{Context, Poll},
};

use afterword_kit::transport::Grpc;
use afterword_proto::v1::{
    profile_service_client::ProfileServiceClient, session_service_client::SessionServiceClient,
};
use axum::extract::FromRequestParts;
use http::{HeaderMap, HeaderName, Request, Response, header::AUTHORIZATION, request::Parts};
use prost_reflect::DescriptorPool;
use tokio::sync::SemaphorePermit;
use tonic::body::Body;
use tower::{Service, ServiceExt, util::Oneshot};

use crate::{body::Room, guard::Site};

/// What each RPC has of the HTTP request that it is made for.
const PASSED_ON: [HeaderName; 3] =
    [AUTHORIZATION, HeaderName::from_static("traceparent"), HeaderName::from_static("tracestate")];

pub(crate) struct Gateway {
    pub(crate) grpc: Grpc,
    pub(crate) descriptors: DescriptorPool,
    pub(crate) site: Site,
    pub(crate) max_request_bytes: usize,
    pub(crate) room: Room,
}

/// Makes RPCs as whoever sent an HTTP request.
#[derive(Clone)]
pub(crate) struct Caller {
    pub(crate) gateway: Arc<Gateway>,
    headers: Arc<HeaderMap>,
}

impl Caller {
    /// Waits until a body may be read.
    pub(crate) async fn room(&self, is_large: bool) -> Option<[SemaphorePermit<'_>; 2]> {
        if is_large { self.gateway.room.take(self.headers.get(AUTHORIZATION)).await } else { None }
    }

    pub(crate) fn sessions(&self) -> SessionServiceClient<Self> {
        SessionServiceClient::new(self.clone())
    }

    pub(crate) fn profiles(&self) -> ProfileServiceClient<Self> {
        ProfileServiceClient::new(self.clone())
    }
}

impl FromRequestParts<Arc<Gateway>> for Caller {
    type Rejection = Infallible;

    async fn from_request_parts(
        head: &mut Parts,
        gateway: &Arc<Gateway>,
    ) -> Result<Self, Infallible> {
        let given = PASSED_ON
            .into_iter()
            .filter_map(|name| Some((name.clone(), head.headers.get(name)?.clone())));
        Ok(Self { gateway: Arc::clone(gateway), headers: Arc::new(given.collect()) })
    }
}

impl Service<Request<Body>> for Caller {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = Oneshot<Grpc, Request<Body>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        request.headers_mut().extend(HeaderMap::clone(&self.headers));
        self.gateway.grpc.clone().oneshot(request)
    }
}
