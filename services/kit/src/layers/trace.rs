//! Logs, counts and traces how each call was answered: never a request's or a status's text.

use std::{
    collections::HashSet,
    sync::Arc,
    task::{Context, Poll},
    time::Instant,
};

use futures::{FutureExt, TryFutureExt, future::BoxFuture};
use prost::Message;
use prost_types::FileDescriptorSet;
use tonic::{Code, Status};
use tower::{Layer, Service};
use tracing::Instrument;

use super::{Request, Response, is_probe};
use crate::trace::Cause;

#[derive(Clone)]
pub struct TraceLayer {
    /// Any other path is counted as `unknown`, so that no caller can make up labels.
    methods: Arc<HashSet<Arc<str>>>,
    is_public: bool,
}

impl TraceLayer {
    /// Only a call to the public port begins a trace.
    pub fn new(descriptors: &[u8], is_public: bool) -> Result<Self, prost::DecodeError> {
        let mut methods = HashSet::new();
        for file in FileDescriptorSet::decode(descriptors)?.file {
            for service in &file.service {
                let name = |method: &str| format!("{}.{}/{method}", file.package(), service.name());
                methods.extend(service.method.iter().map(|method| name(method.name()).into()));
            }
        }
        Ok(Self { methods: Arc::new(methods), is_public })
    }
}

impl<S> Layer<S> for TraceLayer {
    type Service = Trace<S>;

    fn layer(&self, inner: S) -> Trace<S> {
        Trace { inner, layer: self.clone() }
    }
}

#[derive(Clone)]
pub struct Trace<S> {
    inner: S,
    layer: TraceLayer,
}

impl<S> Service<Request> for Trace<S>
where
    S: Service<Request, Response = Response, Future: Send + 'static>,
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
        let TraceLayer { methods, is_public } = &self.layer;
        let method = methods.get(request.uri().path().trim_start_matches('/'));
        let method = method.map_or_else(|| "unknown".into(), Arc::clone);
        let port = if *is_public { "public" } else { "internal" };
        let span = Cause::received(request.headers()).serve(&method, *is_public);
        let cause = span.cause();
        let logged = tracing::info_span!("rpc", method = &*method, trace_id = cause.trace_id());

        let started = Instant::now();
        let answered = self.inner.call(request).inspect_ok(move |response| {
            let code = Status::from_header_map(response.headers()).map_or(Code::Ok, |s| s.code());
            let (name, elapsed) = (format!("{code:?}"), started.elapsed());
            tracing::debug!(code = name, ?elapsed, "answered");
            if code != Code::Ok {
                span.fail(&name);
            }
            metrics::histogram!("afterword_rpc_seconds", "port" => port, "method" => Arc::clone(&method)).record(elapsed);
            metrics::counter!("afterword_rpcs_total", "port" => port, "method" => method, "code" => name).increment(1);
        });
        cause.scope(answered.instrument(logged)).boxed()
    }
}
