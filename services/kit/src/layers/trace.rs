//! Puts each call in a span and logs how it was answered: never a request's or a status's text.

use std::{
    task::{Context, Poll},
    time::Instant,
};

use futures::{FutureExt, TryFutureExt, future::BoxFuture};
use tonic::{Code, Status};
use tower::{Layer, Service};
use tracing::Instrument;

use super::{Request, Response};

#[derive(Clone)]
pub struct TraceLayer;

impl<S> Layer<S> for TraceLayer {
    type Service = Trace<S>;

    fn layer(&self, inner: S) -> Trace<S> {
        Trace(inner)
    }
}

#[derive(Clone)]
pub struct Trace<S>(S);

impl<S> Service<Request> for Trace<S>
where
    S: Service<Request, Response = Response, Future: Send + 'static>,
{
    type Response = Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Response, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, request: Request) -> Self::Future {
        let span = tracing::info_span!("rpc", method = request.uri().path());
        let started = Instant::now();
        let answered = self.0.call(request).inspect_ok(move |response| {
            let code = Status::from_header_map(response.headers()).map_or(Code::Ok, |s| s.code());
            tracing::debug!(?code, elapsed = ?started.elapsed(), "answered");
        });
        answered.instrument(span).boxed()
    }
}
