//! Everything on the public port that is not gRPC: each RPC by the Connect protocol, OpenAI's chat completions, gRPC-Web,
//! and the web page.
//!
//! It is a client of the gRPC service that it wraps, and calls that with its own caller's token. So tokens, quotas and
//! profiles are checked where they always are, and it keeps no state.

mod body;
mod caller;
mod connect;
mod guard;
mod markdown;
mod openai;
mod page;

use std::{convert::Infallible, sync::Arc, time::Duration};

use afterword_kit::transport::Grpc;
use afterword_proto::v1;
use anyhow::Result;
use axum::{
    Router,
    extract::{Request, State},
    middleware,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use futures::{FutureExt, TryFutureExt};
use http::{HeaderName, Method, StatusCode, Version};
use prost_reflect::DescriptorPool;
use tonic::body::Body;
use tonic_web::GrpcWebLayer;
use tower::{Layer, ServiceExt};
use tower_http::cors::{AllowHeaders, CorsLayer};

pub use crate::guard::Site;
use crate::{
    body::{Room, media_type},
    caller::Gateway,
};

/// A gRPC-Web call that fails before its first message has its status in the first three.
const EXPOSED_HEADERS: [&str; 4] =
    ["grpc-status", "grpc-message", "grpc-status-details-bin", openai::SESSION_HEADER];

pub struct Options {
    pub site: Site,
    /// Without it, there is only gRPC-Web, for the site's origins.
    pub is_on: bool,
    /// Of a request in protobuf.
    pub max_request_bytes: usize,
}

/// Passes gRPC on as it is, and answers all else.
pub fn beside(grpc: Grpc, Options { site, is_on, max_request_bytes }: Options) -> Result<Grpc> {
    let cors = CorsLayer::new()
        .allow_origin(site.origins().to_vec())
        .allow_methods([Method::GET, Method::POST])
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers(EXPOSED_HEADERS.map(HeaderName::from_static))
        .max_age(Duration::from_secs(7200));
    let descriptors = DescriptorPool::decode(v1::BARE_DESCRIPTOR_SET)?;
    let gateway = Arc::new(Gateway {
        grpc: grpc.clone(),
        descriptors,
        site,
        max_request_bytes,
        room: Room::default(),
    });
    let routes = match is_on {
        true => Router::new()
            .route("/", get(page::index))
            .route("/page/{file}", get(page::file))
            .route("/page/markdown", post(markdown::render))
            .route("/v1/models", get(openai::models))
            .route("/v1/models/{*name}", get(openai::model))
            .route("/v1/chat/completions", post(openai::chat))
            .route("/afterword.v1.{service}/{method}", post(connect::call))
            .method_not_allowed_fallback(not_found)
            .fallback(not_found),
        false => Router::new().fallback((
            StatusCode::NOT_FOUND,
            "this server has `http = false`, and speaks only gRPC\n",
        )),
    };
    let router = routes
        .layer(middleware::from_fn_with_state(Arc::clone(&gateway), divert_grpc_web))
        .layer(cors)
        .layer(middleware::from_fn_with_state(gateway.site.clone(), guard::check))
        .with_state(gateway);

    Ok(Grpc::new(tower::service_fn(move |request: http::Request<Body>| {
        let kind = media_type(request.headers());
        // A browser speaks HTTP/2 only with TLS, where no other site can pass for this one.
        match request.version() == Version::HTTP_2
            && (kind == "application/grpc" || kind.starts_with("application/grpc+"))
        {
            true => grpc.clone().oneshot(request).left_future(),
            false => router
                .clone()
                .oneshot(request)
                .map_ok(|answer| answer.map(Body::new))
                .right_future(),
        }
    })))
}

async fn divert_grpc_web(
    State(gateway): State<Arc<Gateway>>,
    request: Request,
    next: middleware::Next,
) -> Response {
    if !guard::is_grpc_web(request.headers()) {
        return next.run(request).await;
    }
    if gateway.site.origins().is_empty() {
        return (StatusCode::FORBIDDEN, "gRPC-Web is off until `web_origins` names an origin\n")
            .into_response();
    }
    let answer: Result<_, Infallible> =
        GrpcWebLayer::new().layer(gateway.grpc.clone()).oneshot(request).await;
    answer.into_response()
}

async fn not_found(request: Request) -> Response {
    let (method, path) = (request.method(), request.uri().path());
    match path.starts_with("/v1/") || path == "/chat/completions" || path == "/models" {
        true => openai::no_such_path(method, path),
        false => connect::no_such_path(method, path),
    }
}
