//! OpenTelemetry spans, which follow one request through every service.
//!
//! They are kept apart from the log: a span holds only what is named here, and work that no request
//! caused, such as renewing a lease, makes none. Until a tracer is installed all of this does nothing.

use std::{borrow::Cow, sync::OnceLock};

use futures::future::Either;
use opentelemetry::{
    Context, KeyValue,
    global::BoxedTracer,
    trace::{
        FutureExt, SpanContext, SpanId, SpanKind, Status, TraceContextExt, TraceFlags, TraceId,
        TraceState, Tracer,
    },
};
use tonic::metadata::MetadataMap;

const HEADER: &str = "traceparent";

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

    /// By W3C Trace Context. A malformed header counts as none.
    pub(crate) fn received(headers: &http::HeaderMap) -> Self {
        let header = headers.get(HEADER).and_then(|value| value.to_str().ok());
        Self(header.and_then(parse).map(Box::new))
    }

    pub(crate) fn pass_on(&self, metadata: &mut MetadataMap) {
        if let Some(Ok(value)) = self.0.as_deref().map(|span| format(span).parse()) {
            metadata.insert(HEADER, value);
        }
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

fn parse(header: &str) -> Option<SpanContext> {
    let ["00", trace, span, flags] = header.split('-').collect::<Vec<_>>()[..] else { return None };
    let flags = TraceFlags::new(u8::from_str_radix(flags, 16).ok()?) & TraceFlags::SAMPLED;
    let (trace_id, span_id) = (TraceId::from_hex(trace).ok()?, SpanId::from_hex(span).ok()?);
    let context = SpanContext::new(trace_id, span_id, flags, true, TraceState::NONE);
    (context.is_valid() && (trace.len(), span.len()) == (32, 16)).then_some(context)
}

fn format(span: &SpanContext) -> String {
    format!("00-{}-{}-{:02x}", span.trace_id(), span.span_id(), span.trace_flags().to_u8())
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_header_is_passed_on_as_it_came_unless_it_is_cut(
            header in "00-[0-9a-f]{31}1-[0-9a-f]{15}1-0[01]",
            cut in 0..50usize,
        ) {
            prop_assert_eq!(parse(&header).map(|span| format(&span)), Some(header.clone()));
            let shorter = [&header[..cut], &header[cut + 1..]].concat();
            prop_assert!(parse(&shorter).is_none());
        }
    }
}
