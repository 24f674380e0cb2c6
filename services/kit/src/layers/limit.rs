//! Bounds the calls in progress, and gives every limit's refusal its proper reason.

use std::{
    future::ready,
    sync::Arc,
    task::{Context, Poll},
};

use futures::{FutureExt, TryFutureExt, future::BoxFuture};
use http_body_util::BodyExt;
use tokio::sync::Semaphore;
use tonic::{Code, Status, body::Body};
use tower::{Layer, Service};

use super::{Request, Response, is_probe, refuse};
use crate::{Error, Reason};

#[derive(Clone)]
pub struct LimitLayer {
    calls: Arc<Semaphore>,
}

impl LimitLayer {
    /// A streaming call counts until its last message.
    pub fn new(max_calls: usize) -> Self {
        Self { calls: Arc::new(Semaphore::new(max_calls.min(Semaphore::MAX_PERMITS))) }
    }
}

impl<S> Layer<S> for LimitLayer {
    type Service = Limit<S>;

    fn layer(&self, inner: S) -> Limit<S> {
        Limit { inner, calls: Arc::clone(&self.calls) }
    }
}

#[derive(Clone)]
pub struct Limit<S> {
    inner: S,
    calls: Arc<Semaphore>,
}

impl<S> Service<Request> for Limit<S>
where
    S: Service<Request, Response = Response, Future: Send + 'static, Error: Send + 'static>,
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
        let Ok(permit) = Arc::clone(&self.calls).try_acquire_owned() else {
            let advice = "the server is at its limit, `limits.calls`; try again shortly";
            metrics::counter!("afterword_overloaded_total", "limit" => "calls").increment(1);
            return ready(Ok(refuse(Error::new(Reason::Overloaded, advice)))).boxed();
        };
        let hold_until_sent = |body: Body| {
            Body::new(body.map_frame(move |frame| {
                let _held = &permit;
                frame
            }))
        };
        self.inner
            .call(request)
            .map_ok(|response| match Status::from_header_map(response.headers()) {
                // Afterword never sends this code itself: it is tonic refusing a message by its size.
                Some(status) if status.code() == Code::OutOfRange => refuse(Error::new(
                    Reason::TooLarge,
                    format!("the request is too large; send less at once ({})", status.message()),
                )),
                Some(_) => response,
                None => response.map(hold_until_sent),
            })
            .boxed()
    }
}
