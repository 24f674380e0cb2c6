//! OpenTelemetry spans, which follow one request through every service.
//!
//! They are kept apart from the log: a span holds only what is named here, and work that no request
//! caused, such as renewing a lease, makes none. Until a tracer is installed all of this does nothing.

use std::{borrow::Cow, sync::OnceLock};

use futures::future::Either;
use opentelemetry::{
    Context, KeyValue,
    global::{BoxedTracer, get_text_map_propagator},
    trace::{FutureExt, SpanContext, SpanKind, Status, TraceContextExt, Tracer},
};
use opentelemetry_http::{HeaderExtractor, HeaderInjector};
use tonic::metadata::MetadataMap;

static TRACER: OnceLock<BoxedTracer> = OnceLock::new();

pub fn install(tracer: BoxedTracer) {
    let _ = TRACER.set(tracer);
}

/// The span that some work belongs under. Keeping it does not keep that span open.
#[derive(Clone, Default)]
pub struct Cause(Option<Box<SpanContext>>);

impl Cause {
    pub fn current() -> Self {
        TRACER.get().map_or_else(Self::default, |_| Context::map_current(Self::of))
    }

    fn of(context: &Context) -> Self {
        let span = context.span();
        Self(span.span_context().is_valid().then(|| Box::new(span.span_context().clone())))
    }

    /// By the process's propagator. A malformed header counts as none.
    pub(crate) fn received(headers: &http::HeaderMap) -> Self {
        get_text_map_propagator(|propagator| {
            Self::of(&propagator.extract_with_context(&Context::new(), &HeaderExtractor(headers)))
        })
    }

    pub(crate) fn pass_on(&self, metadata: &mut MetadataMap) {
        get_text_map_propagator(|propagator| {
            propagator.inject_context(&self.context(), &mut HeaderInjector(metadata.as_mut()));
        });
    }

    pub(crate) fn trace_id(&self) -> Option<String> {
        self.0.as_ref().map(|span| span.trace_id().to_string())
    }

    /// Does `work` under this cause, in whichever task.
    pub fn scope<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        match self.0 {
            Some(_) => Either::Left(work.with_context(self.context())),
            None => Either::Right(work),
        }
    }

    /// Starts a span under this cause, if there is one.
    pub fn span(&self, name: &'static str, attributes: &[(&'static str, &str)]) -> Span {
        match self.0 {
            Some(_) => self.start(name.into(), SpanKind::Internal, attributes),
            None => Span(None),
        }
    }

    /// Starts a call's span. With no cause it starts a trace, if it `may_begin` one.
    pub(crate) fn serve(&self, method: &str, may_begin: bool) -> Span {
        if TRACER.get().is_none() || (self.0.is_none() && !may_begin) {
            return Span(None);
        }
        self.start(method.to_owned().into(), SpanKind::Server, &[("rpc.system", "grpc")])
    }

    fn start(
        &self,
        name: Cow<'static, str>,
        kind: SpanKind,
        attributes: &[(&'static str, &str)],
    ) -> Span {
        Span(TRACER.get().map(|tracer| {
            let attributes =
                attributes.iter().map(|&(key, value)| KeyValue::new(key, value.to_owned()));
            let builder = tracer.span_builder(name).with_kind(kind).with_attributes(attributes);
            Context::new().with_span(builder.start_with_context(tracer, &self.context()))
        }))
    }

    fn context(&self) -> Context {
        let under = |span: &SpanContext| Context::new().with_remote_span_context(span.clone());
        self.0.as_deref().map_or_else(Context::new, under)
    }
}

/// It ends when it is dropped.
pub struct Span(Option<Context>);

impl Span {
    pub fn cause(&self) -> Cause {
        self.0.as_ref().map_or_else(Cause::default, Cause::of)
    }

    /// `why` must be a reason or a code, and never a message.
    pub fn fail(&self, why: &str) {
        if let Some(context) = &self.0 {
            context.span().set_status(Status::error(why.to_owned()));
        }
    }
}
