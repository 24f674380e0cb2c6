//! Checks the bearer token before a request's body is read.

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use futures::{FutureExt, future::BoxFuture};
use http::Extensions;
use tower::{Layer, Service};

use super::{Request, Response, is_probe, refuse};
use crate::Result;

/// Decides who may use a port.
#[tonic::async_trait]
pub trait Gate: Send + Sync + 'static {
    /// `path` is such as `/afterword.v1.SessionService/Submit`. The handler gets what is returned.
    async fn admit(&self, token: Option<&str>, path: &str) -> Result<Extensions>;
}

#[derive(Clone)]
pub struct AuthLayer(Arc<dyn Gate>);

impl AuthLayer {
    pub fn new(gate: impl Gate) -> Self {
        Self(Arc::new(gate))
    }
}

impl<S> Layer<S> for AuthLayer {
    type Service = Auth<S>;

    fn layer(&self, inner: S) -> Auth<S> {
        Auth { inner, gate: Arc::clone(&self.0) }
    }
}

#[derive(Clone)]
pub struct Auth<S> {
    inner: S,
    gate: Arc<dyn Gate>,
}

impl<S> Service<Request> for Auth<S>
where
    S: Service<Request, Response = Response, Future: Send + 'static> + Clone + Send + 'static,
{
    type Response = Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Response, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request) -> Self::Future {
        if is_probe(&request) {
            return self.inner.call(request).boxed();
        }
        // It is this one that was found ready, and not its clone.
        let Self { mut inner, gate } = std::mem::replace(self, self.clone());
        let (mut head, body) = request.into_parts();
        async move {
            match gate.admit(bearer_token(&head.headers), head.uri.path()).await {
                Ok(extensions) => head.extensions.extend(extensions),
                Err(error) => return Ok(refuse(error)),
            }
            inner.call(Request::from_parts(head, body)).await
        }
        .boxed()
    }
}

fn bearer_token(headers: &http::HeaderMap) -> Option<&str> {
    let header = headers.get(http::header::AUTHORIZATION)?.to_str().ok()?;
    let (scheme, token) = header.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
